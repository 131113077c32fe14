"""Jobs that criu can dump, and the commands that checkpoint them."""

import contextlib
import os
import re
import signal
from pathlib import Path
from typing import Iterable

from .needs import need_program
from .paths import built, program
from .process import Process, run, wait_until
from .tracing import Trace, attach, start_launch

# Each stream is a file with a name, which criu can open again.
REDIRECT = 'folder=$1; shift; exec "$@" <>"$folder/input" >>"$folder/output" 2>&1'


def driver_state(folder: Path) -> dict:
    """The environment in which the stand-in libcuda keeps its checkpoint states."""
    (folder / "cuda").mkdir(exist_ok=True)
    return {"STANDIN_CUDA_STATE": folder / "cuda"}


def is_running(pid: int) -> bool:
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return "\nVmSize:" in Path(f"/proc/{pid}/status").read_text()
    return False


class Job:
    """A scenario of checkpointed.c, paused at its start. `pid` is its latest incarnation's."""

    def __init__(self, parent: Path, *scenario, name: str = "job", prefix: Iterable = (),
                 launch_flags: Iterable | None = None, env: dict | None = None):
        self.folder = parent / name
        self.images = self.folder / "images"
        self.images.mkdir(parents=True)
        self.env = driver_state(parent) | (env or {})
        os.mkfifo(self.folder / "input")
        (self.folder / "output").touch()
        self.pauses = 0
        self.trace: Trace | None = None
        command = ["sh", "-c", REDIRECT, "sh", self.folder, program("checkpointed"), *scenario]
        if launch_flags is None:
            self.process = Process(*prefix, *command, env=self.env, cwd=self.folder)
        else:
            self.trace = start_launch("setsid", *command, flags=launch_flags, env=self.env)
            self.process = self.trace.process
        self._wait_for_pause()
        self.pid = self.process.pid
        if prefix or self.trace:
            self.pid = int(Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text())

    @property
    def output(self) -> str:
        return (self.folder / "output").read_text()

    @property
    def address(self) -> int:
        return int(re.search(r"^address (\w+)$", self.output, re.MULTILINE)[1], 16)

    def _wait_for_pause(self) -> None:
        self.pauses += 1
        wait_until(lambda: self.output.count("at ") >= self.pauses, lambda: repr(self.output))

    def send(self) -> None:
        with open(self.folder / "input", "r+b", buffering=0) as fifo:
            fifo.write(b"\n")

    def advance(self) -> "Job":
        self.send()
        self._wait_for_pause()
        return self

    def traced(self, *flags) -> "Job":
        """Attaches, and lets it go on to its first checkpoint."""
        self.trace = attach(self.pid, flags=flags)
        return self.advance()

    def wait(self) -> str:
        wait_until(lambda: not is_running(self.pid), lambda: f"the job's end: {self.output}")
        return self.output

    def finish(self) -> None:
        self.send()
        assert self.wait().endswith("done\n"), self.output

    def kill(self) -> None:
        os.kill(self.pid, signal.SIGKILL)
        self.wait()

    def cuda(self, *arguments, pid: int | None = None, prefix: Iterable = ()) -> int:
        """Runs cuda-checkpoint on it, and returns the exit status."""
        command = [*prefix, built("standin/cuda-checkpoint"), *arguments, "--pid", pid or self.pid]
        return run(*command, env=self.env).returncode

    def fail_next_restore(self, error: int) -> None:
        (self.env["STANDIN_CUDA_STATE"] / f"{self.pid}.fail").write_text(str(error))

    def criu_arguments(self, verb: str, *more) -> list:
        (self.folder / "pid").unlink(missing_ok=True)
        target = ["--restore-detached", "--pidfile", self.folder / "pid"]
        if verb != "restore":
            target = ["-t", self.pid]
        return [verb, "-D", self.images, *target, *more]

    def criu(self, verb: str, *more, prefix: Iterable = (), **options) -> Process:
        """The real criu, which must succeed."""
        done = run(*prefix, need_program("criu"), *self.criu_arguments(verb, *more), **options)
        assert done.returncode == 0, done.stderr
        self.after(verb, *more)
        return done

    def wrapped(self, verb: str, *more, flags: Iterable = (), start=Process) -> Trace:
        """`gpuhandle-trace criu`. A restore returns once it says that it is tracing."""
        arguments = [*flags, "--", *self.criu_arguments(verb, *more)]
        trace = Trace(["criu"], arguments, start=start, env=self.env)
        if verb == "restore":
            trace.process.wait_for(lambda: (self.folder / "pid").exists(), "a restored process")
            trace.process.wait_for(
                lambda: "tracing the restored" in trace.stderr or trace.returncode == 0,
                "criu's end",
            )
        else:
            assert trace.wait().returncode == 0, trace.stderr
        self.after(verb, *more)
        return trace

    def after(self, verb: str, *more) -> None:
        if verb == "restore":
            self.pid = int((self.folder / "pid").read_text())
        elif verb == "dump" and "--leave-running" not in more:
            self.wait()
            if self.process.pid == self.pid:
                self.process.close()
            wait_until(lambda: not Path(f"/proc/{self.pid}").exists(), "its PID to be free")
            self.dumped_output = self.output

    def rewind(self) -> None:
        """Makes the same images fit for one more restore."""
        wait_until(lambda: not Path(f"/proc/{self.pid}").exists(), "its PID to be free")
        (self.folder / "output").write_text(self.dumped_output)


def steps(finding: dict) -> list[str]:
    return [step["fn"] for step in finding["history"]]


def step(finding: dict, fn: str) -> dict:
    found = [one for one in finding["history"] if one["fn"] == fn]
    assert found, f"no {fn} in {steps(finding)}"
    return found[-1]
