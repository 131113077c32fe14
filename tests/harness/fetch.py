"""Real parts that Debian lacks. They are fetched once, into the user's cache folder."""

import fcntl
import os
import shutil
import subprocess
from pathlib import Path
from typing import Callable, NamedTuple

import pytest

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gpuhandle-trace"
CUDA_COMPAT = {575: "12.9.1", 595: "13.2.0"}


def cached(name: str, fill: Callable[[Path], None]) -> Path:
    """The folder CACHE/name. `fill` makes it, unless it already did so to the end."""
    folder = CACHE / name
    if (folder / ".complete").exists():  # The guest cannot write the lock.
        return folder
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / ".complete").exists():
            shutil.rmtree(folder, ignore_errors=True)
            fill(folder)
            (folder / ".complete").touch()
    return folder


def conda_environment(name: str, *packages: str) -> Path:
    """The prefix of an environment with these conda-forge packages, or a skip."""
    wanted = " ".join(packages)

    def create(prefix: Path) -> None:
        if not shutil.which("micromamba"):
            pytest.skip(f"micromamba is not installed, so {wanted} cannot be fetched")
        command = ["micromamba", "create", "-y", "-q", "-p", prefix, "-c", "conda-forge", *packages]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        if done.returncode:
            pytest.skip(f"micromamba could not fetch {wanted}: {done.stderr.strip()[-300:]}")

    return cached(name, create)


def real_libcuda(driver: int) -> Path:
    """NVIDIA's libcuda.so.1 of driver 575 or 595: the system's, if it is that one."""
    for installed in Path("/usr/lib").glob(f"*-linux-gnu/libcuda.so.{driver}.*"):
        return installed.with_name("libcuda.so.1")
    prefix = conda_environment(f"libcuda-{driver}", f"cuda-compat={CUDA_COMPAT[driver]}")
    return prefix / "cuda-compat/libcuda.so.1"


class CudaToolkit(NamedTuple):
    include: Path  # has cuda.h and cuda_runtime_api.h
    static_cudart: Path


def _toolkit_in(prefix: Path) -> CudaToolkit | None:
    for root in (prefix, *prefix.glob("targets/*")):
        for archive in root.glob("lib*/libcudart_static.a"):
            if (root / "include/cuda.h").exists():
                return CudaToolkit(root / "include", archive)
    return None


def cuda_toolkit() -> CudaToolkit:
    """The one in $CUDA_HOME or /usr/local/cuda, or else the few packages that the tests need."""
    packages = ("cuda-cudart-dev=13.0", "cuda-cudart-static=13.0", "cuda-crt-dev_linux-64=13.0")
    return _toolkit_in(Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))) or _toolkit_in(
        conda_environment("cuda-toolkit", *packages)
    )
