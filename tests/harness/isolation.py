"""Namespaces and users for tests that must not touch the machine's own."""

import os
import shutil
import tempfile
from pathlib import Path

from .needs import need_program, need_root
from .process import Process


def with_mounts(script: str) -> list[str]:
    """Words that run a command in a mount namespace of its own, after a shell script."""
    need_root()
    return ["unshare", "--mount", "sh", "-ec", f'{script}\nexec "$@"', "sh"]


class Network:
    """A network namespace with only loopback. `enter` are the words that run a command in it."""

    def __init__(self):
        need_root()
        script = f"{need_program('ip')} link set lo up && echo up && exec cat"
        self._holder = Process("unshare", "--net", "sh", "-c", script)
        self._holder.expect("^up$")
        self.enter = ["nsenter", f"--net=/proc/{self._holder.pid}/ns/net"]

    def listens_on(self, port: int) -> bool:
        sockets = Path(f"/proc/{self._holder.pid}/net/tcp").read_text()
        return f":{port:04X} 00000000:0000 0A " in sockets


class PublicFolder:
    """Any user can read and write it, which may not hold for the checkout or for tmp_path."""

    def __init__(self):
        self._folder = tempfile.TemporaryDirectory(prefix="gpuhandle-test-")
        self.path = Path(self._folder.name)
        os.chmod(self.path, 0o1777)

    def copy(self, file: Path) -> Path:
        return Path(shutil.copy(file, self.path))
