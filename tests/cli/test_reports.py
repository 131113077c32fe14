"""What a report shows and leaves out: repeats, ranks, suppressions, calls, colour, failed writes."""

import os
import pty
import socket
import threading

import harness
import pytest
from harness.records import (
    PIN, at, call, double_unmap, mapping_of, pin_and_map, process, record, save, stack, start, text_of, unmap,
)

FAULTY = [*start(), *double_unmap()]


def report(records, *flags) -> harness.Trace:
    return harness.replay("-", flags=flags, input=text_of(records))


def text(records, *flags) -> str:
    return harness.tool("replay", *flags, "-", input=text_of(records)).stdout


class Terminal:
    """A pseudo-terminal, and all that has been written to it."""

    def __init__(self):
        self._master, self.fd = pty.openpty()
        self.text = ""
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self) -> None:
        try:
            while True:
                self.text += os.read(self._master, 65536).decode()
        except OSError:
            os.close(self._master)

    def close(self) -> str:
        os.close(self.fd)
        self._reader.join()
        return self.text


def test_text_ends_with_the_summary():
    lines = text(FAULTY).splitlines()
    assert lines[0].startswith("error: double-unmap: gdr_unmap on 0x7e1ad90")
    assert lines[1:3] == ["  solver[100] on n1, thread 100", "    #0 teardown       solver.c:88"]
    assert lines[-1] == "summary: 5 calls, 1 error"


@pytest.mark.parametrize(
    "outermost", [["__libc_start_call_main", "__libc_start_main", "_start"], ["start_thread", "clone3"]]
)
def test_only_text_leaves_out_the_start_up_frames(outermost):
    lines = [*FAULTY[:-1], unmap(stack=stack("teardown", "run", *outermost))]
    assert "#1 run " in text(lines) and "#2" not in text(lines)
    assert harness.functions(report(lines).findings[0]["stack"])[2:] == outermost


@pytest.mark.parametrize(
    "environment, coloured", [({}, True), ({"NO_COLOR": "1"}, False), ({"TERM": "dumb"}, False)]
)
def test_colour_on_a_terminal_only(environment, coloured):
    terminal = Terminal()
    env = {"TERM": "xterm", "NO_COLOR": None} | environment
    harness.tool("replay", "-", input=text_of(FAULTY), stdout=terminal.fd, env=env)
    assert ("\033[1;31merror: double-unmap:" in terminal.close()) == coloured
    assert "\033" not in text(FAULTY)


def test_long_replay_shows_progress_on_a_terminal():
    terminal = Terminal()
    replay = harness.Process(harness.TRACER, "replay", "-", stderr=terminal.fd)
    chunk = text_of([{"v": 1, "type": "tick"}] * 5000)
    harness.wait_until(lambda: replay.send(chunk) or "reading: " in terminal.text, "progress")
    replay.close_stdin()
    assert replay.wait() == 0 and terminal.close().endswith("\033[K")


def test_names_stay_data():
    name = b'\\u001b[2J\\n\xff\\"\xe2\x80\xae'
    data = text_of(FAULTY).encode().replace(b"solver", name)
    assert harness.replay("-", input=data).findings[0]["comm"] == '\x1b[2J\n\\xff"\u202e'
    shown = harness.tool("replay", "-", input=data).stdout
    assert '\\x1b[2J\\x0a\\xff"\\xe2\\x80\\xae[100]' in shown and "\033" not in shown


def test_repeats_are_counted():
    summary = report([*FAULTY, *[FAULTY[-1]] * 9]).summary
    assert (summary["findings"], summary["repeats"]) == (1, 9)


def test_one_site_shows_twenty_handles_and_hides_no_other_site():
    many = [line for i in range(25) for line in double_unmap(PIN + 16 * i)]
    trace = report([*start(), *many, *double_unmap(PIN - 16, line=200)])
    assert [finding["stack"][0]["line"] for finding in trace.findings] == [88] * 20 + [200]
    assert trace.summary["repeats"] == 5


def test_calls_without_stacks_are_not_taken_for_one_site():
    many = [line | {"stack": None} for i in range(25) for line in double_unmap(PIN + 16 * i)]
    assert report([*start(), *many]).summary["findings"] == 25


def test_new_process_with_an_old_pid_is_no_repeat():
    assert report([*FAULTY, record("exit", status=0), *FAULTY]).kinds == ["double-unmap"] * 2


def job_of(ranks) -> list[dict]:
    lines = []
    for rank in ranks:
        where = {"pid": 1000 + rank, "host": f"n{rank // 8}"}
        lines += [*start(rank=rank, job="42", **where), *double_unmap(PIN + 16 * rank, **where)]
    return lines


def test_same_fault_on_512_ranks_is_shown_once():
    shown = text([*job_of(range(512)), *double_unmap(PIN - 16, line=200, pid=1007, host="n0")])
    assert shown.count("error: double-unmap") == 2 and shown.count("the same on") == 1
    assert "job 42\n  the same on 512 ranks: 0-511\n    #0 teardown       solver.c:88" in shown


