"""The history continues in the process that the real criu restores."""

import pytest

import harness
from harness import Report, functions
from harness.checkpoint import Job, step, steps

both = pytest.mark.guest
classic = pytest.mark.guest("6.1")
multi = pytest.mark.guest("6.12")

SCRIPT = ["--action-script", harness.TRACER]
STATE = "gpuhandle-state.jsonl"


def check_stacks_from_before(finding: dict, old_pid: int) -> None:
    assert finding["confidence"] == "certain"
    assert functions(finding["stack"])[:2] == ["released_before_the_dump", "main"]
    for fn, caller in ("cuMemAlloc", "make_buffer"), ("cuMemFree", "drop_buffer"):
        made = step(finding, fn)
        assert (made["host"], made["pid"]) == ("guest", old_pid)
        assert {caller, "main"} <= set(functions(made["stack"]))


@both
def test_first_instructions_under_another_pid_and_host(tmp_path):
    namespace = ["unshare", "--pid", "--fork", "setsid"]
    job = Job(tmp_path, "released_before_the_dump", prefix=namespace).traced()
    old_pid = job.pid
    assert job.cuda("--toggle", pid=1, prefix=["nsenter", "--pid", "--target", old_pid]) == 0
    job.wrapped("dump")
    assert job.trace.wait().kinds == []
    (tmp_path / "cuda/1").unlink()

    def elsewhere(*command, **options):
        rename = 'hostname other && exec "$@"'
        return harness.Process("unshare", "--uts", "sh", "-c", rename, "sh", *command, **options)

    with open(job.folder / "input", "r+b", buffering=0) as waiting:
        waiting.write(b"\n")
        recording = tmp_path / "recording"
        trace = job.wrapped("restore", flags=["--record", recording], start=elsewhere).wait()
    assert job.output.endswith("done\n") and trace.kinds == ["double-release"]
    finding = trace.findings[0]
    assert (finding["host"], finding["pid"]) == ("other", job.pid) and job.pid != old_pid
    check_stacks_from_before(finding, old_pid)
    assert harness.replay(recording).findings == trace.findings


@classic
def test_action_script_alone(tmp_path):
    job = Job(tmp_path, "released_before_the_dump").traced()
    job.criu("dump", *SCRIPT)
    job.trace.wait()
    report = tmp_path / "report"
    job.criu("restore", *SCRIPT, env={"GPUHANDLE_OPTIONS": f"--json -o '{report}'"})
    job.finish()
    harness.wait_until(lambda: '"summary"' in report.read_text(), "the tracer's end")
    check_stacks_from_before(Report(report.read_text()).only("double-release"), job.pid)


@multi
def test_bad_state_file_never_fails_the_restore(tmp_path):
    job = Job(tmp_path, "released_twice_after_the_dump").traced()
    job.wrapped("dump")
    job.trace.wait()
    path = job.images / STATE
    whole = path.read_text()
    for text, problem in [
        (None, "is missing"),
        (whole[: len(whole) // 2], "is cut off"),
        (whole.replace('"v":1', '"v":2'), "is from a newer gpuhandle-trace"),
    ]:
        path.unlink() if text is None else path.write_text(text)
        job.rewind()
        trace = job.wrapped("restore")
        job.finish()
        assert trace.wait().returncode == 0
        assert f"partial history: the state file {STATE} {problem}" in trace.stderr
        assert problem in trace.of_type("loss")[0]["reason"]
        assert "cuMemAlloc" not in steps(trace.only("double-release"))


@classic
def test_attach_to_a_restored_process(tmp_path):
    job = Job(tmp_path, "steady", 1).traced()
    assert "restored" not in job.trace.stderr
    assert job.cuda("--toggle") == 0
    job.wrapped("dump")
    job.trace.wait()
    job.criu("restore")
    blind = harness.attach(job.pid)
    informed = harness.attach(job.pid, flags=["--restored-from", job.images / STATE])
    job.fail_next_restore(304)
    assert job.cuda("--toggle") == 1
    job.kill()
    assert "was restored by CRIU" in blind.wait().stderr
    assert "criu dump" not in steps(blind.only("toggle-after-restore"))
    assert "criu dump" in steps(informed.wait().only("toggle-after-restore"))


@multi
def test_three_clean_cycles_are_silent(tmp_path):
    job = Job(tmp_path, "steady", 3).traced()
    traces = [job.trace]
    for cycle in range(3):
        assert job.cuda("--toggle") == 0
        traces.append(job.wrapped("dump"))
        traces.append(job.wrapped("restore"))
        assert job.cuda("--toggle") == 0
        job.advance() if cycle < 2 else job.finish()
    for trace in traces:
        assert trace.wait().kinds == [] and trace.of_type("loss") == []
    assert traces[-1].summary["calls"] > 5


@classic
def test_background_returns_with_criu(tmp_path):
    job = Job(tmp_path, "released_before_the_dump").traced()
    job.wrapped("dump")
    job.trace.wait()
    trace = job.wrapped("restore", flags=["--background"])
    assert trace.process.wait() == 0
    job.finish()
    harness.wait_until(lambda: trace.of_type("summary"), "the tracer's end")
    check_stacks_from_before(trace.only("double-release"), job.pid)
