"""A user sees only the processes that they could read with ptrace."""

import os
import shutil

import harness
import pytest

# Runs a command as a user, in a cgroup, under a PID that has just become free.
WITH_PID = """
import ctypes, os, struct, sys
pid, uid, cgroup, *command = sys.argv[1:]
wanted = ctypes.c_int(int(pid))
arguments = struct.pack("10Q", 0, 0, 0, 0, 17, 0, 0, 0, ctypes.addressof(wanted), 1)
child = ctypes.PyDLL(None).syscall(435, arguments, len(arguments))
assert child >= 0
if child:
    sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
os.write(os.open(cgroup + "/cgroup.procs", os.O_WRONLY), b"0")
os.setgid(int(uid))
os.setuid(int(uid))
os.execv(command[0], command)
"""


@pytest.fixture
def set_uid(public, served, alice, bob):
    """The test program, which only alice can run, and which then runs as bob."""
    if os.statvfs(public).f_flag & os.ST_NOSUID:
        pytest.skip(f"{public} is mounted nosuid")
    copy = alice.home / "served"
    # The loader does not trust $ORIGIN in such a program.
    source = harness.ROOT / "tests/live/programs/served.c"
    include = harness.ROOT / "tests/standin/include"
    library = public / "standin/libcuda.so.1"
    flags = ["-D_GNU_SOURCE", f"-I{include}", f"-Wl,-rpath,{library.parent}"]
    assert harness.run("cc", *flags, source, library, "-o", copy).returncode == 0
    shutil.chown(copy, bob.uid, alice.uid)
    copy.chmod(0o4750)
    yield copy
    copy.unlink()


def test_another_users_process_is_refused(watching, cgroup, alice, bob, served, advance):
    job = advance(bob.start(served, "fault", cgroup=cgroup), "start", "allocated", "end")
    for command in (["-p", job.pid], ["handles", "-p", job.pid], ["-p", watching.process.pid]):
        refused = alice.tool(*command)
        assert refused.returncode == 125, refused
        assert "permission denied" in refused.stderr and "another user's" in refused.stderr
        assert "served" not in refused.stdout

    watching.wait_for_findings(1)
    assert alice.ask("findings").findings == []
    assert bob.ask("findings").kinds == ["double-release"]
    assert bob.ask("handles", "-p", job.pid).of_type("holdings")


def test_set_uid_program_is_out_of_sight(watching, cgroup, alice, bob, served, set_uid, advance):
    script = f"read line; {set_uid} fault; echo between; {served} fault"
    shell = alice.start("sh", "-c", script, cgroup=cgroup)
    trace = alice.trace("--calls", "-p", shell.pid).ready()
    shell.send()
    advance(shell, "start")
    hidden = int(harness.run("pgrep", "-P", shell.pid).stdout)
    # Nothing holds a set-uid exec. The daemon has placed its probes once it knows the new name.
    as_root = "handles", "-p", hidden, "--json"
    harness.wait_until(
        lambda: '"comm":"served"' in harness.tool(*as_root, env=watching.env).stdout, "its probes"
    )
    advance(shell, "allocated", "end")
    assert watching.wait_for_findings(1)[0]["pid"] == hidden
    for user in (alice, bob):
        assert "permission denied" in user.tool("-p", hidden).stderr
    shell.close_stdin()

    [own] = trace.wait().findings
    assert own["pid"] != hidden
    assert [line["type"] for line in trace.lines if line.get("pid") == hidden] == ["loss"]
    assert len(watching.wait_for_findings(2)) == 2
    assert [finding["pid"] for finding in alice.ask("findings").findings] == [own["pid"]]
    assert bob.ask("findings").findings == []


def test_process_that_stops_being_dumpable(watching, cgroup, alice, served, advance):
    job = advance(alice.start(served, "hides", cgroup=cgroup), "start")
    trace = alice.trace("-p", job.pid).ready()
    advance(job, "hidden")
    assert "not dumpable" in trace.wait().of_type("loss")[0]["reason"]

    advance(job, "end")
    watching.wait_for_findings(1)
    assert "not dumpable" in alice.tool("handles", "-p", job.pid).stderr
    assert alice.ask("findings").findings == []


def test_reused_pid_is_not_inherited(watching, cgroup, alice, bob, served, advance):
    first, keeper = (advance(alice.start(served, "fault"), "start") for _ in range(2))
    trace = alice.trace("--calls", "-p", f"{first.pid},{keeper.pid}").ready()
    first.close()
    command = ["/bin/sh", "-c", f"echo born; read line; exec {served} fault"]
    heir = harness.Process("/usr/bin/python3", "-c", WITH_PID, first.pid, bob.uid, cgroup, *command)
    heir.expect("born")
    assert bob.ask("handles", "-p", first.pid).of_type("holdings")
    heir.close_stdin()
    assert heir.wait() == 0, heir

    [finding] = watching.wait_for_findings(1)
    assert (finding["pid"], finding["uid"]) == (first.pid, bob.uid)
    assert (trace.detach().findings, trace.calls) == ([], [])


def test_client_in_a_rootless_container(daemon, alice, served, advance):
    unshare = [harness.need_program("unshare"), "-Urpf", "--mount-proc"]
    if alice.start(*unshare, "true").wait():
        pytest.skip("users may not make namespaces here")
    outside = advance(alice.start(served, "fault"), "start")

    inside = alice.start(*unshare, alice.tracer, "--json", "--", served, "fault")
    inside.close_stdin()
    assert inside.wait() == 0 and '"kind":"double-release"' in inside.stderr, inside
    sandboxed = alice.start("unshare", "-U", alice.tracer, "-p", outside.pid)
    assert sandboxed.wait() == 125 and "permission denied" in sandboxed.stderr, sandboxed
