"""Skips, with the reason, for what a machine may lack."""

import os
import shutil

import pytest


def need_root() -> None:
    if os.geteuid() != 0:
        pytest.skip("needs root, to load BPF programs: run `sudo make test`")


def need_program(name: str) -> str:
    """The program's path."""
    path = shutil.which(name) or shutil.which(name, path="/usr/sbin:/sbin")
    if not path:
        pytest.skip(f"{name} is not installed: run `sudo make setup`")
    return path
