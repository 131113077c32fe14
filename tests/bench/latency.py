#!/usr/bin/python3
"""Milliseconds from a faulty call until its finding can be read from the tracer's output."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import harness  # noqa: E402
from harness import scenarios  # noqa: E402

RUNS = 20
CASES = {
    "program_goes_on": ("gdrapi", "second_unmap"),
    "call_kills_the_program": ("cxi", "second_unmap"),
    "real_libfabric": ("fabric", "second_close_of_a_region", "shm"),
    "real_libfabric_aborts": ("fabric", "second_close_of_a_region", "sockets"),
}


def delay_ms(command: tuple[str, ...], folder: str) -> float:
    """The first finding of a new tracer, so reading the debug information is included."""
    with scenarios.paused(*command, cwd=folder) as job:
        tracer_command = [harness.TRACER, "--json", "-p", job.pid]
        with harness.Process(*tracer_command, stdout=subprocess.PIPE) as tracer:
            tracer.expect("^gpuhandle-trace: tracing", "stderr")
            job.close_stdin()
            next(line for line in tracer.popen.stdout if b'"type":"finding"' in line)
            return (time.monotonic() - scenarios.expectations(job.stdout)[0].time) * 1000


def main() -> None:
    result = {"measure": "finding_latency_ms", "target": 50, "runs": RUNS}
    with tempfile.TemporaryDirectory() as folder:
        for name, command in CASES.items():
            delays = [delay_ms(command, folder) for _ in range(RUNS)]
            result[name] = {
                "median": round(statistics.median(delays), 1),
                "max": round(max(delays), 1),
            }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
