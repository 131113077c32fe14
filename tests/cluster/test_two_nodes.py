"""Two network namespaces with their own host names and daemons, a real server and a collector."""

import contextlib
import json
import signal
import time
from datetime import datetime, timedelta
from pathlib import Path

import pytest

import harness
from harness import daemon, isolation, nats, records, rma

PROVIDER = "tcp;ofi_rxm"
# More than a round trip to the server, even on a busy machine, so that the order is certain.
CLEAR_GAP = 0.3


class Node:
    def __init__(self, cluster: "Cluster", number: int, cgroup: Path, skew: int):
        self.folder, self.cgroup = cluster.folder, cgroup
        self.name, self.address = f"n{number}", f"10.9.0.{number}"
        self.enter = [*cluster.networks[number - 1].enter, "unshare", "--uts", "sh", "-c"]
        self.enter += [f'echo {self.name} >/proc/sys/kernel/hostname && exec "$@"', "sh"]
        program = harness.built("cluster/gpuhandled-skewed" if skew else "gpuhandled")
        self.daemon = nats.Member(
            self.folder / self.name,
            cluster.server.settings("node"),
            daemon={"cgroup": cgroup},
            command=[*self.enter, program],
            env={"CLOCK_SKEW_SECONDS": skew},
        )

    def peer(self, rank: int) -> rma.Peer:
        command = [*self.enter, harness.program("rma_peer"), PROVIDER, self.address]
        environment = {"SLURM_JOB_ID": 7, "SLURM_PROCID": rank}
        peer = rma.Peer(harness.Process(*command, env=environment, cwd=self.folder))
        (self.cgroup / "cgroup.procs").write_text(str(peer.process.pid))
        self.wait_until_traced(peer)
        return peer

    def wait_until_traced(self, peer: rma.Peer) -> None:
        ask = ["handles", "-p", peer.process.pid]
        environment = {"GPUHANDLE_SOCKET": self.daemon.socket}
        harness.wait_until(
            lambda: harness.tool(*ask, env=environment).returncode == 0, "the daemon to trace it"
        )

    def record(self, peer: rma.Peer) -> harness.Process:
        flags = ["--record", self.folder / f"{self.name}.jsonl", "-p", peer.process.pid]
        tracer = harness.Process(*self.enter, harness.TRACER, *flags)
        tracer.expect("^gpuhandle-trace: tracing", "stderr")
        return tracer

    def spooled(self, kind: str) -> list[Path]:
        return list(self.daemon.directory.glob(f"*.{kind}"))


class Cluster:
    def __init__(self, folder: Path, cgroups: list[Path], skew: int):
        self.folder = folder
        self.networks = [isolation.Network(), isolation.Network()]
        first, second = (network.enter for network in self.networks)
        second_namespace = second[-1].removeprefix("--net=")
        for enter, words in [
            (first, f"link add wire type veth peer name wire netns {second_namespace}"),
            (first, "address add 10.9.0.1/24 dev wire"),
            (second, "address add 10.9.0.2/24 dev wire"),
            (first, "link set wire up"),
            (second, "link set wire up"),
        ]:
            assert harness.run(*enter, harness.need_program("ip"), *words.split()).returncode == 0
        self.server = nats.SecureServer(folder, "10.9.0.1", first)
        self.collector = nats.collector(folder / "collector", self.server, first)
        self.collector.process.expect("collecting from", "stderr")
        self.n1, self.n2 = Node(self, 1, cgroups[0], skew), Node(self, 2, cgroups[1], 0)

    def pair(self) -> tuple[rma.Peer, rma.Peer]:
        writer, target = self.n1.peer(0), self.n2.peer(1)
        rma.introduce(writer, target)
        return writer, target

    def keys(self, count: int) -> list[int]:
        return [int(found["handle"], 16) for found in self.collector.wait_for_findings(count)]


@pytest.fixture
def make_cluster(tmp_path):
    with contextlib.ExitStack() as stack:
        cgroups = [stack.enter_context(daemon.new_cgroup()) for _ in range(2)]
        yield lambda skew=0: Cluster(tmp_path, cgroups, skew)


def write_late(writer: rma.Peer, target: rma.Peer, key: int) -> None:
    target.do(f"share {key}")
    target.do(f"retire {key}")
    time.sleep(CLEAR_GAP)
    writer.do(f"write {key}")


def essence(finding: dict) -> list:
    places = [
        (step["fn"], step["host"], step["pid"], harness.functions(step["stack"])[0])
        for step in (finding, *finding["history"])
    ]
    return [finding["kind"], finding["handle"], finding["rank"], finding["job"], places]


