"""Tracing never costs a checkpoint: the real criu dumps, and the job ends well with no tracer."""

import os
import shutil
import signal
import socket
from pathlib import Path

import pytest

import harness
from harness.checkpoint import Job, is_running, steps

both = pytest.mark.guest
classic = pytest.mark.guest("6.1")
multi = pytest.mark.guest("6.12")


def restore_alone(job: Job) -> None:
    """With the tracer gone, any breakpoint in the images kills the job."""
    if job.trace.returncode is None and is_running(job.trace.process.pid):
        job.trace.process.send_signal(signal.SIGINT)
    assert job.trace.wait().errors == [] or set(job.trace.kinds) == {"checkpoint-blocker"}
    job.criu("restore")
    job.finish()


@both
def test_launched_job_with_a_blocked_thread_through_the_wrapper(tmp_path):
    job = Job(tmp_path, "blocked_in_a_call", launch_flags=["--all-results"]).advance()
    wrapper = job.wrapped("dump")
    assert job.trace.wait().returncode == 128 + signal.SIGKILL
    assert wrapper.kinds == job.trace.kinds == ["checkpoint-blocker"]
    assert "not checkpointed" in wrapper.findings[0]["message"]
    restore_alone(job)


@both
def test_plain_criu(tmp_path):
    job = Job(tmp_path, "steady", 1).traced()
    job.criu("dump")
    restore_alone(job)


@classic
def test_detached_earlier(tmp_path):
    job = Job(tmp_path, "steady", 1).traced()
    assert job.trace.detach().summary["calls"] > 0
    job.criu("dump")
    restore_alone(job)


@both
def test_probes_come_back_after_a_pre_dump_and_a_dump_that_leaves_it_running(tmp_path):
    job = Job(tmp_path, "released_before_the_dump").traced()
    (job.folder / "early").mkdir()
    job.criu("pre-dump", "-D", job.folder / "early")
    assert job.trace.kinds == []
    job.criu("dump", "--leave-running", "--track-mem", "--prev-images-dir", "../early")
    job.dumped_output = job.output
    job.finish()
    finding = job.trace.wait().only("double-release")
    assert finding["confidence"] == "certain" and job.trace.of_type("loss") == []
    assert steps(finding)[:2] == ["cuMemAlloc", "cuMemFree"]
    job.process.close()
    job.rewind()
    job.criu("restore")
    job.finish()


@multi
def test_criu_from_an_unknown_place_on_a_job_that_is_not_traced(tmp_path):
    """It has breakpoints all the same, in the checkpoint calls of the libcuda that it shares."""
    other = Job(tmp_path, "idle", name="other").traced()
    job = Job(tmp_path, "steady", 1).advance()
    job.trace = other.trace
    copy = shutil.copy(harness.need_program("criu"), tmp_path)
    assert harness.run(copy, *job.criu_arguments("dump")).returncode == 0
    job.after("dump")
    restore_alone(job)


@classic
def test_criu_as_a_worker_for_another_program(tmp_path):
    """As runc and libcriu use it: the request names the process, and the command line does not."""
    job = Job(tmp_path, "steady", 1).traced()
    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    folder = os.open(job.images, os.O_RDONLY)

    def number(field: int, value: int) -> bytes:
        low = [value >> shift & 0x7F | 0x80 for shift in (0, 7, 14)]
        return bytes([field << 3, *low, value >> 21])

    options = number(1, folder) + number(2, job.pid)
    with ours, theirs:
        worker = harness.Process("criu", "swrk", theirs.fileno(), pass_fds=[theirs.fileno()])
        ours.send(number(1, 1) + bytes([2 << 3 | 2, len(options)]) + options)
        assert worker.wait() == 0, worker
    os.close(folder)
    job.after("dump")
    restore_alone(job)


@both
def test_criu_waits_for_a_stalled_tracer_while_the_job_runs(tmp_path):
    job = Job(tmp_path, "steady", 2).traced()
    job.trace.process.send_signal(signal.SIGSTOP)
    criu = harness.Process("criu", *job.criu_arguments("dump"))
    status = Path(f"/proc/{criu.pid}/status")
    criu.wait_for(lambda: "(stopped)" in status.read_text(), "criu to be stopped")
    job.advance()
    job.trace.process.send_signal(signal.SIGCONT)
    assert criu.wait() == 0, criu
    job.after("dump")
    assert "was stopped while this tracer was stalled" in job.trace.stderr
    restore_alone(job)


@multi
def test_script_aborts_a_dump_that_a_stalled_tracer_cannot_guard(tmp_path):
    job = Job(tmp_path, "steady", 1).traced()
    job.trace.process.send_signal(signal.SIGSTOP)
    copy = shutil.copy(harness.need_program("criu"), tmp_path)
    dump = harness.run(copy, *job.criu_arguments("dump", "--action-script", harness.TRACER))
    assert dump.returncode != 0 and "cannot hold this criu" in dump.stderr
    job.finish()


@multi
def test_wrapper_on_a_job_that_was_not_traced(tmp_path):
    job = Job(tmp_path, "steady", 1).advance()
    job.trace = job.wrapped("dump")
    assert "was not being traced" in job.trace.stderr
    assert (job.images / "gpuhandle-state.jsonl").exists()
    restore_alone(job)
