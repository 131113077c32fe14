"""RMA between two processes of one host, on the real libfabric, with no server."""

import pytest

import harness
from harness import isolation, rma


@pytest.mark.parametrize(
    "provider, how",
    [
        (["tcp;ofi_rxm", "127.0.0.1"], "add"),
        (["tcp", "127.0.0.1", "msg"], "read"),
        (["net", "127.0.0.1"], "write"),
        (["shm", ""], "write"),
    ],
    ids=lambda value: value if isinstance(value, str) else value[0],
)
def test_a_closed_key_is_reported_and_an_open_one_is_not(provider, how, tmp_path):
    command = [*isolation.Network().enter, harness.program("rma_peer"), *provider]
    writer, target = (rma.Peer(harness.Process(*command, cwd=tmp_path)) for _ in range(2))
    # No safe probe can see the length of the name that shm gives.
    probes = ["--probes", "full" if "shm" in provider else "safe"]
    flags = [*probes, "--record", tmp_path / "both.jsonl"]
    trace = harness.attach(writer.process, target.process, flags=flags)
    rma.introduce(writer, target, both_ways="msg" not in provider)
    for key in 1, 1, 2:
        rma.use_legally(writer, target, key)
    writer.do(f"{how} 2")
    [found] = trace.detach().findings
    assert (found["kind"], found["confidence"]) == ("use-after-unpin", "certain")
    assert (found["pid"], found["handle"]) == (writer.process.pid, "0x2")
    assert "retire_region" in harness.functions(found["history"][-1]["stack"])
    assert harness.replay(tmp_path / "both.jsonl").findings == [found]
