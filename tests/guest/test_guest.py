"""The guest is what the other tests take it for."""

import os
import socket

import pytest

import harness

pytestmark = pytest.mark.guest


def test_runs_the_kernel_that_was_asked_for():
    assert os.uname().release.startswith(os.environ["IN_GUEST"] + ".")


def test_has_only_loopback_and_cannot_write_to_the_host():
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    assert os.statvfs(harness.ROOT).f_flag & os.ST_RDONLY
