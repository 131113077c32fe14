"""Without root, through the daemon, each way to trace behaves as it does with root."""

import os
import re
import signal
from pathlib import Path

import harness
import pytest
from harness import functions, schema

CAP_SYS_ADMIN = 21


def check_double_free(finding: dict, pid: int | None = None) -> None:
    assert (finding["kind"], finding["fn"]) == ("double-release", "cuMemFree")
    assert finding["confidence"] == "certain"
    assert functions(finding["stack"])[0] == "free_twice"
    assert "make_buffer" in functions(finding["history"][0]["stack"])
    assert pid in (None, finding["pid"])


def has_breakpoints(pid: int) -> bool:
    """In cuMemFree. The checkpoint calls are probed in every process, traced or not."""
    maps = Path(f"/proc/{pid}/maps").read_text()
    base, path = re.search(r"(\w+)-\w+ r.-p 0+ .* (/.*libcuda.*)", maps).groups()
    symbol = re.search(r"(\w+) (\w+) T cuMemFree_v2", harness.run("nm", "-DS", path).stdout)
    address, size = (int(number, 16) for number in symbol.groups())
    with open(f"/proc/{pid}/mem", "rb", 0) as memory, open(path, "rb") as file:
        memory.seek(int(base, 16) + address)
        file.seek(address)
        return memory.read(size) != file.read(size)


def test_attach(daemon, alice, served, advance):
    job = advance(alice.start(served, "fault", env={"SLURM_JOB_ID": 42, "RANK": 3}), "start")
    trace = alice.trace("-p", job.pid).ready()
    advance(job, "allocated", "end")

    [finding] = trace.wait_for_findings(1)
    check_double_free(finding, job.pid)
    assert (finding["job"], finding["rank"], finding["uid"]) == ("42", 3, alice.uid)
    job.close_stdin()
    assert trace.wait().summary["findings"] == 1
    assert [library["library"] for library in trace.libraries] == ["cuda"]


def test_launch_with_files_calls_and_status(daemon, alice, served):
    trace = alice.trace("--calls", "--record", "run.jsonl", "--", served, "fault_in_child")
    trace.process.close_stdin()

    [finding] = trace.wait(7).findings
    check_double_free(finding)
    assert [call["fn"] for call in trace.calls][-3:] == ["cuMemAlloc", "cuMemFree", "cuMemFree"]
    recording = alice.home / "run.jsonl"
    assert recording.stat().st_uid == trace.output.stat().st_uid == alice.uid
    schema.check_recording(recording)
    assert harness.replay(recording).findings == [finding]


def test_suppressions_and_exit_code(daemon, alice, served):
    (alice.home / "known").write_text("kind=double-release\n")
    command = ["--error-exitcode", 9, "--", served, "fault"]

    loud = alice.tool(*command)
    assert loud.returncode == 9 and "error: double-release" in loud.stderr, loud
    quiet = alice.trace("--suppressions", "known", *command)
    quiet.process.close_stdin()
    assert (quiet.wait(0).findings, quiet.summary["suppressed"]) == ([], 1)


def test_child_that_outlives_the_command(daemon, alice, served, advance):
    trace = alice.trace("--", served, "outlives_parent")
    advance(trace.process, "start", "allocated").expect("the command has ended", "stderr")
    trace.process.close_stdin()
    check_double_free(trace.wait().only("double-release"))


def test_late_client_gets_the_history(watching, cgroup, alice, served, advance):
    job = advance(alice.start(served, "fault", cgroup=cgroup), "start", "allocated")
    trace = alice.trace("--record", "run.jsonl", "-p", job.pid).ready()
    job.close_stdin()

    [finding] = trace.wait().findings
    check_double_free(finding, job.pid)
    assert len(trace.libraries) == 1 and trace.summary["calls"] == 2
    assert harness.replay(alice.home / "run.jsonl").findings == [finding]