def test_ranks_are_listed_at_the_end_when_nothing_is_kept_back():
    shown = text(job_of([2, 0, 1, 5]), "--calls")
    assert shown.count("error: double-unmap") == 1
    assert shown.splitlines()[-2].endswith("shown for rank 2, was on 4 ranks of job 42: 0-2,5")


def test_json_keeps_the_finding_of_each_rank():
    trace = report(job_of(range(4)))
    (group,) = trace.of_type("group")
    assert [finding["rank"] for finding in trace.findings] == group["ranks"] == [0, 1, 2, 3]
    assert {finding["fault"] for finding in trace.findings} == {group["fault"]}


@pytest.mark.parametrize(
    "rules, suppressed",
    [
        ("double-unmap", True),
        ("\ufeff# known\r\n\r\n  kind=double-* function=gdr_unmap  # ticket 7\r\n", True),
        ("kind = leak\nfn: gdr_un*", True),
        ("module=solver", True),
        ("frame=main", True),
        ("frame='solver.c:88'", True),
        ("frame=src/*.c", True),
        ("", False),
        ("kind=double-unmap function=gdr_map", False),
        ("module=libfabric*", False),
        ("frame=solver.c:8", False),
        ("frame=proxy_loop", False),
    ],
)
def test_suppressions(rules, suppressed, tmp_path):
    (tmp_path / "rules").write_bytes(rules.encode())
    trace = report(FAULTY, "--suppressions", tmp_path / "rules", "--error-exitcode", 9)
    outcome = (len(trace.findings), trace.summary["suppressed"], trace.returncode)
    assert outcome == ((0, 1, 0) if suppressed else (1, 0, 9))


@pytest.mark.parametrize(
    "rules, message",
    [
        ("leak\ndouble-free", 'rules:2: "double-free" is not a kind'),
        ("colour=red", 'rules:1: "colour" is not a field'),
        ("frame=", "rules:1: a pattern is missing"),
        ('frame="a b', "rules:1: a quote is not closed"),
        pytest.param("frame=" + "x" * 5000, "limit is 4096", id="long"),
        pytest.param("leak\n" * 10001, "rules:10001: more than the limit", id="many"),
    ],
)
def test_bad_suppressions(rules, message, tmp_path):
    (tmp_path / "rules").write_text(rules)
    result = harness.tool("replay", "--suppressions", "rules", "-", cwd=tmp_path)
    assert result.returncode == 125 and message in result.stderr and result.stdout == ""


def test_error_on_makes_a_warning_an_error():
    leaky = [process(), call("cuMemAlloc", {"dptr": "0x7f00", "bytesize": 8}), record("exit", status=0)]
    flags = ["--leaks", "--error-exitcode", 9]
    warned, failed = report(leaky, *flags), report(leaky, *flags, "--error-on", "crash,leak")
    assert (warned.only("leak")["severity"], warned.returncode) == ("warning", 0)
    assert (failed.only("leak")["severity"], failed.returncode) == ("error", 9)


INTERLEAVED = [
    *start(),
    *pin_and_map(),
    record("enter", tid=143, fn="gdr_unmap", args=mapping_of(PIN), time=at(1), stack=stack("proxy")),
    call("gdr_unpin_buffer", {"g": "0x10", "handle": "0x1"}, inner=True),
    record("tick", time=at(200_000)),
    record("return", tid=143, fn="gdr_unmap", args=mapping_of(PIN), ret=22, time=at(200_001)),
    record("enter", tid=100, fn="cuMemFree", args={}),
    record("exit", signal=9),
]


def test_calls_in_text():
    unmapping = "[100/143] gdr_unmap(g=0x10, handle=0x7e1ad90, va=0x7e1ad900000, size=65536)"
    lines = [line for line in text(INTERLEAVED, "--calls").splitlines() if line.startswith("[")]
    assert lines[0] == "[100] gdr_open() = 0x10"
    assert lines[3:] == [
        f"{unmapping} <unfinished>",
        f"{unmapping} = 22 EINVAL <resumed>",
        "[100] cuMemFree() = ?",
    ]


def test_calls_in_json_are_one_line_each():
    trace = report(INTERLEAVED, "--calls")
    assert len(trace.calls) == trace.summary["calls"] == 5
    unmapping, unfinished = trace.calls[3:]
    assert (unmapping["ret"], unmapping["duration_ns"]) == (22, 200_000_000)
    assert harness.functions(unmapping["stack"]) == ["proxy"] and "ret" not in unfinished


