"""Fixtures for every test, the cmocka programs as tests, and the closing count."""

import os
import resource
import signal

import pytest

pytest.register_assert_rewrite("harness")

import harness  # noqa: E402
from harness import cmocka, process  # noqa: E402


def pytest_configure(config):
    # Many of the programs crash on purpose.
    resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))
    # A shell's & and nohup ignore these, and each process that a test starts would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGQUIT, signal.SIG_DFL)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)


def pytest_collect_file(parent, file_path):
    if file_path.parent.name == "unit" and file_path.name.endswith("_test.c"):
        return cmocka.Program.from_parent(parent, path=file_path)
    return None


def pytest_runtest_setup(item):
    """tests/guest/conftest.py moves these into the guest, but only if pytest collects its folder."""
    on_host = isinstance(item, pytest.Function) and "IN_GUEST" not in os.environ
    if on_host and item.get_closest_marker("guest"):
        pytest.skip("runs only in the guest: pick it with -k, or also name tests/guest")


def pytest_unconfigure(config):
    process.end_processes()
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if not reporter or config.option.collectonly or config.option.help:
        return

    def count(*outcomes):
        return sum(len(reporter.stats.get(outcome, [])) for outcome in outcomes)

    passed, failed, skipped = count("passed"), count("failed", "error"), count("skipped", "xfailed")
    reporter.write_line(f"{passed} passed, {failed} failed, {skipped} skipped")


@pytest.fixture(autouse=True)
def _end_processes():
    """Those of a fixture with a wider scope are started before this one, and stay."""
    before = len(process.started)
    yield
    process.end_processes(keep=before)


@pytest.fixture(scope="session")
def libcuda_575():
    return harness.real_libcuda(575)


@pytest.fixture(scope="session")
def libcuda_595():
    return harness.real_libcuda(595)


@pytest.fixture(scope="session", params=[575, 595])
def real_libcuda(request):
    """The path of each driver's libcuda.so.1 in turn."""
    return harness.real_libcuda(request.param)


@pytest.fixture(scope="session")
def cuda_toolkit():
    return harness.cuda_toolkit()
