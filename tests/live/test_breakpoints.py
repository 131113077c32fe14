"""Each breakpoint that a call passes costs a trap, so none may be where it need not be."""

from pathlib import Path

import harness


def breakpoints(pid, library, size):
    """The file offsets at which the process's code differs from the file's."""
    lines = (line.split() for line in Path(f"/proc/{pid}/maps").read_text().splitlines())
    mapping = next(line for line in lines if line[1] == "r-xp" and "libcuda" in line[-1])
    start, offset = int(mapping[0].split("-")[0], 16), int(mapping[2], 16)
    with open(f"/proc/{pid}/mem", "rb") as memory, open(library, "rb") as file:
        memory.seek(start)
        file.seek(offset)
        pairs = zip(memory.read(size - offset), file.read(size - offset))
        return [offset + at for at, (now, before) in enumerate(pairs) if now != before]


def test_failing_call_passes_only_two_probes_and_none_in_the_drivers_logger(libcuda_595):
    symbols = harness.run("nm", "-DS", "--defined-only", libcuda_595).stdout.splitlines()
    exports = {
        words[3]: range(int(words[0], 16), int(words[0], 16) + int(words[1], 16))
        for words in map(str.split, symbols)
        if len(words) == 4 and words[2] == "T"
    }
    job = harness.Process("cat", env={"LD_PRELOAD": libcuda_595})
    job.send("loaded")
    job.expect("loaded")
    harness.attach(job)
    found = breakpoints(job.pid, libcuda_595, max(code.stop for code in exports.values()))
    assert len([at for at in found if at in exports["cuMemFree_v2"]]) == 2
    assert [hex(at) for at in found if not any(at in code for code in exports.values())] == []
