"""Runs the measures that are named, or all. docs/performance.md describes them."""

import json
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))

import probes  # noqa: E402
from rig import BENCH, show  # noqa: E402

# Each of these prints one JSON object.
PROGRAMS = {
    "latency": [sys.executable, HERE / "latency.py"],
    "checker": [BENCH / "checker_bench"],
    "replay": [sys.executable, HERE / "replay.py"],
    "page": [sys.executable, HERE / "report_page.py"],
    "cluster": [sys.executable, HERE / "cluster.py"],
}


def show_fields(prefix: str, fields: dict) -> None:
    for name, value in fields.items():
        if isinstance(value, dict) and any(isinstance(inner, dict) for inner in value.values()):
            show_fields(f"{prefix}{name}.", value)
        else:
            show(prefix + name, json.dumps(value))


def program(name: str) -> Callable[[], None]:
    return lambda: show_fields(f"{name}.", json.loads(subprocess.check_output(PROGRAMS[name])))


def main() -> None:
    measures = {measure.__name__: measure for measure in probes.MEASURES} | {
        name: program(name) for name in PROGRAMS
    }
    if unknown := set(sys.argv[1:]) - set(measures):
        sys.exit(
            f"no measure is called {', '.join(sorted(unknown))}; choose from {' '.join(measures)}"
        )
    show("measure", "median (least to most)", "target")
    for name in sys.argv[1:] or measures:
        measures[name]()


if __name__ == "__main__":
    main()
