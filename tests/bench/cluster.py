#!/usr/bin/python3
"""One collector, fed by simulated nodes through a real server on loopback. See docs/cluster.md."""

import json
import os
import re
import signal
import statistics
import sys
import tempfile
import time
from datetime import datetime
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import harness  # noqa: E402
from harness import nats, process  # noqa: E402

NODES = int(os.environ.get("BENCH_NODES", 1000))
SECONDS = int(os.environ.get("BENCH_SECONDS", 20))


def cpu_seconds(running: harness.Process) -> float:
    fields = Path(f"/proc/{running.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def peak_mb(running: harness.Process) -> float:
    status = Path(f"/proc/{running.pid}/status").read_text()
    return round(int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024, 1)


class Watcher:
    """Notes how long after its call each finding can be read from the log."""

    def __init__(self, log: Path):
        self.log, self.offset = log, 0
        self.delays: list[float] = []
        self.ended = False

    def look(self) -> None:
        with open(self.log, "rb") as file:
            file.seek(self.offset)
            lines = [line for line in file if line.endswith(b"\n")]
        self.offset += sum(map(len, lines))
        for line in map(json.loads, lines):
            self.ended |= line.get("kind") == "leak"
            if line.get("kind") == "use-after-unpin":
                self.delays.append(time.time() - datetime.fromisoformat(line["time"]).timestamp())

    def until(self, condition, what: str):
        return harness.wait_until(lambda: self.look() or condition(), what, SECONDS * 10 + 120)


def measure(folder: Path) -> dict:
    server = nats.Server(folder)
    collector = nats.collector(folder / "collector", server)
    watcher = Watcher(collector.log)
    nodes = harness.Process(harness.built("cluster/nodes"), server.url, folder, NODES, SECONDS)
    nodes.expect("^started", timeout=300)
    start = time.monotonic()
    parts = collector.process, server.process, nodes
    before = [cpu_seconds(part) for part in parts]
    counts = watcher.until(lambda: re.search(r"(\d+) facts, (\d+)", nodes.stdout), "the load")
    elapsed = time.monotonic() - start
    facts, faults = map(int, counts.groups())
    used = [cpu_seconds(part) - earlier for part, earlier in zip(parts, before)]
    watcher.until(lambda: watcher.ended and len(watcher.delays) >= faults, "the findings")
    nodes.stop(signal.SIGKILL)
    delays = sorted(delay * 1000 for delay in watcher.delays)
    result = {
        "nodes": NODES,
        "events_per_second": round(facts / elapsed),
        "faults": faults,
        "findings": len(delays),
        "delay_ms": {"median": round(statistics.median(delays)), "most": round(delays[-1])},
        "collector": {"cores": round(used[0] / elapsed, 3), "mb": peak_mb(collector.process)},
        "server": {"cores": round(used[1] / elapsed, 3), "mb": peak_mb(server.process)},
        "simulation_cores": round(used[2] / elapsed, 3),
    }

    # With no ledger, a second collector reports everything again, as fast as it can.
    start = time.monotonic()
    watcher = Watcher(nats.collector(folder / "second", server).log)
    watcher.until(lambda: watcher.ended, "the second collector")
    stored = sum(file.stat().st_size for file in (folder / "jetstream").rglob("*.blk"))
    return result | {
        "catch_up_events_per_second": round(facts / (time.monotonic() - start)),
        "stream_bytes_per_event": round(stored / facts),
    }


def main() -> None:
    # Each real node has a disk of its own for its spool.
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        try:
            print(json.dumps(measure(Path(folder))))
        finally:
            process.end_processes()


if __name__ == "__main__":
    main()
