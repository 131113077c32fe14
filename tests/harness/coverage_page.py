"""docs/coverage.md, from the API table. `make coverage-page` writes it."""

import json
import subprocess

from .paths import ROOT, built

PAGE = ROOT / "docs/coverage.md"
TITLES = {"cuda": "libcuda", "gdrapi": "libgdrapi", "fabric": "libfabric", "cxi": "libcxi"}

# Exports of libcuda that make or end some handle and have no row, as shell patterns.
LEFT_OUT = {
    "A graph node lives and dies with its graph, which is followed": [
        "cuGraphAdd*Node",
        "cuGraphDestroyNode",
        "cuGraphNodeFindInClone",
        "cuGraphConditionalHandleCreate",
    ],
    "Graphs take and drop references to a user object inside the driver, where no probe sees it": [
        "cuUserObject*",
        "cuGraph*UserObject",
    ],
    "A graphics API owns the resource. The arrays and pointers mapped from one are accepted": [
        "cuGraphics*",
        "cuGL*",
        "cuEGL*",
    ],
    "Texture and surface references were removed from the runtime in CUDA 12": [
        "cuTexRef*",
        "cuSurfRef*",
        "cuModuleGetTexRef",
        "cuModuleGetSurfRef",
    ],
    "A registered callback holds no memory or device state": [
        "cuDevice*egisterAsyncNotification",
        "cuLogs*egisterCallback",
        "cuCoredump*egister*Callback",
    ],
    "A resource descriptor has no release": ["cuDevResourceGenerateDesc"],
    "It maps tiles of a sparse array, which have no handle or address": ["cuMemMapArrayAsync"],
    "It gives a dma-buf descriptor, which is closed with `close`": [
        "cuMemGetHandleForAddressRange",
    ],
    "It loads the code of a function that exists already": ["cuFuncLoad"],
    "It returns a handle that exists already": [
        "cuStreamGetCtx",
        "cuStreamGetGreenCtx",
        "cuStreamGetCaptureInfo",
        "cuGraphEvent*NodeGetEvent",
        "cuGraphNodeGetContainingGraph",
    ],
    "It returns tables of functions that have no symbols": ["cuGetExportTable"],
}

HEAD = """\
# Watched functions

This page is generated from the tables in `daemon/api/` by `make coverage-page`. To watch another
function, add a row there: `daemon/api/row.h` has the syntax.

A name stands for all its exported variants (`_v2`, `_ptsz`, `_ptds`). A variant newer than the
table knows is not probed, since its signature may differ. **Checks** names the other arguments that
must be live handles. **Probe** is `entry` where the return is watched only with `--all-results` or
`--calls`, and `none` where the function is understood only in recordings.
"""


def table(*exports: str) -> list[dict]:
    """Every row; or, given all of a libcuda's exports, the row of each that is probed."""
    command = [built("check/table"), *exports]
    text = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return [json.loads(line) for line in text.splitlines()]


def _line(row: dict) -> str:
    types = "any object" if row["name"] == "fi_close" else ", ".join(row["types"])
    checks = ", ".join(f"`{name}`" for name in row["checks"])
    probe = "none" if row["unprobed"] else "entry" if row["entry_only"] else ""
    effect = f"{row['verb']} {types}".strip()
    return f"| `{row['name']}` | {effect} | {checks} | {probe} |"


def render() -> str:
    rows = {row["name"]: row for row in table()}.values()
    lines = [HEAD]
    for library, title in TITLES.items():
        lines += [f"## {title}\n", "| Function | Effect | Checks | Probe |", "|---|---|---|---|"]
        lines += [_line(row) for row in rows if row["library"] == library] + [""]
    lines += ["## Left out of libcuda\n", "These exports make, return or end a handle.\n"]
    lines += ["| Exports | Reason |", "|---|---|"]
    for reason, patterns in LEFT_OUT.items():
        lines.append(f"| {', '.join(f'`{name}`' for name in patterns)} | {reason} |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render())
