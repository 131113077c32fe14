"""Runs the tests that are marked `guest` or `core` inside a guest for each kernel.

On the host, each such test is replaced (`guest`) or joined (`core`) by one stand-in for each
kernel. The first stand-in boots the guests, in which pytest runs the chosen tests and sends back a
line for each.
"""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

import harness
from guest import machine

# A guest that is silent for this long has hung.
SILENCE_SECONDS = 10 * harness.TIMEOUT


class Guests:
    def __init__(self) -> None:
        self.running: dict[str, machine.Guest] | None = None

    def boot(self, items: list["InGuest"]) -> None:
        """All at once, since each keeps only one core busy."""
        config = items[0].config
        bytecode = Path(tempfile.mkdtemp(prefix="guest-bytecode-"))
        config.add_cleanup(lambda: shutil.rmtree(bytecode))
        variables = {
            "TEST_TIMEOUT": os.environ.get("TEST_TIMEOUT", "240"),
            "BUILD": str(harness.BUILD),
            "PYTHONPATH": "tests",
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "PYTHONPYCACHEPREFIX": str(bytecode),
        }
        command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "guest.reporter"]
        # Compiling the tests is ten times slower in the guest.
        every = sorted({item.test for item in items})
        as_guest = variables | {"IN_GUEST": "", "PYTHONDONTWRITEBYTECODE": None}
        harness.run(*command, "--collect-only", *every, env=as_guest, cwd=harness.ROOT)
        running = {}
        for series in sorted({item.series for item in items}):
            tests = [item.test for item in items if item.series == series]
            shares = [harness.BUILD, bytecode]
            running[series] = machine.Guest(series, command + tests, shares, variables)
            config.add_cleanup(running[series].close)
        self.running = running

    def result(self, item: "InGuest") -> dict:
        guest = self.running[item.series]

        def find() -> dict | None:
            alive = guest.running()
            for line in guest.results.read_text().split("\n")[:-1]:
                if (result := json.loads(line))["test"] == item.test:
                    return result
            assert alive, f"the guest ended early:\n{last_words(guest)}"
            return None

        try:
            return harness.wait_until(find, lambda: last_words(guest), SILENCE_SECONDS)
        except AssertionError as error:
            guest.qemu.kill()
            return {"outcome": "failed", "details": str(error)}


def last_words(guest: machine.Guest) -> str:
    logs = guest.output, guest.console
    return "\n".join(log.read_text(errors="replace")[-4000:] for log in logs)


class InGuest(pytest.Item):
    def __init__(self, *, test: pytest.Item, series: str, guests: Guests, **arguments):
        super().__init__(**arguments)
        self.test = test.nodeid
        self.series = series
        self.guests = guests
        self.add_marker("guest")

    def runtest(self) -> None:
        if self.guests.running is None:
            try:
                self.guests.boot([item for item in self.session.items if isinstance(item, InGuest)])
            except machine.Unavailable as reason:
                pytest.skip(str(reason))
        result = self.guests.result(self)
        if result["outcome"] == "skipped":
            pytest.skip(result["details"])
        if result["outcome"] != "passed":
            pytest.fail(result["details"], pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name


def kernels_for(item: pytest.Item) -> tuple[str, ...]:
    marker = item.get_closest_marker("guest") or item.get_closest_marker("core")
    return (marker.args or tuple(machine.KERNELS)) if marker else ()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    if "IN_GUEST" in os.environ:
        return
    guests = Guests()
    stand_ins = [
        InGuest.from_parent(
            item.parent,
            name=f"{item.name}[linux-{series}]",
            test=item,
            series=series,
            guests=guests,
        )
        for item in items
        for series in kernels_for(item)
    ]
    items[:] = [item for item in items if not item.get_closest_marker("guest")] + stand_ins
