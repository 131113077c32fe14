"""The command line of live tracing: targets, output, exit status, and what goes wrong."""

import os
import re
import signal
import socket
from pathlib import Path

import pytest

import harness
from harness import functions, scenarios
from harness.isolation import with_mounts

FAULTY = ("gdrapi", "second_unmap")


@pytest.fixture(autouse=True)
def _root():
    harness.need_root()


def trace_text(*flags, scenario=FAULTY, **options):
    return harness.tool(*flags, "--", harness.program(scenario[0]), *scenario[1:], **options)


def state_of(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]


def test_text_report_is_in_the_order_a_person_asks():
    done = trace_text(scenario=("gdrapi", "unmap_after_unpin"))
    (expected,) = scenarios.expectations(done.stdout)
    parts = [
        r"^error: double-unmap: gdr_unmap on 0x[0-9a-f]+",
        rf"gdrapi\[{expected.pid}\]",
        rf"#0 +unmap_after_unpin +\S*gdrapi\.c:{expected.line}$",
        r"#\d +main ",
        r"^ +unmapped by thread \d+",
        r"#0 +release ",
        r"^ +pinned by thread \d+",
        r"#0 +pinned ",
        r"^ +hint: ",
    ]
    assert re.search(".*?".join(parts), done.stderr, re.MULTILINE | re.DOTALL), done.stderr
    assert "\x1b" not in done.stderr
    assert [line.split()[0] for line in done.stdout.splitlines()] == ["at", "expect"]


def test_cpp_names_are_demangled():
    (finding,) = scenarios.launched("unwinding", "exception_out_of_a_call").findings
    assert finding["stack"][0]["function"].startswith("solver::Owner<cuda_object*>::~Owner")


def test_attach_reports_on_stdout_and_announces_itself_once():
    jobs = [scenarios.paused(*FAULTY) for _ in range(3)]
    tracer = harness.Process(
        harness.TRACER, "-p", f"{jobs[0].pid},{jobs[1].pid}", "-p", jobs[2].pid, "--json"
    )
    tracer.expect("^gpuhandle-trace: tracing", "stderr")
    for job in jobs:
        job.close_stdin()
        assert job.wait() == 0
    assert tracer.wait() == 0
    assert tracer.stderr.count("gpuhandle-trace: tracing") == 1
    assert scenarios.verify(
        harness.Report(tracer.stdout).findings, "".join(job.stdout for job in jobs)
    )


def test_calls_are_printed_with_arguments_and_results():
    lines = re.findall(r"gdr_unmap\(.* = .*", trace_text("--calls").stderr)
    assert len(lines) == 2 and all("65536" in line for line in lines)
    assert re.search(r"\) += 0", lines[0]) and re.search(r"\) += (22|EINVAL)", lines[1])


def test_calls_of_a_library_to_itself_are_not_the_programs():
    trace = scenarios.launched(*FAULTY, flags=["--calls"])
    own = [
        call["fn"]
        for call in trace.calls
        if call["fn"].startswith("gdr_") and not call.get("inner")
    ]
    assert own == ["gdr_open", "gdr_pin_buffer", "gdr_map", "gdr_unmap", "gdr_unmap"]


def test_skip_leaves_the_copies_out():
    command = harness.program("gdrapi"), "copy_after_unpin"
    trace = harness.launch(*command, flags=["--calls", "--skip", "gdr_copy_*"])
    calls = [call["fn"] for call in trace.calls]
    assert "gdr_unpin_buffer" in calls and "gdr_copy_to_mapping" not in calls
    assert trace.findings == []


def test_file_names_take_host_pid_rank_and_job(tmp_path):
    names = ["-o", tmp_path / "out.%h.%p.%r.%j", "--record", tmp_path / "record.%p"]
    done = trace_text(*names, env={"SLURM_PROCID": 3, "SLURM_JOB_ID": 77})
    pid = scenarios.expectations(done.stdout)[0].pid
    assert "double-unmap" in (tmp_path / f"out.{socket.gethostname()}.{pid}.3.77").read_text()
    assert harness.replay(tmp_path / f"record.{pid}").kinds == ["double-unmap"]
    assert "double-unmap" not in done.stderr