@pytest.mark.parametrize("skew", [5, -5])
def test_only_the_faulty_write_is_reported_with_a_clock_five_seconds_off(make_cluster, skew):
    cluster = make_cluster(skew)
    writer, target = cluster.pair()
    for key in 1, 1, 2:
        rma.use_legally(writer, target, key)
    write_late(writer, target, 3)
    assert cluster.keys(1) == [3]
    [found] = cluster.collector.findings
    assert (found["kind"], found["confidence"]) == ("use-after-unpin", "certain")
    assert (found["host"], found["rank"], found["job"]) == ("n1", 0, "7")
    assert "transfer" in harness.functions(found["stack"])
    opened, closed = found["history"]
    assert "share_region" in harness.functions(opened["stack"]) and opened["host"] == "n2"
    assert "retire_region" in harness.functions(closed["stack"]) and closed["host"] == "n2"
    apart = datetime.fromisoformat(found["time"]) - datetime.fromisoformat(closed["time"])
    assert (apart.total_seconds() > 5) if skew > 0 else (apart.total_seconds() < 0)

    writer.do("write 3")
    write_late(writer, target, 4)
    assert cluster.keys(2) == [3, 4]
    assert cluster.n1.daemon.findings == cluster.n2.daemon.findings == []
    for member in cluster.n1.daemon, cluster.n2.daemon, cluster.collector:
        assert member.process.stop() == 0


def test_replay_of_both_recordings_gives_the_collectors_finding(make_cluster, tmp_path):
    cluster = make_cluster()
    writer, target = cluster.n1.peer(0), cluster.n2.peer(1)
    tracers = [cluster.n1.record(writer), cluster.n2.record(target)]
    rma.introduce(writer, target)
    rma.use_legally(writer, target, 1)
    write_late(writer, target, 2)
    [found] = cluster.collector.wait_for_findings(1)
    for peer, tracer in zip((writer, target), tracers):
        peer.process.close_stdin()
        tracer.wait()
    lines = [json.loads(line) for line in (tmp_path / "n1.jsonl").read_text().splitlines()]
    for skew in 0, 5:
        shift = timedelta(seconds=skew)
        shifted = records.save(
            tmp_path / "shifted.jsonl",
            (
                line | {"time": (datetime.fromisoformat(line["time"]) + shift).isoformat()}
                if "time" in line
                else line
                for line in lines
            ),
        )
        replayed = harness.replay(shifted, tmp_path / "n2.jsonl").findings
        assert [essence(finding) for finding in replayed] == [essence(found)]


def test_restarts_lose_no_finding_and_repeat_none(make_cluster):
    cluster = make_cluster()
    collector, n1 = cluster.collector, cluster.n1
    writer, target = cluster.pair()
    write_late(writer, target, 1)
    assert cluster.keys(1) == [1]

    cluster.server.process.stop(signal.SIGKILL)
    write_late(writer, target, 2)
    n1.daemon.process.expect("messages wait in the spool", "stderr")
    cluster.server.start()
    assert cluster.keys(2) == [1, 2]

    # The close is heard by one collector, and the write by the next.
    target.do("share 3")
    target.do("retire 3")
    time.sleep(CLEAR_GAP)
    collector.process.stop(signal.SIGKILL)
    writer.do("write 3")
    collector.start()
    assert cluster.keys(3) == [1, 2, 3]

    # A daemon dies while a write of each kind, across nodes and within one, is in its spool.
    neighbour, other_writer = n1.peer(2), n1.peer(3)
    rma.introduce(other_writer, neighbour)
    cluster.server.process.stop(signal.SIGKILL)
    write_late(writer, target, 4)
    write_late(other_writer, neighbour, 5)
    harness.wait_until(lambda: n1.spooled("findings"), "the finding in the spool")
    n1.daemon.process.stop(signal.SIGKILL)
    n1.daemon.start()
    cluster.server.start()
    assert sorted(cluster.keys(5)) == [1, 2, 3, 4, 5]
    collector.wait_for_loss("its daemon restarted")

    # The target's daemon restarts, and goes on with the process that it meets again.
    writer = n1.peer(4)
    rma.introduce(writer, target)
    target.do("share 6")
    target.do("retire 6")
    time.sleep(CLEAR_GAP)
    cluster.n2.daemon.process.stop(signal.SIGKILL)
    target.do("share 6")
    cluster.n2.daemon.start()
    cluster.n2.wait_until_traced(target)
    writer.do("write 6")
    write_late(writer, target, 7)
    assert sorted(cluster.keys(6)) == [1, 2, 3, 4, 5, 7]

    losses = collector.losses
    assert collector.process.stop() == 0
    collector.start()
    write_late(writer, target, 8)
    assert sorted(cluster.keys(7)) == [1, 2, 3, 4, 5, 7, 8]
    assert collector.losses == losses and len(losses) == 2
    harness.wait_until(lambda: not n1.spooled("f*"), "an empty spool")
