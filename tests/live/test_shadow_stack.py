"""A job that asks glibc for a hardware shadow stack gets no probe."""

import pytest

import harness


@pytest.mark.parametrize("hwcaps, status", [("SHSTK", 125), ("-AVX2,SHSTK", 125), ("-SHSTK", 0)])
def test_launch_is_refused_only_with_a_shadow_stack(hwcaps, status):
    harness.need_root()
    done = harness.tool("--", "echo", "ran", env={"GLIBC_TUNABLES": f"glibc.cpu.hwcaps={hwcaps}"})
    assert done.returncode == status, done
    assert ("shadow stack" in done.stderr) == (done.stdout == "") == bool(status), done
