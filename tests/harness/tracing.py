"""Runs gpuhandle-trace as a user does, with its JSON report in a file of its own."""

import os
import signal
import tempfile
from typing import Iterable

from . import schema
from .needs import need_root
from .paths import built
from .process import TIMEOUT, Process, run
from .report import Report

TRACING = r"^gpuhandle-trace: tracing"


def tool(*arguments, **options) -> Process:
    """Runs gpuhandle-trace to its end with exactly these arguments."""
    return run(built("gpuhandle-trace"), *arguments, **options)


class Trace(Report):
    """A running or ended gpuhandle-trace: `process`, and its report so far."""

    def __init__(self, before: Iterable, after: Iterable, start=Process, **options):
        self._output = tempfile.NamedTemporaryFile(prefix="report-", suffix=".jsonl")
        command = [built("gpuhandle-trace"), *before, "--json", "-o", self._output.name, *after]
        self.process = start(*command, **options)

    def __repr__(self) -> str:
        return f"{self.process!r}\n--- report\n{self.text[-8000:]}"

    @property
    def text(self) -> str:
        with open(self._output.name, encoding="utf-8") as output:
            return output.read()

    @property
    def returncode(self) -> int | None:
        return self.process.returncode

    @property
    def stdout(self) -> str:
        return self.process.stdout

    @property
    def stderr(self) -> str:
        return self.process.stderr

    def wait_for_finding(self, kind: str) -> dict:
        return self.process.wait_for(
            lambda: next((found for found in self.findings if found["kind"] == kind), None),
            f"a finding of kind {kind}",
        )

    def wait(self, timeout: float = TIMEOUT) -> "Trace":
        self.process.wait(timeout)
        assert self.summary
        for flag, value in zip(self.process.argv, self.process.argv[1:]):
            if flag == "--record" and os.path.isfile(value):
                schema.check_recording(value)
        return self

    def detach(self) -> "Trace":
        self.process.send_signal(signal.SIGINT)
        return self.wait()


def start_launch(*command, flags: Iterable = (), **options) -> Trace:
    """Starts `gpuhandle-trace FLAGS -- COMMAND`."""
    need_root()
    return Trace([], [*flags, "--", *command], **options)


def launch(*command, flags: Iterable = (), timeout: float = TIMEOUT, **options) -> Trace:
    """The same, to its end, with nothing on stdin."""
    trace = start_launch(*command, flags=flags, **options)
    trace.process.close_stdin()
    return trace.wait(timeout)


def start_tracer(*flags, **options) -> Trace:
    """Starts `gpuhandle-trace FLAGS`, and returns once the probes are in place."""
    need_root()
    trace = Trace([], flags, **options)
    trace.process.expect(TRACING, "stderr")
    return trace


def attach(*targets: Process | int, flags: Iterable = (), **options) -> Trace:
    """Attaches with -p, and returns once the probes are in place."""
    pids = ",".join(str(getattr(target, "pid", target)) for target in targets)
    return start_tracer(*flags, "-p", pids, **options)


def replay(*files, flags: Iterable = (), **options) -> Trace:
    """Runs `gpuhandle-trace replay`. For stdin, give "-" and `input`."""
    return Trace(["replay"], [*flags, *files], start=run, **options).wait()
