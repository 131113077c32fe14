"""The cross-node rules, through `replay` of one recording for each host."""

import random
import socket
import struct

import pytest

import harness
from harness import records

START = 1_767_607_200 * 10**9
DOMAIN, VECTOR, ENDPOINT = 0x1000, 0x2000, 0x3000
REMOTE_ACCESS = 3 << 12
TOKEN = "5a" * 64
FABRIC = 8


class World:
    """Hosts with clocks of their own. Each record takes a millisecond of true time."""

    def __init__(self, folder):
        self.folder = folder
        self.now = START
        self.skews: dict[str, float] = {}
        self.recordings: dict[str, list[dict]] = {}

    def wait(self, seconds: float) -> None:
        self.now += int(seconds * 1e9)

    def add(self, host: str, record: dict) -> None:
        self.wait(0.001)
        time = self.now + int(self.skews.get(host, 0) * 1e9)
        self.recordings.setdefault(host, []).append(record | {"host": host, "time": time})

    def findings(self, *flags) -> list[dict]:
        files = [
            records.save(self.folder / f"{host}.jsonl", lines)
            for host, lines in self.recordings.items()
        ]
        found = harness.replay(*files, flags=flags).findings
        return [finding for finding in found if finding["kind"] != "checkpoint-blocker"]

    def verdicts(self, *flags) -> list[tuple[str, str]]:
        return [(found["reason"], found["confidence"]) for found in self.findings(*flags)]


class Rank:
    def __init__(self, world: World, host: str, rank: int, pid: int = 100, **fields):
        self.world, self.host, self.pid = world, host, pid
        self.peers: list[Rank] = []
        self.name = ""
        self.ip = f"10.0.0.{host[1:]}"
        self.event("process", **{"history": "complete", "rank": rank, "job": "7"} | fields)

    def event(self, kind: str, **fields) -> None:
        self.world.add(self.host, records.record(kind, self.pid, **fields))

    def call(self, fn: str, ret=0, caller=None, **args) -> None:
        stack = records.stack(caller or f"call_{fn}", "main")
        self.event("call", tid=self.pid, fn=fn, args=args, ret=ret, stack=stack)

    def open_endpoint(self, port: int = 0, ip: str = "", chosen: bool = False) -> "Rank":
        self.name = (
            struct.pack("<H", socket.AF_INET)
            + struct.pack(">H", port or 40000 + self.pid)
            + socket.inet_aton(ip or self.ip)
            + bytes(8)
        ).hex()
        self.call("fi_fabric", fabric=0x500)
        self.call("fi_domain", fabric=0x500, domain=DOMAIN)
        self.call("fi_av_open", domain=DOMAIN, av=VECTOR, type=2)
        self.call("fi_endpoint", domain=DOMAIN, ep=ENDPOINT, src_port=int(chosen))
        self.call("fi_ep_bind", ep=ENDPOINT, bfid=VECTOR)
        self.call("fi_getname", fid=ENDPOINT, addr=self.name, addrlen=16)
        return self

    def meet(self, *others: "Rank", indexes: bool = True) -> None:
        first = len(self.peers)
        self.peers += others
        numbers = b"".join(struct.pack("<Q", first + i) for i in range(len(others))).hex()
        outputs = {"fi_addr": numbers} if indexes else {}
        names = "".join(other.name for other in others)
        self.call("fi_av_insert", len(others), av=VECTOR, addr=names, count=len(others), **outputs)

    def share(self, key: int, domain: int = DOMAIN, **args) -> None:
        fields = {"requested_key": key, "key": key, "access": REMOTE_ACCESS, "len": 4096}
        self.call("fi_mr_reg", domain=domain, **{"mr": domain * 256 + key * 64} | fields | args)

    def retire(self, key: int, domain: int = DOMAIN, ret: int = 0) -> None:
        self.call("fi_close", ret, fid=domain * 256 + key * 64)

    def write(self, peer: "Rank", key: int, fn: str = "fi_write") -> None:
        address = {"src_addr" if "read" in fn else "dest_addr": self.peers.index(peer)}
        self.call(fn, ep=ENDPOINT, key=key, **address)

    def exit(self) -> None:
        self.event("exit", status=0)

    def start_cuda(self) -> "Rank":
        self.call("cuCtxCreate", pctx=0x900, dev=0)
        return self

    def export(self) -> None:
        self.call("cuMemCreate", handle=0x77, size=1 << 21)
        self.call(
            "cuMemExportToShareableHandle", shareableHandle=TOKEN, handle=0x77, handleType=FABRIC
        )

    def import_(self, ret: int) -> None:
        self.call(
            "cuMemImportFromShareableHandle", ret, handle=0x88, osHandle=TOKEN, shHandleType=FABRIC
        )

    def export_legacy(self) -> None:
        self.call("cuMemAlloc", dptr=0x7F0000000000, bytesize=4096)
        self.call("cuIpcGetMemHandle", pHandle=TOKEN, dptr=0x7F0000000000)

    def open_legacy(self, ret: int) -> None:
        self.call("cuIpcOpenMemHandle", ret, pdptr=0x7E0000000000, handle=TOKEN)

    def move(self, host: str) -> "Rank":
        self.event("dump")
        self.event("exit", signal=9)
        moved = Rank(self.world, host, 0, self.pid, history="partial")
        moved.event("restore", old_host=self.host, old_pid=self.pid, history="complete")
        return moved


