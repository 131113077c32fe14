"""The two incidents that follow a restore, with the real criu."""

import pytest

import harness
from harness import functions
from harness.checkpoint import Job, step, steps

classic = pytest.mark.guest("6.1")
multi = pytest.mark.guest("6.12")


def toggle_and_crash(job: Job) -> harness.Trace:
    trace = job.wrapped("restore")
    job.fail_next_restore(304)
    assert job.cuda("--toggle") == 1
    job.send()
    assert trace.wait().kinds == ["toggle-after-restore", "crash"]
    assert trace.findings[1]["crash"]["address"] == hex(job.address + 64)
    return trace


@multi
def test_toggle_after_restore_of_ranks_that_share_memory(tmp_path):
    """NVIDIA/cuda-checkpoint 4."""
    handle = tmp_path / "handle"
    first = Job(tmp_path, "exporting_rank", handle, name="first", env={"RANK": 0})
    second = Job(tmp_path, "importing_rank", handle, name="second", env={"RANK": 1})
    before = harness.attach(first.pid, second.pid)
    first.advance()
    second.advance()
    assert second.cuda("--toggle") == 0
    blocker = before.wait_for_finding("checkpoint-blocker")
    assert (blocker["pid"], blocker["rank"]) == (second.pid, 1)
    assert step(blocker, "cuIpcGetMemHandle")["rank"] == 0
    assert "importing_rank" in functions(step(blocker, "cuIpcOpenMemHandle")["stack"])
    second.wrapped("dump")
    assert first.cuda("--toggle") == 0
    first.wrapped("dump")
    assert {one["pid"] for one in before.wait().findings} == {first.pid, second.pid}

    toggle, crash = toggle_and_crash(second).findings
    assert toggle["severity"] == "error" and step(toggle, "cuIpcGetMemHandle")["rank"] == 0
    assert "cuIpcOpenMemHandle" in steps(crash) and crash["handle"] == hex(second.address)


@classic
def test_toggle_fails_with_nothing_shared(tmp_path):
    job = Job(tmp_path, "rank_that_shares_nothing").traced()
    assert job.cuda("--toggle") == 0
    job.wrapped("dump")
    assert job.trace.wait().kinds == []
    toggle, crash = toggle_and_crash(job).findings
    assert "failed" in toggle["message"] and "criu dump" in steps(toggle)
    assert "/dev/zero" in crash["message"] and "before the dump" in crash["message"]


@classic
def test_replay_after_restore(tmp_path):
    """Cricket."""
    calls = tmp_path / "calls"
    job = Job(tmp_path, "record_calls", calls).traced()
    job.wrapped("dump")
    assert job.trace.wait().kinds == ["checkpoint-blocker"]
    informed = ["--restored-from", job.images / "gpuhandle-state.jsonl"]

    def replay(scenario, flags=()):
        trace = harness.launch(harness.program("checkpointed"), scenario, calls, flags=flags)
        (finding,) = trace.findings
        return finding

    crash = replay("replay_prints_a_name")
    assert "replay_prints_a_name" in functions(crash["stack"])
    assert crash["crash"]["address_state"] == "unmapped" and not crash["crash"].get("in_flight")
    assert "old process" not in crash["message"]
    assert "belonged to the old process" in replay("replay_prints_a_name", informed)["message"]

    stale = replay("replay_uses_a_module", informed)
    assert stale["kind"] == "stale-after-restore"
    assert step(stale, "cuModuleLoadData")["pid"] == job.pid
    foreign = replay("replay_uses_a_module")
    assert (foreign["kind"], foreign["severity"]) == ("foreign-handle", "warning")


# What CRIU 4's CUDA plugin runs, at nearly the same moments. Debian's criu has no such plugin.
PLUGIN = """#!/bin/sh
case $CRTOOLS_SCRIPT_ACTION in
pre-dump) set -- lock checkpoint ;;
post-restore) set -- restore unlock ;;
esac
for action; do {program} --action "$action" --pid "$CRTOOLS_INIT_PID"; done
"""


@multi
def test_toggle_suspends_what_the_plugin_had_resumed(tmp_path):
    plugin = tmp_path / "plugin"
    plugin.write_text(PLUGIN.format(program=harness.built("standin/cuda-checkpoint")))
    plugin.chmod(0o755)
    job = Job(tmp_path, "steady", 1).traced()
    job.wrapped("dump", "--action-script", plugin)
    assert job.trace.wait().kinds == []
    trace = job.wrapped("restore", "--action-script", plugin)
    assert job.cuda("--toggle") == 0
    job.send()
    finding = trace.wait_for_finding("toggle-after-restore")
    assert finding["severity"] == "warning" and "plugin" in finding["message"]
    assert job.cuda("--toggle") == 0
    assert job.wait().endswith("done\n")
