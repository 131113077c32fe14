"""Each rule's faulty case and legal twin, from the scripts in rules/, through `replay`.

    == a case's name
    gdr_unmap g=0x10 handle=0x20 -> 22      a call; the result is 0 unless given, or unknown if ?
    2.7: > cuMemFree dptr=0x1000            process 2, thread 7; > is an entry and < a return
    @exit signal=9                          any other record; a flag stands alone
    ! double-unmap reason=null message~freed history=cuMemAlloc,cuMemFree

A `!` line expects a finding, about the last call unless it gives `fn`; ~ means "contains", and _
in such a text is a space or itself. Every finding must be expected, in order. A process has
complete history unless its first line is an @process or @fork. `:name` is a 64-byte block.
"""

import functools
import hashlib
import re
from dataclasses import dataclass, field
from pathlib import Path

import harness
import pytest
from harness import records

LINE = re.compile(r"(?:(\d+)(?:\.(\d+))?: )?([<>] |@)?(\w+)(.*?)(?: -> (\S+))?")
TYPES = {"> ": "enter", "< ": "return", None: "call"}
NUMBERS = {"rank", "signal", "status", "parent", "caller", "ret", "old_pid", "uid", "count"}


@dataclass
class Case:
    script: Path
    name: str
    records: list[dict] = field(default_factory=list)
    expected: list[list[str]] = field(default_factory=list)
    pids: set[int] = field(default_factory=set)
    microseconds: int = 0

    @property
    def host(self) -> str:
        return "h" + hashlib.sha1(self.name.encode()).hexdigest()[:10]

    def value(self, key: str, text: str) -> str | int:
        if text.startswith(":"):
            return hashlib.sha512((self.name + text).encode()).hexdigest()
        return int(text) if key in NUMBERS else text

    def add(self, line: str, number: int) -> None:
        pid, tid, prefix, name, rest, ret = LINE.fullmatch(line).groups()
        pairs = [word.partition("=") for word in rest.split()]
        fields = {key: self.value(key, text) if equals else True for key, equals, text in pairs}
        self.microseconds += 1 + int(fields.pop("after_ms", 0)) * 1000
        pid = int(pid or 1)
        common = {"host": self.host, "time": 1_767_607_200 * 10**9 + self.microseconds * 1000}
        if pid not in self.pids and name not in ("process", "fork"):
            self.records.append(records.process(pid, job=self.host, **common))
        self.pids.add(pid)
        common["tid"] = int(tid or pid)
        if prefix == "@":
            if name == "process":
                fields["job"] = self.host
            self.records.append(records.record(name, pid, **common, **fields))
            return
        call = records.record(TYPES[prefix], pid, fn=name, **common)
        call |= {"inner": True} if fields.pop("inner", False) else {}
        call |= {"stack": records.stack("main", line=number)} if prefix != "< " else {}
        call |= {"ret": ret or 0} if prefix != "> " and ret != "?" else {}
        self.records.append(call | {"args": fields})

    def expect(self, line: str) -> None:
        kind, *terms = line.split()
        calls = [record["fn"] for record in self.records if "fn" in record]
        if kind != "crash" and not any(re.match("fn[=~]", term) for term in terms):
            terms.append(f"fn={calls[-1]}")
        self.expected.append([kind, *terms])


def read_cases(script: Path) -> list[Case]:
    cases: list[Case] = []
    for number, line in enumerate(script.read_text().splitlines(), 1):
        if line.startswith("== "):
            cases.append(Case(script, f"{script.stem}: {line[3:]}"))
        elif line.startswith("! "):
            cases[-1].expect(line[2:])
        elif line and not line.startswith("#"):
            cases[-1].add(line, number)
    return cases


CASES = [
    case
    for script in sorted(Path(__file__).with_name("rules").glob("*.txt"))
    for case in read_cases(script)
]


@functools.cache
def findings_of(script: Path) -> list[dict]:
    """One replay serves a whole script, since each case has a host of its own."""
    lines = [record for case in CASES if case.script == script for record in case.records]
    flags = ["--leaks"] if script.stem == "leaks" else []
    report = harness.replay("-", flags=flags, input=records.text_of(lines))
    assert not report.summary.get("bad_lines") and not report.summary.get("skipped"), report.stderr
    return report.findings


def text_of(finding: dict, key: str) -> str:
    steps = finding["history"] if key == "history" else finding.get("crash", {}).get(key)
    if isinstance(steps, list):
        return ",".join(step["fn"] for step in steps)
    return str(finding.get(key, ""))


def check(finding: dict, terms: list[str]) -> None:
    for term in terms:
        key, operator, wanted = re.fullmatch(r"(\w+)([=~])(.*)", term).groups()
        actual = text_of(finding, key)
        if operator == "=":
            assert actual == wanted, f"{key} of {finding['message']}"
        else:
            assert wanted in actual.replace(" ", "_"), f"{key} of {finding['message']}"


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(case: Case):
    found = [finding for finding in findings_of(case.script) if finding["host"] == case.host]
    messages = [finding["message"] for finding in found]
    assert [finding["kind"] for finding in found] == [kind for kind, *_ in case.expected], messages
    for finding, (kind, *terms) in zip(found, case.expected):
        warns = kind in ("unexportable-memory", "library-mismatch", "leak")
        if not any(term.startswith("severity=") for term in terms):
            terms.append("severity=warning" if warns else "severity=error")
        check(finding, terms)
        assert finding["hint"]


def test_every_kind_has_a_case_and_an_explanation():
    listed = harness.tool("explain").stdout.split("\n\n")[0]
    kinds = {line.split()[0] for line in listed.splitlines()}
    assert kinds == {expected[0] for case in CASES for expected in case.expected}
    page = (harness.ROOT / "docs/findings.md").read_text()
    for kind in kinds:
        assert "How to fix it" in harness.tool("explain", kind).stdout
        assert f"`{kind}`" in page


def test_explain_refuses_an_unknown_kind():
    result = harness.tool("explain", "double-free")
    assert result.wait() == 125
    assert '"double-free" is not a kind' in result.stderr