@pytest.fixture
def world(tmp_path) -> World:
    return World(tmp_path)


def pair(world: World, target_host: str = "n2", **target_fields) -> tuple[Rank, Rank]:
    """A writer and a target that have exchanged names; the target shares key 1."""
    writer = Rank(world, "n1", 0).open_endpoint()
    target = Rank(world, target_host, 1, 101, **target_fields).open_endpoint()
    writer.meet(target)
    target.meet(writer)
    target.share(1)
    return writer, target


def write_late(world: World, writer: Rank, target: Rank, fn: str = "fi_write") -> None:
    target.retire(1)
    world.wait(0.5)
    writer.write(target, 1, fn)
    world.wait(20)
    target.event("tick")


CLOSED = [("closed-by-peer", "certain")]
SKEWS = [0, 5, -5, 0.02, 3600]


@pytest.mark.parametrize("skew", SKEWS)
def test_a_write_after_the_close_is_reported_with_both_stacks(world, skew):
    world.skews["n1"] = skew
    writer, target = pair(world)
    writer.write(target, 1)
    write_late(world, writer, target)
    [found] = world.findings()
    assert (found["kind"], found["confidence"]) == ("use-after-unpin", "certain")
    assert (found["host"], found["rank"], found["handle"]) == ("n1", 0, "0x1")
    assert "rank 1 on n2" in found["message"]
    assert found["stack"][0]["function"] == "call_fi_write"
    assert [(step["host"], step["stack"][0]["function"]) for step in found["history"]] == [
        ("n2", "call_fi_mr_reg"),
        ("n2", "call_fi_close"),
    ]


@pytest.mark.parametrize("skew", SKEWS)
def test_a_write_before_the_close_is_legal(world, skew):
    world.skews["n1"] = skew
    writer, target = pair(world)
    writer.write(target, 1)
    target.retire(1)
    assert world.findings() == []


@pytest.mark.parametrize("fn", ["fi_read", "fi_writemsg", "fi_inject_write", "fi_compare_atomic"])
def test_reads_and_atomics_count_too(world, fn):
    write_late(world, *pair(world), fn)
    assert [found["fn"] for found in world.findings()] == [fn]


def test_two_processes_of_one_host_need_no_clock(world):
    writer, target = pair(world, "n1")
    writer.write(target, 1)
    target.retire(1)
    writer.write(target, 1)
    target.share(1)
    writer.write(target, 1)
    assert world.verdicts() == CLOSED


