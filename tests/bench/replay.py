#!/usr/bin/python3
"""Lines a second of `replay`, on a recording in the form that --record writes."""

import gzip
import json
import resource
import shutil
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Iterator

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import harness  # noqa: E402
from harness import records  # noqa: E402

RUNS = 5
ROUNDS = 200_000
LIVE_ALLOCATIONS = 1000
HEAD = '{"v":1,"type":"call","time":"2026-01-05T10:00:00.%09dZ","host":"node0001","pid":100,"tid":100,'


def address(number: int) -> int:
    return 0x7F3A00000000 + number % (2 * LIVE_ALLOCATIONS) * 0x10000


def calls() -> Iterator[str]:
    """Each round allocates, copies three times, and frees an earlier allocation."""
    for i in range(ROUNDS):
        new = f'"{address(i):#x}"'
        yield f'"fn":"cuMemAlloc","args":{{"dptr":{new},"bytesize":65536}},"ret":0,"stack":1,"duration_ns":350}}'
        yield from [f'"fn":"cuMemcpyHtoD","args":{{"dstDevice":{new},"ByteCount":4096}},"stack":2}}'] * 3
        if i >= LIVE_ALLOCATIONS:
            old = f'"{address(i - LIVE_ALLOCATIONS):#x}"'
            yield f'"fn":"cuMemFree","args":{{"dptr":{old}}},"ret":0,"stack":3,"duration_ns":350}}'


def write_recording(path: Path) -> None:
    stacks = [{"v": 1, "type": "stack", "id": i, "frames": records.stack("step", line=i)} for i in (1, 2, 3)]
    with open(path, "w") as file:
        file.write(records.text_of([records.process(host="node0001"), *stacks]))
        file.writelines(HEAD % (number * 500) + call + "\n" for number, call in enumerate(calls()))


def processor_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def lines_per_second(path: Path) -> float:
    """Of processor time, which other work on the machine changes least."""
    before = processor_seconds()
    with harness.tool("replay", "--json", path) as replay:
        summary = harness.Report(replay.stdout).summary
    assert (summary["findings"], summary["skipped"], summary["bad_lines"]) == (0, 0, 0), replay
    return summary["calls"] / (processor_seconds() - before)


def main() -> None:
    result = {"measure": "replay_lines_per_second", "target": 500_000, "runs": RUNS}
    with tempfile.TemporaryDirectory() as folder:
        plain, packed = Path(folder, "run.jsonl"), Path(folder, "run.jsonl.gz")
        write_recording(plain)
        with open(plain, "rb") as source, gzip.open(packed, "wb", compresslevel=1) as target:
            shutil.copyfileobj(source, target)
        for name, path in {"plain": plain, "gzip": packed}.items():
            rates = sorted(round(lines_per_second(path)) for _ in range(RUNS))
            result[name] = {"median": statistics.median(rates), "min": rates[0], "max": rates[-1]}
    print(json.dumps(result))


if __name__ == "__main__":
    main()
