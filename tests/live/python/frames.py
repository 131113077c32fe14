"""Frees pointers that it never allocated, and prints the Python stack that each report must have."""

import asyncio
import ctypes
import json
import os
import sys
import threading
from typing import Callable, Iterator

cuda = ctypes.CDLL(sys.argv[1])
cuda.cuMemFree_v2.argtypes = [ctypes.c_uint64]
cuda.cuInit(0)


def expect(handle: int) -> int:
    frames, frame = [], sys._getframe(1)
    while frame:
        frames.append([frame.f_code.co_qualname, frame.f_code.co_filename, frame.f_lineno])
        frame = frame.f_back
    os.write(1, json.dumps({"handle": hex(handle), "frames": frames}).encode() + b"\n")
    return handle


def plain(handle: int) -> None:
    cuda.cuMemFree_v2(expect(handle))


class Pool:
    def __init__(self, handle: int) -> None:
        cuda.cuMemFree_v2(expect(handle))


def construct(handle: int) -> None:
    """Runs a call site until the interpreter has specialised it."""

    class Late:
        def __init__(self, turn: int) -> None:
            if turn == 200:
                Pool(handle)

    for turn in range(201):
        Late(turn)


def through_native_code(handle: int) -> None:
    sorted([handle], key=lambda value: cuda.cuMemFree_v2(expect(value)) or 0)


def generator(handle: int) -> Iterator[int]:
    yield 0
    yield cuda.cuMemFree_v2(expect(handle))


async def coroutine(handle: int) -> None:
    await asyncio.sleep(0)
    cuda.cuMemFree_v2(expect(handle))


def compiled(handle: int, name: str, file: str, blank_lines: int) -> None:
    """Code that is dropped at once, so that the next may get its address."""
    source = f"def {name}():\n" + "\n" * blank_lines + f" cuda.cuMemFree_v2(expect({handle}))\n"
    names = {"cuda": cuda, "expect": expect}
    exec(compile(source, file, "exec"), names)
    names.pop(name)()


def long_function(handle: int) -> None:
    source = "def long(x):\n" + " x = x + 1\n" * 2000 + f" cuda.cuMemFree_v2(expect({handle}))\n"
    names = {"cuda": cuda, "expect": expect}
    exec(compile(source, "long.py", "exec"), names)
    names["long"](0)


def recursive(handle: int, depth: int) -> None:
    if depth:
        recursive(handle, depth - 1)
    else:
        cuda.cuMemFree_v2(expect(handle))


def in_thread(work: Callable[..., object], *arguments: object) -> None:
    """Each thread has its own allowance of whole stacks."""
    thread = threading.Thread(target=work, args=arguments)
    thread.start()
    thread.join()


def in_child(handle: int) -> None:
    if os.fork() == 0:
        cuda.cuMemFree_v2(expect(handle))
        os._exit(0)
    os.wait()


def crash() -> None:
    ctypes.memset(expect(8), 0, 1)


def main() -> None:
    in_child(0x1000)
    idle = threading.Event()
    for _ in range(40):
        threading.Thread(target=idle.wait, daemon=True).start()
    plain(0x2000)
    in_thread(construct, 0x3000)
    in_thread(through_native_code, 0x4000)
    in_thread(list, generator(0x5000))
    in_thread(asyncio.run, coroutine(0x6000))
    in_thread(compiled, 0x7000, "first", "a.py", 1)
    in_thread(compiled, 0x8000, "other", "b.py", 2)
    in_thread(compiled, 0x9000, "größe", "数据/𝄞.py", 300)
    in_thread(compiled, 0xA000, "数", "é.py", 0)
    in_thread(long_function, 0xB000)
    in_thread(recursive, 0xC000, 150)
    crash()


main()
