"""A collector and a real server on loopback, with messages that the test writes itself."""

import base64
import binascii
import json
import os
import re
import shutil
import signal
import socket

import pytest

import harness
from harness import nats, records


def publish(server: nats.Server, messages: list[tuple[int, list[dict]]]) -> None:
    """Each message is a partition and its lines. Returns once the stream has them all."""
    with socket.create_connection((server.address, server.port), harness.TIMEOUT) as link:
        replies = link.makefile("rb")
        link.sendall(b'CONNECT {"verbose":false}\r\nSUB reply 1\r\n')
        for partition, lines in messages:
            subject = "gpuhandle.facts." + ".".join(f"{partition:06b}")
            body = records.text_of(lines)
            link.sendall(f"PUB {subject} reply {len(body)}\r\n{body}\r\n".encode())
            next(line for line in replies if b'"seq"' in line)


def message(host: str, ranks, job: str = "7", number: int = 1) -> list[dict]:
    title = {"v": 1, "type": "message", "host": host, "run": 1, "number": number, "idle": True}
    finding = {"kind": "double-unmap", "severity": "error", "confidence": "certain", "job": job}
    finding |= {"fn": "gdr_unmap", "message": "unmapped twice", "stack": records.stack("teardown")}
    return [title] + [
        records.record("finding", 1000 + rank, host=host, rank=rank) | finding for rank in ranks
    ]


def started(folder, server: nats.Server, **settings) -> nats.Member:
    collector = nats.collector(folder, server, **settings)
    collector.process.expect("collecting from", "stderr")
    return collector


def test_the_same_fault_on_512_ranks_is_shown_once(tmp_path):
    server = nats.Server(tmp_path)
    collector = started(tmp_path / "collector", server)
    publish(server, [(5, message(f"n{n}", range(8 * n, 8 * n + 8))) for n in range(64)])
    collector.wait_for_findings(512)
    shown = harness.tool("findings", "--job", "7", env={"GPUHANDLE_SOCKET": collector.socket})
    assert shown.stdout.count("unmapped twice") == 1 and "0-511" in shown.stdout


def test_collectors_share_out_the_partitions(tmp_path):
    server = nats.Server(tmp_path)
    halves = [started(tmp_path / f"half{n}", server, share=f"{n}/2") for n in (1, 2)]
    publish(server, [(n, message("n1", [n], job=str(n))) for n in range(64)])
    assert [[found["rank"] for found in half.wait_for_findings(32)] for half in halves] == [
        list(range(32)),
        list(range(32, 64)),
    ]


def test_a_server_that_lost_its_stream_is_read_from_the_start(tmp_path):
    server = nats.Server(tmp_path)
    collector = started(tmp_path / "collector", server)
    publish(server, [(0, message("n1", [n], number=n)) for n in (1, 2)])
    collector.wait_for_findings(2)
    server.process.stop(signal.SIGKILL)
    shutil.rmtree(tmp_path / "jetstream")
    server.start()
    collector.process.expect("in use again", "stderr")
    publish(server, [(0, message("n1", [4], number=4))])
    assert [found["rank"] for found in collector.wait_for_findings(3)] == [1, 2, 4]
    collector.wait_for_loss("1 of its messages never came")
    assert collector.process.stop() == 0


def refusal(folder, server: nats.Server, **settings) -> str:
    collector = nats.collector(folder / "refused", server, **settings)
    reason = collector.process.expect("cannot use the NATS server: (.*)", "stderr")[1]
    assert collector.process.stop() == 0
    return reason


def test_a_wrong_password_or_certificate_is_told(tmp_path):
    server = nats.SecureServer(tmp_path)
    wrong = server.settings("node")["password_file"]
    assert "authorization" in refusal(tmp_path, server, password_file=wrong).lower()
    stranger, _ = nats.certificate(tmp_path, "stranger", "127.0.0.1")
    assert "SSL" in refusal(tmp_path, server, tls_ca=stranger)
    assert "Permissions" in refusal(tmp_path, server, **server.settings("node"))


def test_a_certificate_for_another_name_is_refused(tmp_path):
    assert "mismatch" in refusal(tmp_path, nats.SecureServer(tmp_path, name="127.0.0.2"))


def test_tls_is_never_given_up(tmp_path):
    server = nats.Server(tmp_path)
    assert re.search("(?i)secure|tls", refusal(tmp_path, server, servers=f"tls{server.url[4:]}"))


def test_a_client_certificate_and_a_token(tmp_path):
    authority, key = nats.certificate(tmp_path, "both", "127.0.0.1")
    tls = f'tls {{ cert_file: "{authority}", key_file: "{key}", ca_file: "{authority}"'
    server = nats.Server(tmp_path, more=tls + ", verify: true }\nauthorization { token: sesame }")
    (tmp_path / "token").write_text("sesame\r\n")
    settings = {"tls_ca": authority, "password_file": tmp_path / "token"}
    assert refusal(tmp_path, server, **settings)
    started(tmp_path / "collector", server, tls_certificate=authority, tls_key=key, **settings)


