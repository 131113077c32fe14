"""A workload, the three tracers that are compared on it, and how results are printed."""

import json
import os
import signal
import statistics
import subprocess
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import harness

BENCH = harness.BUILD / "bench"
FAST_DRIVER = BENCH / "libcuda.so.1"
JOB_CPU, TRACER_CPU = min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))


def start(command: list, cpu: int, **options) -> subprocess.Popen:
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen(
        ["taskset", "-c", str(cpu), *map(str, command)], text=True, **pipes, **options
    )


class Workload:
    def __init__(self, library: Path):
        self.library = library
        self.process = start([BENCH / "workload", library], JOB_CPU)
        self.pid = self.process.pid
        self.time("churn", 2)

    def time(self, loop: str, count: int) -> float:
        print(loop, count, file=self.process.stdin, flush=True)
        return float(self.process.stdout.readline())

    def typical(self, loop: str, count: int) -> float:
        """The median of five runs, after one that warms the caches."""
        return statistics.median([self.time(loop, count) for _ in range(6)][1:])

    def __enter__(self) -> "Workload":
        return self

    def __exit__(self, *_) -> None:
        self.process.communicate()


class Tracer:
    def __init__(self, command: list, ready: str, stream: str = "stderr", **options):
        began = time.monotonic()
        self.process = start(command, TRACER_CPU, **options)
        if not any(ready in line for line in getattr(self.process, stream)):
            raise RuntimeError(f"{command[0]} did not start: {self.process.communicate()}")
        self.attach_ms = (time.monotonic() - began) * 1000

    def resident_mb(self) -> float:
        pages = int(Path(f"/proc/{self.process.pid}/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGE_SIZE") / 1e6

    def kernel_mb(self) -> float:
        """Its BPF maps and programs. The ring buffer counts here and as resident."""
        lines = (
            line
            for fd in Path(f"/proc/{self.process.pid}/fdinfo").iterdir()
            for line in fd.read_text().splitlines()
        )
        return sum(int(line.split()[1]) for line in lines if line.startswith("memlock:")) / 1e6

    def stop(self) -> None:
        began = time.monotonic()
        self.process.send_signal(signal.SIGINT)
        self.output = self.process.communicate()[0]
        self.detach_ms = (time.monotonic() - began) * 1000

    @property
    def summary(self) -> dict:
        return json.loads(self.output.splitlines()[-1])


@contextmanager
def running(tracer: Tracer) -> Iterator[Tracer]:
    try:
        yield tracer
    finally:
        tracer.stop()


def ours(*jobs: Workload):
    pids = ",".join(str(job.pid) for job in jobs)
    return running(
        Tracer(
            [harness.TRACER, "--json", "-o", "/dev/stdout", "-p", pids], "gpuhandle-trace: tracing"
        )
    )


def empty_probe(job: Workload, symbols: Iterable[str]):
    return running(Tracer([BENCH / "empty_probe", job.library, job.pid, *symbols], "tracing"))


def bpftrace(job: Workload, symbols: list[str]):
    """The one-liner that people write: the stack at each entry, and each result."""
    entries, returns = (
        ",".join(f"{kind}:{job.library}:{name}" for name in symbols)
        for kind in ("uprobe", "uretprobe")
    )
    # BEGIN runs before the probes are attached, and an interval only after.
    script = f'{entries} {{ @[ustack] = count(); }} {returns} {{ @r[retval] = count(); }} interval:ms:10 {{ if (!@said) {{ @said = 1; printf("ready\\n"); }} }}'
    limits = {"BPFTRACE_MAX_PROBES": "4096", "BPFTRACE_MAX_BPF_PROGS": "4096"}
    command = ["bpftrace", "-B", "line", "-p", job.pid, "-e", script]
    return running(Tracer(command, "ready", "stdout", env=os.environ | limits))


def spread(values: Iterable[float]) -> str:
    values = list(values)
    digits = 0 if statistics.median(values) >= 100 else 2
    return f"{statistics.median(values):.{digits}f} ({min(values):.{digits}f} to {max(values):.{digits}f})"


def ratios(above: list[float], below: list[float]) -> str:
    return spread(a / b for a, b in zip(above, below))


def show(measure: str, result: str, target: str = "") -> None:
    print(f"{measure:<58} {result:<34} {target}".rstrip(), flush=True)
