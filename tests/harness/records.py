"""Hand-made recordings: records as dicts, and files of them."""

import json
from pathlib import Path
from typing import Iterable

PIN = 0x7E1AD90


def record(kind: str, pid: int = 100, **fields) -> dict:
    return {"v": 1, "type": kind, "host": "n1", "pid": pid} | fields


def process(pid: int = 100, **fields) -> dict:
    return record("process", pid, **{"history": "complete", "comm": "solver"} | fields)


def call(fn: str, args: dict, pid: int = 100, **fields) -> dict:
    return record("call", pid, **{"tid": pid, "fn": fn, "args": args, "ret": 0} | fields)


def stack(*names: str, line: int = 88) -> list[dict]:
    return [
        {"module": "solver", "function": name, "file": "src/solver.c", "line": line + depth}
        for depth, name in enumerate(names)
    ]


def mapping_of(handle: int) -> dict:
    return {"g": "0x10", "handle": hex(handle), "va": hex(handle << 16), "size": 65536}


def start(pid: int = 100, **fields) -> list[dict]:
    """A process with a gdrcopy connection."""
    host = fields.get("host", "n1")
    return [process(pid, **fields), call("gdr_open", {}, pid, ret="0x10", host=host)]


def pin_and_map(handle: int = PIN, **fields) -> list[dict]:
    pin = {"g": "0x10", "addr": hex(handle << 20), "size": 65536, "handle": hex(handle)}
    return [call("gdr_pin_buffer", pin, **fields), call("gdr_map", mapping_of(handle), **fields)]


def unmap(handle: int = PIN, **fields) -> dict:
    return call("gdr_unmap", mapping_of(handle), **fields)


def double_unmap(handle: int = PIN, line: int = 88, **fields) -> list[dict]:
    return [
        *pin_and_map(handle, **fields),
        unmap(handle, tid=143, stack=stack("proxy_loop", line=41), **fields),
        unmap(handle, ret=22, stack=stack("teardown", "main", line=line), **fields),
    ]


def at(microseconds: int) -> str:
    return f"2026-01-05T10:00:00.{microseconds:06}000Z"


def text_of(records: Iterable[dict | str]) -> str:
    """A string stands for a line as it is."""
    return "".join((line if isinstance(line, str) else json.dumps(line)) + "\n" for line in records)


def save(path: Path, records: Iterable[dict | str]) -> Path:
    path.write_text(text_of(records))
    return path
