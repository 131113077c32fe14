"""Turns each case of a cmocka program into a test."""

import re

import pytest

from .paths import built
from .process import TIMEOUT, Process, wait_until

# cmocka's subunit output: "test: NAME", whatever the case prints, then "VERDICT: NAME".
CASE = re.compile(r"^test: (.*)\n((?:(?!test: ).*\n?)*)", re.MULTILINE)
VERDICT = re.compile(r"(success|failure|error|skip): ")


class Case(pytest.Item):
    def __init__(self, *, verdict: str, output: str, **arguments):
        super().__init__(**arguments)
        self.verdict = verdict
        self.output = output

    def runtest(self) -> None:
        if self.verdict == "skip":
            pytest.skip(self.output)
        if self.verdict != "success":
            pytest.fail(self.output, pytrace=False)

    def reportinfo(self):
        return self.path, 0, self.name


class Program(pytest.File):
    """Runs while it is collected, since a program may name its cases at run time."""

    def collect(self):
        path = built(f"unit/{self.path.stem}")
        with Process(
            path, env={"CMOCKA_MESSAGE_OUTPUT": "SUBUNIT"}, cwd=self.config.rootpath
        ) as run:
            run.close_stdin()
            wait_until(lambda: run.returncode is not None, f"the end of {path}", 5 * TIMEOUT)
        verdicts = []
        for name, output in CASE.findall(run.stdout):
            found = re.search(VERDICT.pattern + re.escape(name), output)
            verdicts.append(found[1] if found else "failure")
            output += run.stderr[-4000:] if verdicts[-1] != "skip" else ""
            yield Case.from_parent(self, name=name, verdict=verdicts[-1], output=output)
        unexplained = run.returncode and not {"failure", "error"} & set(verdicts)
        if unexplained or not verdicts or ": runtime error: " in run.stderr:
            yield Case.from_parent(self, name="clean_exit", verdict="failure", output=repr(run))
