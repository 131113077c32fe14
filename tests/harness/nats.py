"""A real nats-server, and a gpuhandled that collects from it."""

import json
from pathlib import Path
from typing import Iterable

from .needs import need_program
from .paths import ROOT, built
from .process import Process, run
from .report import Report


def ini(sections: dict[str, dict]) -> str:
    return "".join(
        f"[{name}]\n" + "".join(f"{key} = {value}\n" for key, value in settings.items())
        for name, settings in sections.items()
    )


class Server:
    """It picks a free port, and keeps it across restarts. `enter` are words to run it under."""

    def __init__(self, folder: Path, address: str = "127.0.0.1", enter: Iterable = (), more=""):
        self.folder, self.address, self.enter, self.more = folder, address, list(enter), more
        self.port = -1
        self.start()

    def start(self) -> None:
        config = self.folder / "nats.conf"
        store = json.dumps(str(self.folder / "jetstream"))
        config.write_text(
            f'host: "{self.address}"\nport: {self.port}\n'
            f"jetstream {{ store_dir: {store} }}\n{self.more}\n"
        )
        self.process = Process(*self.enter, need_program("nats-server"), "-c", config)
        self.port = int(self.process.expect(r"client connections on \S+:(\d+)", "stderr")[1])
        self.process.expect("Server is ready", "stderr")

    @property
    def url(self) -> str:
        return f"nats://{self.address}:{self.port}"

    def settings(self, user: str) -> dict:
        """What a "node" or a "collector" needs in [cluster]."""
        return {"servers": self.url}


class Member(Report):
    """A gpuhandled with a [cluster] section, and the view of its log."""

    def __init__(self, folder: Path, cluster: dict, daemon=None, command=None, **options):
        folder.mkdir(exist_ok=True)
        self.log, self.socket = folder / "findings.jsonl", folder / "socket"
        self.directory, self.config = folder / "cluster", folder / "gpuhandled.conf"
        self.command, self.options = command or [built("gpuhandled")], options
        sections = {
            "daemon": {"socket": self.socket} | (daemon or {}),
            "log": {"file": self.log},
            "cluster": {"directory": self.directory} | cluster,
        }
        self.config.write_text(ini(sections))
        self.start()

    def start(self) -> None:
        self.process = Process(*self.command, "--config", self.config, **self.options)
        self.process.expect("ready on", "stderr")

    def __repr__(self) -> str:
        return f"{self.process!r}\n--- log\n{self.text[-8000:]}"

    @property
    def text(self) -> str:
        return self.log.read_text() if self.log.exists() else ""

    @property
    def losses(self) -> list[str]:
        return [line["reason"] for line in self.of_type("loss")]

    def wait_for_findings(self, count: int) -> list[dict]:
        self.process.wait_for(lambda: len(self.findings) >= count, f"{count} findings")
        return self.findings

    def wait_for_loss(self, words: str) -> None:
        self.process.wait_for(lambda: any(words in loss for loss in self.losses), words)


def collector(folder: Path, server: Server, enter: Iterable = (), **settings) -> Member:
    cluster = server.settings("collector") | {"mode": "collector"} | settings
    return Member(folder, cluster, command=[*enter, built("gpuhandled")])


def certificate(folder: Path, name: str, address: str) -> tuple[Path, Path]:
    """A certificate that is its own authority, and its key."""
    files = folder / f"{name}.pem", folder / f"{name}.key"
    words = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2".split()
    words += ["-subj", f"/CN={name}", "-addext", f"subjectAltName=IP:{address}"]
    made = run(need_program("openssl"), *words, "-out", files[0], "-keyout", files[1])
    assert made.returncode == 0, made
    return files


class SecureServer(Server):
    """With the configuration that is shipped: TLS, passwords and the least permissions."""

    def __init__(self, folder: Path, address: str = "127.0.0.1", enter: Iterable = (), name=None):
        self.authority, _ = certificate(folder, "server", name or address)
        shipped = (ROOT / "packaging/cluster/nats-server.conf").read_text()
        more = shipped[shipped.index("\ntls {") :].replace("/etc/gpuhandle", str(folder))
        passwords = "NODE_PASSWORD: for-node\nCOLLECTOR_PASSWORD: for-collector\n"
        super().__init__(folder, address, enter, passwords + more)

    def settings(self, user: str) -> dict:
        password = self.folder / f"{user}-password"
        password.write_text(f"for-{user}\n")
        return {
            "servers": self.url.replace("nats:", "tls:"),
            "tls_ca": self.authority,
            "user": user,
            "password_file": password,
        }
