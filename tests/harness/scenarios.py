"""Runs the scenarios of tests/live/programs/, and holds a report against what they expect."""

import re
from dataclasses import dataclass
from pathlib import Path

from .paths import ROOT, program
from .process import Process
from .report import functions
from .tracing import Trace, attach, launch

SOURCES = ROOT / "tests/live/programs"
EXPECTATION = re.compile(r"^expect (\S+) (\d+) (\d+) (\d+) (\S+) (.*?)\r?$", re.MULTILINE)
RUN_OF_EXPECTS = re.compile(r"(\s*(if \(.*\)\s*)?EXPECT\([^;]*;)+\s*")
WARNINGS = ("unexportable-memory", "library-mismatch", "leak")
CHECK_FAILED, TOOL_FAILED = 99, 125


def names(program_name: str) -> list[str]:
    source = next(SOURCES.glob(f"{program_name}.c*")).read_text()
    return re.findall(r"^SCENARIO\((\w+)\)", source, re.MULTILINE)


@dataclass
class Expectation:
    file: str
    line: int  # of the faulty statement
    pid: int
    tid: int
    time: float  # CLOCK_MONOTONIC, just before that statement
    kind: str
    fn: str | None
    details: dict[str, str]


def expectations(output: str) -> list[Expectation]:
    found = []
    for file, line, pid, tid, time, text in EXPECTATION.findall(output):
        rest = "\n".join((ROOT / file).read_text().split("\n")[int(line) - 1 :])
        statement = int(line) + RUN_OF_EXPECTS.match(rest)[0].count("\n")
        kind, *words = text.split()
        details = dict(word.split("=") for word in words[1:])
        fn = words[0] if words else None
        found.append(
            Expectation(
                Path(file).name, statement, int(pid), int(tid), float(time), kind, fn, details
            )
        )
    return found


def place(frame: dict) -> tuple[str, int | None]:
    return Path(frame.get("file", "")).name, frame.get("line")


def _check_stack(expected: Expectation, stack: list[dict]) -> None:
    places = [place(frame) for frame in stack]
    if "in" in expected.details:
        assert stack[0].get("function") == expected.details["in"], stack
    if "in" in expected.details or expected.kind == "crash":
        assert (expected.file, expected.line) in places, stack
    else:
        assert places[:1] == [(expected.file, expected.line)], stack
    if expected.tid == expected.pid:
        assert {"main", "exit", "_start"} & set(functions(stack)), f"incomplete: {stack}"


def _check_history(expected: Expectation, history: list[dict]) -> None:
    times = [step["time"] for step in history]
    assert times == sorted(times), history
    steps = iter(history)
    for fn in filter(None, expected.details.get("history", "").split(",")):
        step = next((step for step in steps if step["fn"] == fn), None)
        assert step, f"{fn} is missing or out of order in {[step['fn'] for step in history]}"
        file, line = place(step["stack"][0])
        if (SOURCES / file).is_file():
            assert fn in (SOURCES / file).read_text().split("\n")[line - 1], step
    if "peer" in expected.details:
        peers = [step["fn"] for step in history if step["pid"] != expected.pid]
        assert expected.details["peer"] in peers, history


def _check_finding(expected: Expectation, finding: dict) -> None:
    assert (finding["pid"], finding["tid"]) == (expected.pid, expected.tid), finding
    assert finding["message"] and finding["hint"], finding
    fields = {"severity": "warning" if expected.kind in WARNINGS else "error"} | expected.details
    for name in fields.keys() - {"in", "history", "peer"}:
        assert finding.get(name) == fields[name], finding
    _check_stack(expected, finding["stack"])
    _check_history(expected, finding.get("history", []))


def verify(findings: list[dict], output: str) -> list[Expectation]:
    """These are exactly the findings that the program's output expects, in that order."""
    expected = expectations(output)
    seen = [(one["kind"], None if one["kind"] == "crash" else one["fn"]) for one in findings]
    assert seen == [(one.kind, one.fn) for one in expected], [one["message"] for one in findings]
    for one, finding in zip(expected, findings):
        _check_finding(one, finding)
    return expected


def verify_status(output: str, status: int, errors: str) -> None:
    """The program ended as its output said it would."""
    if any(one.kind == "crash" for one in expectations(output)):
        assert status not in (0, CHECK_FAILED, TOOL_FAILED), errors
    else:
        stated = re.search(r"^status (\d+)$", output, re.MULTILINE)
        assert status == (int(stated[1]) if stated else 0), errors


def launched(name: str, *arguments, besides: tuple[str, ...] = (), **options) -> Trace:
    """Launches a scenario under the tracer, and verifies all findings but those kinds."""
    trace = launch(program(name), *arguments, **options)
    verify_status(trace.stdout, trace.returncode, trace.stderr)
    verify([one for one in trace.findings if one["kind"] not in besides], trace.stdout)
    return trace


def advance(process: Process, pause: str) -> None:
    """Lets a paused scenario go on to its pause_at(PAUSE)."""
    process.send()
    process.expect(f"^at {pause}$")


def paused(name: str, *arguments, at: str = "start", **options) -> Process:
    """Starts a scenario with no tracer, and leaves it at its first or its second pause."""
    process = Process(program(name), *arguments, **options)
    process.expect("^at start$")
    if at != "start":
        advance(process, at)
    return process


def finish(process: Process, trace: Trace) -> Trace:
    """Lets a paused scenario run to its end, where its tracer ends too, and verifies the report."""
    process.close_stdin()
    status = process.wait()
    verify_status(process.stdout, status, process.stderr)
    assert trace.wait().returncode == 0, trace
    verify(trace.findings, process.stdout)
    return trace


def attached(name: str, *arguments, at: str = "start", flags=(), **options) -> Trace:
    """Attaches to a scenario at a pause, lets it end, and verifies the report."""
    process = paused(name, *arguments, at=at, **options)
    return finish(process, attach(process, flags=flags))
