"""A gpuhandled of the test's own, users without root, and a cgroup to put their jobs in."""

import contextlib
import os
import re
import shutil
import signal
import tempfile
from pathlib import Path
from typing import Iterable, Iterator

import pytest

from .needs import need_program, need_root
from .paths import BUILD, ROOT, built
from .process import TIMEOUT, Process, run, wait_until
from .report import Report
from .tracing import TRACING


def unit_capabilities() -> list[str]:
    """Those that the systemd unit leaves the daemon, as setpriv names them."""
    unit = (ROOT / "packaging/gpuhandled.service").read_text()
    names = " ".join(re.findall(r"^CapabilityBoundingSet=(.*)", unit, re.MULTILINE)).split()
    return [name.removeprefix("CAP_").lower() for name in names]


def with_capabilities(names: Iterable[str]) -> list[str]:
    """A command prefix. As under systemd, tracefs is mounted beforehand."""
    kept = ",".join(["-all", *(f"+{name}" for name in names)])
    script = 'mountpoint -q "$0" || mount -t tracefs none "$0"; exec "$@"'
    mount = [need_program("unshare"), "-m", "sh", "-c", script, "/sys/kernel/tracing"]
    return [*mount, need_program("setpriv"), "--no-new-privs", f"--bounding-set={kept}"]


class Daemon:
    """Ready on return. `config` is more INI text, and continues the [daemon] section."""

    def __init__(self, folder: Path, config: str = "watch = requests", prefix: Iterable = ()):
        folder.mkdir(exist_ok=True)
        self.socket = folder / "socket"
        self.log = folder / "findings.jsonl"
        self.config = folder / "gpuhandled.conf"
        self.env = {"GPUHANDLE_SOCKET": self.socket}
        self._prefix = list(prefix)
        self.configure(config)
        self.start()

    def configure(self, config: str) -> None:
        own = f"[log]\nfile = {self.log}\n[daemon]\nsocket = {self.socket}\n"
        self.config.write_text(f"{own}{config}\n")

    def start(self) -> None:
        self.process = Process(*self._prefix, built("gpuhandled"), "--config", self.config)
        self.process.expect(r"^gpuhandled: ready", "stderr")

    def reload(self, config: str) -> bool:
        """Whether the daemon took it."""

        def answers() -> list[str]:
            return re.findall(r"^gpuhandled: (not )?reloaded", self.process.stderr, re.MULTILINE)

        before = len(answers())
        self.configure(config)
        self.process.send_signal(signal.SIGHUP)
        self.process.wait_for(lambda: len(answers()) > before, "a reload")
        return not answers()[-1]

    @property
    def findings(self) -> list[dict]:
        return Report(self.log.read_text()).findings

    def wait_for_findings(self, count: int) -> list[dict]:
        self.process.wait_for(lambda: len(self.findings) >= count, f"{count} findings in the log")
        return self.findings


@contextlib.contextmanager
def new_cgroup() -> Iterator[Path]:
    """An empty cgroup of version 2, whose processes are killed afterwards."""
    need_root()
    mounts = [line.split() for line in Path("/proc/self/mounts").read_text().splitlines()]
    root = next((mount[1] for mount in mounts if mount[2] == "cgroup2"), None)
    if not root or not os.access(root, os.W_OK):
        pytest.skip("needs a writable cgroup2 mount")
    cgroup = Path(tempfile.mkdtemp(prefix="gpuhandle-test-", dir=root))
    cgroup.chmod(0o755)
    try:
        yield cgroup
    finally:
        (cgroup / "cgroup.kill").write_text("1")
        wait_until(lambda: "populated 0" in (cgroup / "cgroup.events").read_text(), "an empty cgroup")
        for folder, _, _ in os.walk(cgroup, topdown=False):
            os.rmdir(folder)


@contextlib.contextmanager
def public_copy(*names: str) -> Iterator[Path]:
    """A folder with these built files that any user can reach, as the checkout may not be."""
    with tempfile.TemporaryDirectory(prefix="gpuhandle-test-") as name:
        folder = Path(name)
        folder.chmod(0o755)
        for file in names:
            (folder / file).parent.mkdir(exist_ok=True)
            shutil.copy(BUILD / file, folder / file)
        yield folder


class UserTrace(Report):
    """A gpuhandle-trace that a user started, and its JSON report so far."""

    def __init__(self, process: Process, output: Path):
        self.process = process
        self.output = output

    def __repr__(self) -> str:
        return f"{self.process!r}\n--- report\n{self.text[-8000:]}"

    @property
    def text(self) -> str:
        return self.output.read_text() if self.output.exists() else ""

    def ready(self) -> "UserTrace":
        self.process.expect(TRACING, "stderr")
        return self

    def wait_for_findings(self, count: int) -> list[dict]:
        self.process.wait_for(lambda: len(self.findings) >= count, f"{count} findings")
        return self.findings

    def wait(self, status: int = 0, timeout: float = TIMEOUT) -> "UserTrace":
        assert self.process.wait(timeout) == status, self
        return self

    def detach(self) -> "UserTrace":
        self.process.send_signal(signal.SIGINT)
        return self.wait()


class User:
    """A user id that nothing else on the machine has, with a home under `public`."""

    def __init__(self, public: Path, number: int):
        self.uid = 100_000_000 + 10 * os.getpid() + number
        self.home = Path(tempfile.mkdtemp(prefix="home-", dir=public))
        self.tracer = public / "gpuhandle-trace"
        self.env: dict = {}
        self._reports = 0
        os.chown(self.home, self.uid, self.uid)

    def _options(self, env: dict | None, cgroup: Path | None) -> dict:
        def become() -> None:
            if cgroup:
                (cgroup / "cgroup.procs").write_text("0")
            os.setgroups([])
            os.setgid(self.uid)
            os.setuid(self.uid)

        return {"env": self.env | (env or {}), "cwd": self.home, "preexec_fn": become}

    def start(self, *argv, env: dict | None = None, cgroup: Path | None = None) -> Process:
        """In a cgroup, it runs as under a scheduler: from a process that the daemon knows."""
        if not cgroup:
            return Process(*argv, **self._options(env, None))
        job = Process("sh", "-c", 'read line; exec "$@"', "sh", *argv, **self._options(env, cgroup))
        self.tool("handles", "-p", job.pid)
        job.send()
        return job

    def tool(self, *arguments) -> Process:
        """Runs gpuhandle-trace to its end with exactly these arguments."""
        return run(self.tracer, *arguments, **self._options(None, None))

    def ask(self, *arguments) -> Report:
        """The JSON answer of `findings` or `handles`."""
        done = self.tool(*arguments, "--json")
        assert done.returncode == 0, done
        return Report(done.stdout)

    def trace(self, *arguments, env: dict | None = None) -> UserTrace:
        self._reports += 1
        output = self.home / f"report-{self._reports}.jsonl"
        return UserTrace(self.start(self.tracer, "--json", "-o", output, *arguments, env=env), output)
