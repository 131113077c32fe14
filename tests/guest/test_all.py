"""--all and the daemon, whose probes are in every process. Only a guest may have those."""

import pytest

import harness
from harness import daemon, scenarios
from harness.checkpoint import Job, step

SCRIPT = ["--action-script", harness.TRACER]


@pytest.mark.guest
def test_all_sees_new_processes_and_spoils_no_dump(tmp_path):
    trace = harness.start_tracer("--all")
    faulty = harness.run(harness.program("gdrapi"), "second_unmap")
    trace.wait_for_finding("double-unmap")
    scenarios.verify(trace.findings, faulty.stdout)

    job = Job(tmp_path, "steady", 1).advance()
    assert job.cuda("--toggle") == 0
    job.criu("dump")
    assert trace.detach().kinds == ["double-unmap"]
    job.criu("restore")
    assert job.cuda("--toggle") == 0
    job.finish()


@pytest.mark.guest
def test_daemon_carries_the_history_of_any_process(tmp_path):
    confined = daemon.with_capabilities(daemon.unit_capabilities())
    node = daemon.Daemon(tmp_path / "daemon", "watch = all", prefix=confined)
    job = Job(tmp_path, "released_before_the_dump").advance()
    assert job.cuda("--toggle") == 0
    job.criu("dump", *SCRIPT)
    job.criu("restore", *SCRIPT)
    assert job.cuda("--toggle") == 0
    job.finish()
    (finding,) = node.wait_for_findings(1)
    assert finding["kind"] == "double-release"
    assert "drop_buffer" in harness.functions(step(finding, "cuMemFree")["stack"])
    assert not (job.images / "gpuhandle.log").exists()