@pytest.mark.parametrize("gap, confidence", [(2, "likely"), (11, "certain")])
def test_without_evidence_the_stated_bound_decides(world, gap, confidence):
    writer = Rank(world, "n1", 0).open_endpoint()
    target = Rank(world, "n2", 1).open_endpoint(9000, chosen=True)
    writer.meet(target)
    target.share(1)
    target.retire(1)
    world.wait(gap)
    writer.write(target, 1)
    target.exit()
    assert world.verdicts() == [("closed-by-peer", confidence)]
    assert world.verdicts("--max-skew", "1") == CLOSED


def test_an_address_known_beforehand_says_nothing_about_the_clocks(world):
    writer = Rank(world, "n1", 0).open_endpoint()
    target = Rank(world, "n2", 1).open_endpoint(50000, chosen=True)
    world.now -= 5 * 10**9
    world.recordings["n1"] = []
    writer = Rank(world, "n1", 0).open_endpoint()
    writer.meet(target)
    world.wait(6)
    target.share(1)
    writer.write(target, 1)
    target.retire(1)
    assert world.findings() == []


@pytest.mark.parametrize("skew", [0, 5, -5])
def test_a_key_may_be_used_again_once_it_is_registered_again(world, skew):
    world.skews["n1"] = skew
    writer, target = pair(world)
    for _ in range(3):
        writer.write(target, 1)
        target.retire(1)
        world.wait(1)
        target.share(1)
    writer.write(target, 1)
    assert world.findings() == []
    target.retire(1)
    world.wait(1)
    writer.write(target, 1)
    world.wait(1)
    target.share(1)
    assert world.verdicts() == CLOSED


@pytest.mark.parametrize("indexes", [True, False])
def test_the_peer_is_resolved_and_not_only_the_key(world, indexes):
    writer, open_, closed = (Rank(world, f"n{n + 1}", n).open_endpoint() for n in range(3))
    writer.meet(closed, open_, indexes=indexes)
    for target in open_, closed:
        target.share(1)
    closed.retire(1)
    world.wait(1)
    writer.write(open_, 1)
    assert world.findings() == []
    writer.write(closed, 1)
    assert [found["history"][-1]["host"] for found in world.findings()] == ["n3"]


def test_a_key_belongs_to_the_domain_of_the_endpoint(world):
    writer, target = pair(world)
    target.call("fi_domain", fabric=0x500, domain=0x1100)
    target.share(1, domain=0x1100)
    target.retire(1, domain=0x1100)
    world.wait(1)
    writer.write(target, 1)
    assert world.findings() == []


def test_loopback_is_another_address_on_each_host(world):
    far = Rank(world, "n2", 1).open_endpoint(ip="127.0.0.1")
    writer = Rank(world, "n1", 0, 101).open_endpoint()
    writer.meet(far)
    far.share(1)
    write_late(world, writer, far)
    assert world.findings() == []


def test_another_job_with_the_same_address_is_not_the_peer(world):
    write_late(world, *pair(world, job="8"))
    assert world.findings() == []


def test_an_address_passes_to_the_next_process_that_takes_it(world):
    writer, target = pair(world)
    target.retire(1)
    target.exit()
    Rank(world, "n2", 1, 102).open_endpoint(40101).share(1)
    world.wait(1)
    writer.write(target, 1)
    assert world.findings() == []


def test_a_removed_index_may_lead_to_a_new_peer(world):
    writer, old = pair(world)
    new = Rank(world, "n3", 2).open_endpoint()
    new.share(1)
    old.retire(1)
    writer.call("fi_av_remove", av=VECTOR, fi_addr="00" * 8, count=1)
    writer.peers.clear()
    writer.meet(new)
    world.wait(1)
    writer.write(new, 1)
    assert world.findings() == []


