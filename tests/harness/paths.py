"""Where the checkout and the things built from it are."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("BUILD", "build")
TRACER = BUILD / "gpuhandle-trace"
DAEMON = BUILD / "gpuhandled"
STANDIN = BUILD / "standin"


def built(name: str) -> Path:
    """A file under the build folder, which must be there."""
    path = BUILD / name
    assert path.exists(), f"{path} is not built: run `make test-programs`"
    return path


def program(name: str) -> Path:
    """The program built from tests/live/programs/NAME.c."""
    return built(f"live/{name}")
