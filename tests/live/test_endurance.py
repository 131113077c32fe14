"""Whatever happens to the tracer or in the job, the job is unharmed and no finding is false."""

import os
import random
import re
import select
import signal
import subprocess
import time
from pathlib import Path

import pytest

import harness
from harness import scenarios
from harness.isolation import with_mounts


def finishes_well(job):
    job.close_stdin()
    assert job.wait() == 0 and job.stdout.endswith("finished\n"), job


def changed_code(pid):
    """The file name and offset of each byte of code that differs from its file: a breakpoint."""
    changed = set()
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            span, permissions, offset, _, _, *path = line.split(maxsplit=5)
            if "x" in permissions and path and path[0].startswith("/"):
                start, end = (int(address, 16) for address in span.split("-"))
                with open(path[0], "rb") as file:
                    original = os.pread(file.fileno(), end - start, int(offset, 16))
                loaded = os.pread(memory.fileno(), len(original), start)
                if loaded != original:
                    pairs = enumerate(zip(loaded, original), int(offset, 16))
                    changed |= {(Path(path[0]).name, at) for at, (a, b) in pairs if a != b}
    return changed


@pytest.mark.core
def test_no_uprobes_mapping_and_no_breakpoint_left():
    job = scenarios.paused("gdrapi", "second_unmap")
    trace = harness.attach(job)
    scenarios.advance(job, "mapped")
    scenarios.advance(job, "end")
    trace.wait_for_finding("double-unmap")
    assert "libgdrapi.so.2" in dict(changed_code(job.pid))
    assert "[uprobes]" not in Path(f"/proc/{job.pid}/maps").read_text()
    assert trace.detach().returncode == 0
    assert changed_code(job.pid) == set()


def leaves_no_uprobes_mapping(*command, **env):
    trace = scenarios.launched(*command, env=env | {"SCENARIO_PRINTS_MAPS": 1})
    assert trace.summary["calls"] > 0
    assert "[stack]" in trace.stdout and "[uprobes]" not in trace.stdout


@pytest.mark.parametrize("command", ["slingshot fixed", "fabric whole_life tcp;ofi_rxm"])
def test_launched_process_has_no_uprobes_mapping(command):
    leaves_no_uprobes_mapping(*command.split())


def test_real_libcuda_gets_no_uprobes_mapping(real_libcuda):
    leaves_no_uprobes_mapping(
        "cuda_memory", "free_through_get_proc_address", LD_LIBRARY_PATH=real_libcuda.parent
    )


def test_process_that_is_not_traced_has_no_breakpoint():
    """But for the checkpoint calls, which act on a traced process from any other."""
    traced, bystander = (scenarios.paused("gdrapi", "second_unmap") for _ in range(2))
    trace = harness.attach(traced)
    scenarios.advance(bystander, "mapped")
    scenarios.advance(bystander, "end")
    changed = changed_code(bystander.pid)
    symbols = harness.run("nm", "-DS", "--defined-only", harness.STANDIN / "libcuda.so.1").stdout
    for start, size in re.findall(r"^(\w+) (\w+) T cuCheckpointProcess", symbols, re.MULTILINE):
        start, size = int(start, 16), int(size, 16)
        changed -= {("libcuda.so.1", offset) for offset in range(start, start + size)}
    assert changed == set()
    assert scenarios.finish(traced, trace).kinds == ["double-unmap"]


def test_tracer_killed_at_any_moment():
    """From its start to well after the attach, while the job calls, loads, forks and execs."""
    job = scenarios.paused("endurance", "busy", at="work")
    began = time.monotonic()
    trace = harness.attach(job)
    attach_time = time.monotonic() - began
    assert trace.process.stop(signal.SIGKILL) == -signal.SIGKILL
    moments = random.Random(1)
    for _ in range(12):
        tracer = harness.Process(harness.TRACER, "-p", job.pid)
        time.sleep(moments.uniform(0.3, 1.5) * attach_time)
        assert tracer.stop(signal.SIGKILL) == -signal.SIGKILL
    assert "[uprobes]" not in Path(f"/proc/{job.pid}/maps").read_text()
    finishes_well(job)


@pytest.mark.parametrize("calls", [1, 200, 1000])
def test_launched_job_outlives_its_tracer(calls):
    trace = harness.start_launch(harness.program("endurance"), "busy", flags=["--calls"])
    scenarios.advance(trace.process, "work")
    trace.process.wait_for(lambda: trace.text.count('"call"') >= calls, f"{calls} calls")
    assert trace.process.stop(signal.SIGKILL) == -signal.SIGKILL
    trace.process.close_stdin()
    harness.wait_until(lambda: trace.stdout.endswith("finished\n"), trace.__repr__)


