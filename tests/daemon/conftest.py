"""Two users without root, and a daemon that has only the capabilities of its systemd unit."""

import tempfile
from pathlib import Path

import harness
import pytest
from harness import daemon as parts


@pytest.fixture(scope="session")
def public():
    harness.need_root()
    with parts.public_copy("gpuhandle-trace", "live/served", "standin/libcuda.so.1") as folder:
        yield folder


@pytest.fixture
def served(public):
    return public / "live/served"


@pytest.fixture
def alice(public):
    return parts.User(public, 1)


@pytest.fixture
def bob(public):
    return parts.User(public, 2)


@pytest.fixture
def cgroup():
    with parts.new_cgroup() as path:
        yield path


@pytest.fixture
def start_daemon(public, alice, bob):
    def start(config: str = "watch = requests") -> parts.Daemon:
        folder = Path(tempfile.mkdtemp(prefix="daemon-", dir=public))
        folder.chmod(0o755)
        prefix = parts.with_capabilities(parts.unit_capabilities())
        started.append(parts.Daemon(folder, config, prefix))
        alice.env = bob.env = started[-1].env
        return started[-1]

    started: list[parts.Daemon] = []
    yield start
    for daemon in started:
        if daemon.process.returncode is None:
            assert daemon.process.stop() == 0, daemon.process
        assert daemon.process.wait() in (0, -9), daemon.process


@pytest.fixture
def daemon(start_daemon):
    """It watches only what clients ask for."""
    return start_daemon()


@pytest.fixture
def watching(start_daemon, cgroup):
    """It watches `cgroup`."""
    return start_daemon(f"cgroup = {cgroup}")


@pytest.fixture
def advance():
    def to(job: harness.Process, *places: str) -> harness.Process:
        """Lets the job run through these pauses, and leaves it waiting at the last."""
        for place in places:
            if place != "start":
                job.send()
            job.expect(f"^at {place}$")
        return job

    return to
