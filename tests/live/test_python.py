"""Python frames from real interpreters, against the stacks that the interpreter itself reports."""

import json
from pathlib import Path

import harness
import pytest

SCRIPTS = Path(__file__).with_name("python")
INTERPRETER = "_PyEval_EvalFrameDefault"
DEEP = "0xc000"
CONDA_PYTHONS = {
    "3.12": ["python=3.12"],
    "3.13": ["python=3.13"],
    "3.13t": ["python=3.13", "python-freethreading"],
    "3.14": ["python=3.14"],
    "3.14t": ["python=3.14", "python-freethreading"],
    "3.15": ["python=3.15"],
}


def interpreter(version: str) -> Path:
    if version == "system":
        return Path("/usr/bin/python3")
    return harness.conda_environment(f"python-{version}", *CONDA_PYTHONS[version]) / "bin/python3"


def python_frames(stack: list[dict]) -> list[list]:
    return [[f["function"], f["file"], f["line"]] for f in stack if f.get("python")]


def check_placement(stack: list[dict]) -> None:
    """Each run of Python frames sits directly inside a native call of the interpreter."""
    assert not stack[0].get("python")
    for index, frame in enumerate(stack):
        if frame.get("python") and not stack[index + 1].get("python"):
            outer = stack[index + 1]["address"]
            names = [f.get("function", INTERPRETER) for f in stack if f.get("address") == outer]
            assert names[-1].startswith((INTERPRETER, "_TAIL_CALL_")), stack


@pytest.mark.parametrize("version", [pytest.param("system", marks=pytest.mark.core), *CONDA_PYTHONS])
def test_frames_match_the_interpreters_own(version):
    libcuda = harness.built("standin/libcuda.so.1")
    trace = harness.launch(interpreter(version), SCRIPTS / "frames.py", libcuda, flags=["--calls"])
    stacks = {call["args"]["dptr"]: call for call in trace.calls if call["fn"] == "cuMemFree"}
    stacks["0x8"] = trace.only("crash")

    expectations = [json.loads(line) for line in trace.stdout.splitlines()]
    assert len(expectations) == 13, trace
    for expected in expectations:
        found = stacks[expected["handle"]]
        frames = python_frames(found["stack"])
        if expected["handle"] == DEEP:
            assert found["stack_truncated"]
            assert frames == expected["frames"][:79]
        else:
            assert frames == expected["frames"], expected["handle"]
            assert not found.get("stack_truncated"), found
        check_placement(found["stack"])


def test_cuda_bindings_on_the_real_libcuda(libcuda_595):
    prefix = harness.conda_environment("cuda-bindings", "python=3.11", "cuda-bindings=13.2.0")
    script = SCRIPTS / "bindings.py"
    trace = harness.launch(
        prefix / "bin/python3", script, env={"LD_LIBRARY_PATH": libcuda_595.parent}
    )

    assert trace.returncode == 0, trace
    line = next(n for n, text in enumerate(script.open(), 1) if "# the fault" in text)
    finding = trace.only("foreign-handle")
    assert (finding["fn"], finding["handle"]) == ("cuMemFree", "0x7f0000001000")
    assert python_frames(finding["stack"]) == [
        ["release", str(script), line],
        ["<module>", str(script), line + 4],
    ]