def test_a_close_that_failed_closes_nothing(world):
    writer, target = pair(world)
    target.retire(1, ret=-16)
    world.wait(1)
    writer.write(target, 1)
    assert world.findings() == []


def test_a_cached_registration_ends_with_its_last_close(world):
    writer, target = pair(world)
    target.share(1)
    write_late(world, writer, target)
    assert world.findings() == []
    write_late(world, writer, target)
    assert world.verdicts() == CLOSED


@pytest.mark.parametrize("closed_at", [199, 900, 950])
def test_the_last_write_of_a_loop_is_checked_and_reported_once(world, closed_at):
    writer, target = pair(world)
    for step in range(1000):
        writer.write(target, 1)
        if step == closed_at:
            target.retire(1)
    writer.exit()
    target.exit()
    assert world.verdicts() == CLOSED


@pytest.mark.parametrize("who", [0, 1])
def test_lost_events_give_no_finding_and_checking_resumes(world, who):
    writer, target = ranks = pair(world)
    target.retire(1)
    ranks[who].event("loss", count=3)
    world.wait(1)
    writer.write(target, 1)
    assert world.findings() == []
    writer.peers.clear()
    writer.meet(target)
    target.share(1)
    write_late(world, writer, target)
    assert world.verdicts() == CLOSED


def test_a_recording_that_ends_early_proves_no_key_closed(world):
    writer, target = pair(world)
    target.retire(1)
    target.share(1)
    target.retire(1)
    world.wait(1)
    writer.write(target, 1)
    assert world.findings() == []


def test_a_key_that_was_never_seen_is_no_fault(world):
    writer, target = pair(world, history="partial")
    writer.write(target, 9)
    assert world.findings() == []


def test_another_users_stacks_are_withheld(world):
    writer = Rank(world, "n1", 0, uid=1000).open_endpoint()
    target = Rank(world, "n2", 1, uid=1001).open_endpoint()
    writer.meet(target)
    target.share(1)
    write_late(world, writer, target)
    [found] = world.findings()
    assert found["stack"] and [step["stack"] for step in found["history"]] == [[], []]


def cuda_pair(world: World) -> tuple[Rank, Rank]:
    return Rank(world, "n1", 0).start_cuda(), Rank(world, "n2", 1).start_cuda()


@pytest.mark.parametrize("gap, confidence", [(1, "likely"), (11, "certain")])
@pytest.mark.parametrize("reason", ["released-by-exporter", "exporter-exited"])
def test_a_fabric_handle_is_imported_too_late(world, reason, gap, confidence):
    exporter, importer = cuda_pair(world)
    exporter.export()
    exporter.exit() if reason == "exporter-exited" else exporter.call("cuMemRelease", handle=0x77)
    world.wait(gap)
    importer.import_(ret=1)
    [found] = world.findings()
    assert (found["kind"], found["reason"]) == ("use-after-release", reason)
    assert (found["confidence"], found["host"]) == (confidence, "n2")
    assert [step["host"] for step in found["history"]] == ["n1", "n1"]


@pytest.mark.parametrize("skew", [0, 5, -5])
def test_a_fabric_handle_is_imported_in_time(world, skew):
    world.skews["n2"] = skew
    exporter, importer = cuda_pair(world)
    exporter.export()
    importer.import_(ret=0)
    exporter.call("cuMemRelease", handle=0x77)
    exporter.exit()
    assert world.findings() == []


def test_a_mapping_keeps_exported_memory_alive(world):
    exporter, importer = cuda_pair(world)
    exporter.export()
    exporter.call("cuMemAddressReserve", ptr=1 << 40, size=1 << 21)
    exporter.call("cuMemMap", ptr=1 << 40, size=1 << 21, handle=0x77)
    exporter.call("cuMemRelease", handle=0x77)
    world.wait(20)
    importer.import_(ret=800)
    assert world.findings() == []
    exporter.call("cuMemUnmap", ptr=1 << 40, size=1 << 21)
    world.wait(20)
    importer.import_(ret=1)
    assert [found["history"][-1]["fn"] for found in world.findings()] == ["cuMemUnmap"]


