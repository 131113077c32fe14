"""A pytest plugin for inside the guest: sends the host one line for each test that has ended."""

import json

import pytest

phases: list[pytest.TestReport] = []


def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    phases.append(report)


def pytest_runtest_logfinish(nodeid: str) -> None:
    worst = max(phases, key=lambda phase: (phase.failed, phase.skipped))
    details = worst.longrepr[2] if worst.skipped else worst.longreprtext + worst.capstdout
    seconds = round(sum(phase.duration for phase in phases), 1)
    phases.clear()
    with open("/dev/results", "w") as results:
        result = {"test": nodeid, "outcome": worst.outcome, "seconds": seconds, "details": details}
        print(json.dumps(result), file=results)
