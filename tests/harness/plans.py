"""What tests/place/plans.c says about a library."""

import json
from pathlib import Path

import pytest

from .fetch import conda_environment
from .paths import built
from .process import run


class Survey:
    """With `calls`, each plan is checked against that many emulated calls."""

    def __init__(self, library: Path | str, calls: int = 0, glob: str = "*") -> None:
        done = run(built("place/plans"), library, str(calls), glob)
        assert done.returncode == 0, done.stderr
        lines = [json.loads(line) for line in done.stdout.splitlines()]
        self.file = lines[0]
        self.plans = [line for line in lines if line["type"] == "plan"]
        self.tables = {line["address"]: line["slots"] for line in lines if line["type"] == "table"}
        self.gates = [line["address"] for line in lines if line["type"] == "gate"]

    def __getitem__(self, name: str) -> dict:
        (plan,) = [plan for plan in self.plans if plan["name"] == name]
        return plan

    def errors(self) -> list[dict]:
        return [plan for plan in self.plans if plan["error"]]


def arm_library(name: str) -> Path:
    """A file of Debian's C library for aarch64, or a skip."""
    path = Path("/usr/aarch64-linux-gnu/lib") / name
    if not path.exists():
        pytest.skip("libc6-arm64-cross is not installed: run `sudo make setup`")
    return path


def glibc_sysroot(version: str) -> Path:
    """A root folder with that release of glibc, from a distribution of the Red Hat family."""
    prefix = conda_environment(f"glibc-{version}", f"sysroot_linux-64={version}")
    return prefix / "x86_64-conda-linux-gnu/sysroot"