def test_libraries_and_losses():
    library = {"library": "gdrapi", "path": "/opt/libgdrapi.so.2", "build_id": "ab12"}
    lines = [record("library", pid, **library) for pid in (1, 2)] + [record("loss", count=7)] * 2
    trace, shown = report(lines), text(lines)
    assert [line["pid"] for line in trace.libraries] == [1, 2] and trace.summary["lost"] == 14
    assert shown.count("library: gdrapi is /opt/libgdrapi.so.2, build id ab12\n") == 1
    assert "lost: 7 events of process 100" in shown and "14 events lost" in shown


def test_file_names_are_filled_in(tmp_path):
    env = {"SLURM_PROCID": "3", "SLURM_JOB_ID": "../42", "RANK": None}
    result = harness.tool("replay", "-o", "%h.%p.%r.%j.%%", "-", cwd=tmp_path, env=env)
    assert os.listdir(tmp_path) == [f"{socket.gethostname()}.{result.pid}.3._._42.%"]


def test_under_sudo_only_a_new_file_becomes_the_users(tmp_path):
    harness.need_root()
    (tmp_path / "old").touch()
    env = {"SUDO_UID": 4321, "SUDO_GID": 4322}
    harness.tool("replay", "-o", "new", "--record", "old", "-", cwd=tmp_path, env=env)
    new, old = (tmp_path / "new").stat(), (tmp_path / "old").stat()
    assert (new.st_uid, new.st_gid, old.st_uid) == (4321, 4322, 0)


def test_full_disk_is_said_once_and_checking_goes_on():
    trace = report([*start(), *[record("thread", name="x" * 1000)] * 300, *double_unmap()], "--record", "/dev/full")
    assert trace.kinds == ["double-unmap"] and trace.returncode == 125
    assert trace.stderr.count("\n") == 1 and "No space left" in trace.stderr


def test_closed_pipe_is_said_once_and_the_recording_goes_on(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    flags = ["--calls", "--record", tmp_path / "copy"]
    result = harness.tool("replay", *flags, "-", input=text_of(FAULTY), stdout=writer)
    os.close(writer)
    assert result.returncode == 125 and result.stderr.count("\n") == 1 and "Broken pipe" in result.stderr
    assert harness.replay(tmp_path / "copy").kinds == ["double-unmap"]


def old_run(pid: int, module: int, **names) -> list[dict]:
    """It has a fault of its own, which is not the new run's."""
    load = call("cuModuleLoadData", {"module": hex(module)}, pid, stack=stack("load_kernels"))
    return [*start(pid, **names), *double_unmap(pid=pid), load, record("exit", pid, status=0)]


def use_module(pid: int, module: int) -> dict:
    return call("cuModuleGetFunction", {"hmod": hex(module)}, pid, ret=400)


@pytest.mark.parametrize("new_pid", [200, 100])
def test_restored_from_knows_the_old_handles(new_pid, tmp_path):
    old = save(tmp_path / "old", old_run(100, 0x5000))
    new = [process(50, comm="sh"), process(new_pid), use_module(new_pid, 0x5000)]
    trace = report(new, "--restored-from", old, "--record", tmp_path / "both")
    assert trace.kinds == ["stale-after-restore"] and trace.summary["calls"] == 1
    assert harness.functions(trace.findings[0]["history"][0]["stack"]) == ["load_kernels"]
    assert harness.replay(tmp_path / "both").text == trace.text
    assert report(new).kinds == ["foreign-handle"]


def test_restored_from_matches_by_rank(tmp_path):
    old = save(tmp_path / "old", [*old_run(100, 0x5000, rank=0), *old_run(101, 0x6000, rank=1)])
    new = [process(200, rank=1), process(201, rank=0), use_module(200, 0x6000), use_module(201, 0x5000)]
    findings = report(new, "--restored-from", old).findings
    assert [(found["kind"], found["history"][0]["pid"]) for found in findings] == [
        ("stale-after-restore", 101),
        ("stale-after-restore", 100),
    ]


def test_restored_from_gives_no_leak_of_the_old_run(tmp_path):
    old = save(tmp_path / "old", [*old_run(100, 0x5000), *old_run(101, 0x6000)])
    new = [*start(200), call("gdr_close", {"g": "0x10"}, 200), record("exit", 200, status=0)]
    assert report(new, "--restored-from", old, "--leaks").findings == []


def test_handles_survive_a_criu_restore(tmp_path):
    old = save(tmp_path / "old", [*old_run(100, 0x5000)[-2:-1], record("dump")])
    new = [process(200, history="partial"), use_module(200, 0x5000) | {"ret": 0}]
    assert report(new, "--restored-from", old).findings == []


@pytest.mark.parametrize("damage", ['{"v":1,"ty', '{"v":2,"type":"call"}\n'])
def test_damaged_history_is_partial(damage, tmp_path):
    (tmp_path / "old").write_text(damage)
    trace = report(FAULTY, "--restored-from", tmp_path / "old")
    assert trace.kinds == ["double-unmap"] and trace.returncode == 0 and "partial" in trace.stderr