class Key:
    """An NKey: an Ed25519 key whose text form starts with O, A or U for its role."""

    PKCS8 = bytes.fromhex("302e020100300506032b657004220420")

    def __init__(self, folder, role: str):
        secret, prefix = os.urandom(32), (ord(role) - ord("A")) << 3
        self.file = folder / f"{secret[:4].hex()}.der"
        self.file.write_bytes(self.PKCS8 + secret)
        public = self.openssl(*"pkey -pubout -inform DER -outform DER -in".split(), self.file)
        self.public = self.text(bytes([prefix]) + public[-32:])
        self.seed = self.text(bytes([18 << 3 | prefix >> 5, (prefix & 31) << 3]) + secret)

    @staticmethod
    def text(raw: bytes) -> str:
        checksum = binascii.crc_hqx(raw, 0).to_bytes(2, "little")
        return base64.b32encode(raw + checksum).decode().rstrip("=")

    def openssl(self, *words) -> bytes:
        output = self.file.with_suffix(".out")
        assert harness.run(harness.need_program("openssl"), *words, "-out", output).returncode == 0
        return output.read_bytes()

    def vouch(self, subject: "Key", **claims) -> str:
        def encode(raw: bytes) -> str:
            return base64.urlsafe_b64encode(raw).decode().rstrip("=")

        body = {"iss": self.public, "sub": subject.public, "nats": claims | {"version": 2}}
        parts = {"typ": "JWT", "alg": "ed25519-nkey"}, body
        signed = self.file.with_suffix(".in")
        signed.write_text(".".join(encode(json.dumps(part).encode()) for part in parts))
        key = ["-inkey", self.file, "-keyform", "DER"]
        signature = self.openssl("pkeyutl", "-sign", "-rawin", *key, "-in", signed)
        return f"{signed.read_text()}.{encode(signature)}"


def test_a_credentials_file(tmp_path):
    operator, system, account, user = (Key(tmp_path, role) for role in "OAAU")
    unlimited = dict.fromkeys(["subs", "data", "payload"], -1)
    limits = unlimited | dict.fromkeys(["conn", "disk_storage", "streams", "consumer"], -1)
    server = nats.Server(
        tmp_path,
        more=f"""
        operator: {operator.vouch(operator, type="operator")}
        system_account: {system.public}
        resolver: MEMORY
        resolver_preload {{
            {system.public}: {operator.vouch(system, type="account")}
            {account.public}: {operator.vouch(account, type="account", limits=limits)}
        }}""",
    )
    token = account.vouch(user, type="user", **unlimited)
    credentials = tmp_path / "user.creds"
    credentials.write_text(
        "".join(
            f"-----BEGIN {name}-----\n{text}\n------END {name}------\n"
            for name, text in [("NATS USER JWT", token), ("USER NKEY SEED", user.seed)]
        )
    )
    assert "authorization" in refusal(tmp_path, server).lower()
    started(tmp_path / "collector", server, credentials=credentials)


@pytest.mark.parametrize(
    "line, complaint",
    [
        ("share = 2/3", "equal shares"),
        ("tls_ca = /nonexistent/ca.pem", "correct `tls_ca`"),
        ("directory = /proc/nowhere", "set `directory`"),
    ],
)
def test_a_bad_setting_is_refused_with_its_fix(tmp_path, line, complaint):
    server = nats.Server(tmp_path)
    collector = started(tmp_path / "collector", server)
    collector.process.stop()
    collector.config.write_text(collector.config.read_text() + line + "\n")
    result = harness.run(harness.DAEMON, "--config", collector.config)
    assert result.returncode == 125 and complaint in result.stderr


def test_a_reload_may_change_the_share(tmp_path):
    server = nats.Server(tmp_path)
    collector = started(tmp_path / "collector", server, share="1/2")
    publish(server, [(n, message("n1", [n], job=str(n))) for n in (0, 63)])
    collector.wait_for_findings(1)
    collector.config.write_text(collector.config.read_text().replace("1/2", "1/1"))
    collector.process.send_signal(signal.SIGHUP)
    assert [found["rank"] for found in collector.wait_for_findings(2)] == [0, 63]
    assert collector.process.stop() == 0


def test_a_spool_is_cut_to_its_limit_and_keeps_its_findings(tmp_path):
    harness.need_root()
    server = nats.Server(tmp_path)
    collector = started(tmp_path / "collector", server)
    server.process.stop(signal.SIGKILL)
    node = nats.Member(
        tmp_path / "node", server.settings("node") | {"spool_mib": 1}, {"watch": "requests"}
    )
    node.process.stop()
    # What an earlier run with a larger limit left behind.
    for number in range(1, 401):
        lines = message("n1", [number] if number % 100 == 1 else [], number=number)
        kind = "findings" if len(lines) > 1 else "facts"
        records.save(node.directory / f"{number:016x}-00.{kind}", lines)
    node.start()
    assert sum(file.stat().st_blocks * 512 for file in node.directory.glob("*.f*")) <= 1 << 20
    server.start()
    assert [found["rank"] for found in collector.wait_for_findings(4)] == [1, 101, 201, 301]
    collector.wait_for_loss("messages never came")
