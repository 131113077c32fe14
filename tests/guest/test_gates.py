"""Children are held on older kernels too, by gates that leave nothing behind."""

import signal
from pathlib import Path

import pytest

import harness
from harness import scenarios

DEFINITIONS = Path("/sys/kernel/tracing/uprobe_events")


@pytest.mark.core
def test_more_children_at_once_than_cpus():
    trace = harness.launch(harness.program("checkpointed"), "crowd")
    assert trace.returncode == 0 and trace.of_type("loss") == []
    assert len({one["pid"] for one in trace.findings}) == int(trace.stdout.split()[-1]) == 12


@pytest.mark.guest("6.1")
def test_next_tracer_removes_the_definitions_of_a_killed_one():
    job = scenarios.paused("gdrapi", "second_unmap")
    killed, living = harness.attach(job), harness.attach(job)
    killed.process.stop(signal.SIGKILL)
    killed.process.close()
    assert f"_{killed.process.pid}_" in DEFINITIONS.read_text()
    harness.launch("true")
    assert f"_{killed.process.pid}_" not in DEFINITIONS.read_text()
    assert scenarios.finish(job, living).kinds == ["double-unmap"]
    assert DEFINITIONS.read_text() == ""
