"""Processes that a test starts. Each leads a process group, which is ended with the test."""

import contextlib
import os
import re
import shlex
import signal
import subprocess
import tempfile
import time
from typing import Callable, TypeVar

T = TypeVar("T")

IN_GUEST = "IN_GUEST" in os.environ
# The guest has one slow CPU, which polling would take from what it waits for.
LONGEST_PAUSE = 0.15 if IN_GUEST else 0.02
# Only a failing test waits this long.
TIMEOUT = float(os.environ.get("TEST_TIMEOUT", 240 if IN_GUEST else 60))
SANITIZER_REPORT = re.compile(r"ERROR: (Address|Leak)Sanitizer|: runtime error: ")

started: list["Process"] = []


def wait_until(condition: Callable[[], T], what, timeout: float = TIMEOUT) -> T:
    """Returns the condition's first true value. `what` is a text, or a function that gives one."""
    deadline = time.monotonic() + timeout
    pause = 0.001
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout:g} s for {what() if callable(what) else what}")
        time.sleep(pause)
        pause = min(pause * 1.5, LONGEST_PAUSE)
    return value


def environment(changes: dict | None = None) -> dict[str, str]:
    """Ours, less what would give a traced program a user, rank or job. None removes a name."""
    hidden = ("SUDO_", "SLURM_", "OMPI_COMM_", "PMI_", "PMIX_", "MAKE", "MFLAGS")
    values = {name: value for name, value in os.environ.items() if not name.startswith(hidden)}
    if not IN_GUEST:  # No probe on the machine's own criu.
        values["GPUHANDLE_CRIU"] = ""
    values |= {"UBSAN_OPTIONS": "print_stacktrace=1"} | (changes or {})
    return {name: str(value) for name, value in values.items() if value is not None}


def _contents(file) -> str:
    size = os.fstat(file.fileno()).st_size
    return os.pread(file.fileno(), size, 0).decode(errors="backslashreplace")


class Process:
    """Its output goes to files, so it never blocks on us and can be read at any time."""

    def __init__(self, *argv, env: dict | None = None, **popen):
        self.argv = [str(word) for word in argv]
        self._stdout = tempfile.TemporaryFile("ab+")
        self._stderr = tempfile.TemporaryFile("ab+")
        defaults = {"stdin": subprocess.PIPE, "stdout": self._stdout, "stderr": self._stderr}
        self.popen = subprocess.Popen(
            self.argv, env=environment(env), start_new_session=True, **defaults | popen
        )
        self.pid = self.popen.pid
        started.append(self)

    def __repr__(self) -> str:
        return (
            f"{shlex.join(self.argv)} (PID {self.pid}, status {self.returncode})\n"
            f"--- stdout\n{self.stdout[-4000:]}\n--- stderr\n{self.stderr[-4000:]}"
        )

    @property
    def stdout(self) -> str:
        return _contents(self._stdout)

    @property
    def stderr(self) -> str:
        return _contents(self._stderr)

    @property
    def returncode(self) -> int | None:
        """None while it runs, -N for signal N. It stays unreaped, so its id stays ours."""
        if self.popen.returncode is not None:
            return self.popen.returncode
        end = os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        if end is None:
            return None
        return end.si_status if end.si_code == os.CLD_EXITED else -end.si_status

    def send(self, line: str = "") -> None:
        self.popen.stdin.write(line.encode() + b"\n")
        self.popen.stdin.flush()

    def close_stdin(self) -> None:
        if self.popen.stdin:
            with contextlib.suppress(BrokenPipeError):
                self.popen.stdin.close()

    def send_signal(self, number: int) -> None:
        os.kill(self.pid, number)

    def wait_for(self, condition: Callable[[], T], what: str, timeout: float = TIMEOUT) -> T:
        """As wait_until(), but fails at once if the process ends first."""

        def check():
            ended = self.returncode is not None
            value = condition()
            assert value or not ended, f"ended before {what}: {self!r}"
            return value

        return wait_until(check, lambda: f"{what}: {self!r}", timeout)

    def expect(self, pattern: str, stream: str = "stdout", timeout: float = TIMEOUT) -> re.Match:
        """Waits until a regular expression matches anywhere in the stream."""
        return self.wait_for(
            lambda: re.search(pattern, getattr(self, stream), re.MULTILINE),
            f"{pattern!r} on {stream}",
            timeout,
        )

    def wait(self, timeout: float = TIMEOUT) -> int:
        wait_until(lambda: self.returncode is not None, lambda: f"the end of {self!r}", timeout)
        assert not SANITIZER_REPORT.search(self.stderr), self.stderr
        return self.returncode

    def stop(self, number: int = signal.SIGTERM) -> int:
        self.send_signal(number)
        return self.wait()

    def close(self) -> None:
        """Kills the process group."""
        if self.popen.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
            self.popen.wait()
        self.close_stdin()

    def __enter__(self) -> "Process":
        return self

    def __exit__(self, *_) -> None:
        self.close()


def end_processes(keep: int = 0) -> None:
    """Ends all but the first `keep` of the processes started."""
    while len(started) > keep:
        started.pop().close()


def run(*argv, input: str | bytes = b"", timeout: float = TIMEOUT, **options) -> Process:
    """Runs a command to its end. The caller judges `returncode`."""
    with tempfile.TemporaryFile() as stdin:
        stdin.write(input.encode() if isinstance(input, str) else input)
        stdin.seek(0)
        process = Process(*argv, **{"stdin": stdin} | options)
    process.wait(timeout)
    return process