def test_an_import_on_the_exporters_host_is_reported_once(world):
    exporter, importer = Rank(world, "n1", 0).start_cuda(), Rank(world, "n1", 1, 101).start_cuda()
    exporter.export()
    exporter.call("cuMemRelease", handle=0x77)
    importer.import_(ret=1)
    assert [found["kind"] for found in world.findings()] == ["use-after-release"]


@pytest.mark.parametrize("skew", [0, 5, -5])
def test_a_legacy_handle_is_opened_on_another_host(world, skew):
    world.skews["n2"] = skew
    exporter, importer = cuda_pair(world)
    exporter.export_legacy()
    Rank(world, "n1", 2, 101).start_cuda().open_legacy(ret=0)
    assert world.findings() == []
    importer.open_legacy(ret=201)
    [found] = world.findings()
    assert (found["kind"], found["reason"]) == ("foreign-handle", "other-host")
    assert (found["confidence"], found["history"][0]["host"]) == ("certain", "n1")


def test_two_names_for_one_machine_may_share_a_legacy_handle(world):
    exporter, importer = cuda_pair(world)
    exporter.export_legacy()
    importer.open_legacy(ret=0)
    assert world.findings() == []


def test_a_write_to_where_a_restored_peer_used_to_be(world):
    writer, target = pair(world)
    writer.write(target, 1)
    moved = target.move("n3")
    world.wait(11)
    moved.open_endpoint().share(1)
    writer.meet(moved)
    writer.write(moved, 1)
    assert world.findings() == []
    writer.write(target, 1)
    [found] = world.findings()
    assert (found["kind"], found["reason"]) == ("stale-after-restore", "peer-moved")
    assert [(step["fn"], step["host"]) for step in found["history"]] == [
        ("criu dump", "n2"),
        ("criu restore", "n3"),
    ]


@pytest.mark.parametrize("skew", [0, -5])
def test_a_handle_of_a_process_that_has_moved(world, skew):
    world.skews["n3"] = skew
    exporter, importer = cuda_pair(world)
    exporter.export()
    exporter.move("n3")
    world.wait(11)
    importer.import_(ret=1)
    assert world.verdicts() == [("peer-moved", "certain")]


def test_a_restore_parts_an_importer_from_its_exporter(world):
    exporter, importer = Rank(world, "n1", 0).start_cuda(), Rank(world, "n1", 1, 101).start_cuda()
    exporter.export_legacy()
    importer.move("n2").open_legacy(ret=201)
    assert [(found["kind"], found["reason"]) for found in world.findings()] == [
        ("stale-after-restore", "other-host")
    ]


@pytest.mark.parametrize("seed", range(8))
def test_random_jobs_with_random_clocks(world, seed):
    chance = random.Random(seed)
    hosts = [f"n{n}" for n in range(1, 5)]
    world.skews = {host: chance.choice([-1, 1]) * (0.5 + n) for n, host in enumerate(hosts)}
    ranks = [Rank(world, hosts[n % 4], n, 100 + n).open_endpoint() for n in range(8)]
    shared = {rank: set() for rank in ranks}
    for rank in ranks:
        rank.meet(*chance.sample(ranks, len(ranks)))
    for _ in range(1500):
        rank, key = chance.choice(ranks), chance.randrange(3)
        world.wait(chance.choice([0, 0, 0, 0.3]))
        if key in shared[rank] and chance.random() < 0.7:
            chance.choice(ranks).write(rank, key)
        else:
            (rank.retire if key in shared[rank] else rank.share)(key)
            shared[rank] ^= {key}
    assert world.findings() == []
    ranks[1].share(7)
    ranks[1].retire(7)
    world.wait(1)
    ranks[0].write(ranks[1], 7)
    ranks[1].exit()
    assert world.verdicts() == CLOSED
