#!/usr/bin/python3
"""The page for a recording of a million calls: its size, and how long Chromium takes to open it."""

import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import harness  # noqa: E402
from harness import stories  # noqa: E402
from harness.browser import Browser  # noqa: E402

RUNS = 5
# The page is drawn before the load event, so this is the first frame in which it can be read.
PAINTED = """const done = arguments[0];
    requestAnimationFrame(() => setTimeout(() => done(performance.now() / 1000)));"""


def seconds_to_open(page: Path) -> float:
    """From the start of navigation, in a new browser with nothing cached."""
    browser = Browser()
    try:
        browser.open(page)
        seconds = browser.driver.execute_async_script(PAINTED)
        assert browser.fault_stack and browser.lanes
        return seconds
    finally:
        browser.driver.quit()


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        recording = stories.write_million_calls(Path(folder, "million.jsonl"))
        page = Path(folder, "report.html")
        start = time.monotonic()
        report = harness.tool("report", recording, "-o", page)
        writing = time.monotonic() - start
        assert report.returncode == 0, report
        small = Path(folder, "small.html")
        harness.tool("report", stories.gdrcopy().save(Path(folder, "small.jsonl")), "-o", small)
        opening, floor = zip(*((seconds_to_open(page), seconds_to_open(small)) for _ in range(RUNS)))
        result = {
            "measure": "report_page_for_a_million_calls",
            "target": {"megabytes": 5, "open_seconds": 2},
            "runs": RUNS,
            "megabytes": round(page.stat().st_size / 1e6, 2),
            "write_seconds": round(writing, 2),
            "open_seconds": {"median": round(statistics.median(opening), 2), "max": round(max(opening), 2)},
            "against_a_page_of_50_calls": round(statistics.median(opening) / statistics.median(floor), 2),
            "load_average": round(os.getloadavg()[0], 1),
        }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