def test_duration_detaches_and_leaves_the_job():
    job = scenarios.paused(*FAULTY)
    assert harness.attach(job, flags=["--duration", "0.2"]).wait().returncode == 0
    job.close_stdin()
    assert job.wait() == 0


@pytest.mark.parametrize(
    "scenario, flags, status",
    [
        ("second_unmap", [], 42),
        ("close_with_live_pins", [], 0),
        ("unpin_before_unmap", [], 0),
        ("unpin_before_unmap", ["--error-on", "release-in-use"], 42),
    ],
)
def test_error_exitcode(scenario, flags, status):
    assert (
        trace_text("--error-exitcode", 42, *flags, scenario=("gdrapi", scenario)).returncode
        == status
    )


@pytest.mark.parametrize(
    "command, status",
    [
        (["sh", "-c", "exit 7"], 7),
        (["sh", "-c", "kill -9 $$"], 137),
        (["/"], 126),
        (["no-such-command"], 127),
    ],
)
def test_exit_status_is_the_commands(command, status):
    done = harness.tool("--", *command)
    assert done.returncode == status
    assert status not in (126, 127) or command[0] in done.stderr


def test_command_starts_as_it_would_without_the_tracer():
    script = "grep -E 'Sig(Blk|Ign)|Umask|Cpus_allowed:' /proc/self/status; ls /proc/self/fd; ulimit -a; nice; env; cat"
    plain = harness.run("sh", "-c", script, input="stdin\n")
    assert harness.tool("--", "sh", "-c", script, input="stdin\n").stdout == plain.stdout


@pytest.mark.parametrize("name", ["TERM", "HUP", "USR1"])
def test_signal_to_the_tracer_is_passed_on(name):
    script = f'trap "exit 9" {name}; echo ready; while read -r line; do :; done'
    trace = harness.start_launch("sh", "-c", script)
    trace.process.expect("^ready$")
    trace.process.send_signal(signal.Signals[f"SIG{name}"])
    assert trace.wait().returncode == 9


def test_launcher_gets_a_warning_about_other_nodes(tmp_path):
    (tmp_path / "srun").symlink_to("/bin/true")
    assert "srun gpuhandle-trace -o out.%h.%p --" in harness.tool("--", tmp_path / "srun").stderr


def test_no_such_pid():
    beyond = int(Path("/proc/sys/kernel/pid_max").read_text())
    done = harness.tool("-p", beyond)
    (sentence,) = done.stderr.splitlines()
    assert done.returncode == 125 and str(beyond) in sentence


def test_no_btf():
    hidden = with_mounts(
        "mount -t tmpfs tmpfs /sys/kernel/btf; ! [ -d /boot ] || mount -t tmpfs tmpfs /boot"
    )
    done = harness.run(*hidden, harness.TRACER, "--", "echo", "ran")
    (sentence,) = done.stderr.splitlines()
    assert done.returncode == 125 and "CONFIG_DEBUG_INFO_BTF" in sentence and done.stdout == ""


@pytest.mark.parametrize("how", ["launch", "attach"])
def test_no_watched_library(how):
    target = (
        ["--", "true"]
        if how == "launch"
        else ["--duration", "0.1", "-p", harness.Process("cat").pid]
    )
    done = harness.tool(*target)
    assert done.returncode == 0 and re.search("libcuda.*libfabric", done.stderr), done


def test_doctor_names_the_libraries_of_a_process():
    done = harness.tool("doctor", "-p", scenarios.paused(*FAULTY).pid)
    assert done.returncode == 0 and "BTF" in done.stdout and "libgdrapi.so.2" in done.stdout


def test_full_probes_warn_about_criu():
    assert "criu" in trace_text("--probes", "full").stderr.lower()