def test_job_goes_on_while_the_tracer_is_stopped():
    job = scenarios.paused("endurance", "busy", at="work")
    trace = harness.attach(job, flags=["--calls"])
    trace.process.wait_for(lambda: '"call"' in trace.text, "a call")
    trace.process.send_signal(signal.SIGSTOP)
    finishes_well(job)
    trace.process.send_signal(signal.SIGCONT)
    assert trace.wait().findings == []


@pytest.mark.parametrize("how", ["launch", "attach"])
def test_overflow_is_reported_and_detection_resumes(how, tmp_path):
    recording = tmp_path / "recording"
    flags = ["--buffer", 1, "--record", recording]
    if how == "launch":
        trace = harness.start_launch(harness.program("endurance"), "overflow", flags=flags)
        job = trace.process
    else:
        job = scenarios.paused("endurance", "overflow")
        trace = harness.attach(job, flags=flags)
    scenarios.advance(job, "calm")
    trace.process.send_signal(signal.SIGSTOP)
    scenarios.advance(job, "flooded")
    trace.process.send_signal(signal.SIGCONT)
    trace.process.wait_for(lambda: trace.of_type("loss"), "the loss to be reported")
    scenarios.advance(job, "released")
    # A buffer that is over half full takes no whole stack.
    trace.process.wait_for(lambda: recording.read_text().count('"cuMemFree"') >= 128, "a calm")
    scenarios.finish(job, trace)
    assert trace.kinds == ["double-release"] and trace.summary["lost"] > 0
    assert harness.replay(recording).findings == trace.findings


@pytest.mark.parametrize(
    "scenario", ["thread_storm", "process_storm", "pid_reuse", "exec_from_a_thread"]
)
def test_fault_is_still_found(scenario):
    assert set(scenarios.launched("endurance", scenario).kinds) == {"double-release"}


@pytest.mark.core
def test_tracing_goes_on_after_an_exec_from_a_thread():
    job = scenarios.paused("endurance", "exec_from_a_thread")
    trace = harness.attach(job)
    scenarios.advance(job, "replaced")
    trace.process.wait_for(lambda: len(trace.libraries) == 2, "the new program's library")
    assert scenarios.finish(job, trace).kinds == ["double-release"]


def test_leader_exits_first():
    job = scenarios.paused("endurance", "leader_exits_first")
    trace = harness.attach(job)
    scenarios.advance(job, "leaderless")
    trace.process.wait_for(lambda: trace.of_type("loss"), "word that the probes have moved")
    assert scenarios.finish(job, trace).kinds == ["double-release"]


def test_attach_after_the_leader_has_exited():
    trace = scenarios.attached("endurance", "leader_exits_first", at="leaderless")
    assert trace.kinds == ["double-release"]


@pytest.mark.parametrize("full", ["--record", "-o"])
def test_full_disk(full, tmp_path):
    small_disk = with_mounts(f"mount -t tmpfs -o size=16k tmpfs {tmp_path}")
    tracer = [*small_disk, harness.TRACER, "--calls" if full == "-o" else "--json"]
    done = harness.run(
        *tracer, full, tmp_path / "out", "--", harness.program("endurance"), "faults_then_work"
    )
    assert done.stdout.endswith("finished\n"), done
    assert len(re.findall("No space left", done.stderr)) == 1, done
    if full == "--record":
        assert done.stderr.count('"kind":"foreign-handle"') == 2


@pytest.mark.parametrize("how", ["launch", "attach"])
def test_closed_output_pipe(how):
    harness.need_root()
    if how == "launch":
        command = ["--calls", "--", harness.program("endurance"), "faults_then_work"]
        job = tracer = harness.Process(harness.TRACER, *command, stderr=subprocess.PIPE)
        pipe = tracer.popen.stderr
    else:
        job = scenarios.paused("endurance", "faults_then_work")
        tracer = harness.Process(harness.TRACER, "--calls", "-p", job.pid, stdout=subprocess.PIPE)
        tracer.expect("^gpuhandle-trace: tracing", "stderr")
        pipe = tracer.popen.stdout
    scenarios.advance(job, "first")
    assert select.select([pipe], [], [], harness.TIMEOUT)[0] and pipe.read1()
    pipe.close()
    scenarios.advance(job, "second")
    if how == "attach":
        assert tracer.wait() in (0, 125) and "pipe" in tracer.stderr, tracer
    finishes_well(job)