@pytest.mark.parametrize("scope", ["--cgroup", "--all"])
@pytest.mark.parametrize("watched", [True, False])
def test_scope_shows_only_the_users_own(
    scope, watched, start_daemon, cgroup, alice, bob, served, advance
):
    start_daemon(f"cgroup = {cgroup}" if watched else "watch = requests")
    early = advance(alice.start(served, "fault", cgroup=cgroup), "start")
    theirs = advance(bob.start(served, "fault", cgroup=cgroup), "start")
    outside = advance(alice.start(served, "fault"), "start")
    trace = alice.trace(scope, *([cgroup] if scope == "--cgroup" else [])).ready()
    late = advance(alice.start(served, "fault", cgroup=cgroup), "start")
    trace.process.wait_for(lambda: late.pid in [line["pid"] for line in trace.libraries], "it")

    for job in (theirs, outside, early, late):
        advance(job, "allocated", "end")
    expected = [outside.pid] * (scope == "--all") + [early.pid, late.pid]
    assert [finding["pid"] for finding in trace.detach().findings] == expected
    assert {line["pid"] for line in trace.lines if "pid" in line} == set(expected)
    assert has_breakpoints(theirs.pid) == watched


def test_probes_leave_with_the_last_client(daemon, alice, served, advance):
    job = advance(alice.start(served, "fault"), "start")
    first, second = (alice.trace("-p", job.pid).ready() for _ in range(2))
    first.detach()
    advance(job, "allocated", "end")
    assert second.wait_for_findings(1) and has_breakpoints(job.pid)

    second.process.stop(signal.SIGKILL)
    harness.wait_until(lambda: not has_breakpoints(job.pid), "the probes to go")
    job.close_stdin()
    assert job.wait() == 0


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_job_outlives_the_daemon(how, daemon, alice, served, advance):
    job = advance(alice.start(served, "fault"), "start")
    attached = alice.trace("-p", job.pid).ready()
    launched = alice.trace("--", served, "fault_in_child")
    advance(launched.process, "start", "allocated")
    daemon.process.stop(how)

    assert re.search("gpuhandled (was stopped|went away)", attached.wait(125).process.stderr)
    launched.process.close_stdin()
    job.close_stdin()
    assert job.wait() == 0 and launched.wait(7).summary
    daemon.start()
    assert alice.ask("findings").summary


def test_stop_on_fault(daemon, alice, served, advance):
    job = advance(alice.start(served, "fault"), "start")
    trace = alice.trace("--on-fault", "stop", "-p", job.pid).ready()
    advance(job, "allocated").send()

    assert trace.wait_for_findings(1)[0]["stopped"] == "after-call"
    status = Path(f"/proc/{job.pid}/status")
    harness.wait_until(lambda: "T (stopped)" in status.read_text(), "the job to stop")


def test_deleted_private_library_without_sys_admin(daemon, public, alice, served, advance):
    if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) <= 2:
        status = Path(f"/proc/{daemon.process.pid}/status").read_text()
        assert not int(re.search(r"CapPrm:\s(\w+)", status)[1], 16) >> CAP_SYS_ADMIN & 1
    library = alice.home / "libcuda.so.1"
    library.write_bytes((public / "standin/libcuda.so.1").read_bytes())
    job = advance(alice.start(served, "fault", env={"LD_LIBRARY_PATH": alice.home}), "start")
    library.unlink()
    trace = alice.trace("-p", job.pid).ready()
    job.close_stdin()
    check_double_free(trace.wait().only("double-release"))


@pytest.mark.guest
def test_watch_all_on_older_kernels(start_daemon, alice, served, advance):
    if "IN_GUEST" not in os.environ:
        pytest.skip("probes every process, so it needs the guest: name tests/guest too")
    daemon = start_daemon("watch = all")
    job = advance(alice.start(served, "fault"), "start", "allocated")
    trace = alice.trace("--all").ready()
    advance(job, "end")
    check_double_free(trace.wait_for_findings(1)[0], job.pid)
    check_double_free(daemon.wait_for_findings(1)[0], job.pid)