def test_full_stacks_reach_main_for_every_handle_at_any_call_rate():
    trace = scenarios.launched(
        "endurance", "overflow", flags=["--stacks", "full", "--skip", "cuStream*"]
    )
    for step in trace.only("double-release")["history"]:
        assert "free_twice overflow main" in " ".join(map(str, functions(step["stack"])))


def test_suppressed_finding_is_counted(tmp_path):
    (tmp_path / "known").write_text("kind=double-unmap frame=second_*\n")
    flags = ["--suppressions", tmp_path / "known", "--error-exitcode", 42]
    trace = harness.launch(harness.program(FAULTY[0]), FAULTY[1], flags=flags)
    assert trace.findings == [] and trace.summary["suppressed"] == 1 and trace.returncode == 0


def test_stop_comes_before_a_call_that_would_crash():
    job = scenarios.paused("cxi", "second_unmap")
    trace = harness.attach(job, flags=["--on-fault", "stop"])
    job.close_stdin()
    assert trace.wait_for_finding("double-unmap")["stopped"] == "before-call"
    job.wait_for(lambda: state_of(job.pid) == "T", "the stop")
    trace.detach()
    assert state_of(job.pid) == "T"
    gdb = harness.run(
        harness.need_program("gdb"), "-nx", "-batch", "-p", job.pid, "-ex", "backtrace"
    )
    assert re.search(r"#0 .*cxil_unmap.*\n#1 .*second_unmap", gdb.stdout), gdb


def test_stop_after_another_fault_says_that_it_came_later():
    job = scenarios.paused("endurance", "wrong_free")
    tracer = harness.Process(harness.TRACER, "--on-fault", "stop", "-p", job.pid)
    tracer.expect("^gpuhandle-trace: tracing", "stderr")
    job.send()
    job.wait_for(lambda: state_of(job.pid) == "T", "the stop")
    tracer.expect(f"gdb -p {job.pid}")
    tracer.expect("after|later")
    job.send_signal(signal.SIGCONT)
    job.close_stdin()
    assert job.wait() == 0 and tracer.wait() == 0


@pytest.fixture
def cgroup():
    mounts = [line.split() for line in Path("/proc/self/mounts").read_text().splitlines()]
    root = next((Path(mount[1]) for mount in mounts if mount[2] == "cgroup2"), None)
    if not root or not os.access(root, os.W_OK):
        pytest.skip("no cgroup version 2 hierarchy is mounted for writing")
    own = root / f"gpuhandle-test-{os.getpid()}"
    (own / "step").mkdir(parents=True)
    yield own
    (own / "cgroup.kill").write_text("1")
    harness.wait_until(
        lambda: "populated 0" in (own / "cgroup.events").read_text(), "an empty cgroup"
    )
    (own / "step").rmdir()
    own.rmdir()


WILD_UNPIN = [harness.BUILD / "live/slingshot", "unpin_of_a_value_that_no_pin_returned"]


def test_cgroup_has_its_present_and_future_processes_and_no_others(cgroup):
    present, outsider = scenarios.paused(*FAULTY), scenarios.paused(*FAULTY)
    shell = harness.Process("sh", "-c", 'read -r line; "$@"; exit', "sh", *WILD_UNPIN)
    (cgroup / "cgroup.procs").write_text(str(present.pid))
    (cgroup / "step/cgroup.procs").write_text(str(shell.pid))
    trace = harness.start_tracer("--cgroup", cgroup)
    for job in present, outsider, shell:
        job.close_stdin()
        job.wait()
    trace.wait_for_finding("crash")
    assert len(scenarios.verify(trace.detach().findings, present.stdout + shell.stdout)) == 3


def test_fault_right_after_joining_a_cgroup_is_found_or_the_gap_is_named(cgroup):
    trace = harness.start_tracer("--cgroup", cgroup)
    join = f'echo $$ >{cgroup}/step/cgroup.procs && exec "$@"'
    harness.run("sh", "-c", join, "sh", *WILD_UNPIN)
    trace.wait_for_finding("crash")
    assert trace.detach().kinds == ["foreign-handle", "crash"] or trace.of_type("loss")
