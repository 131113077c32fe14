"""Configuration files as people save them, and as they get them wrong."""

import gzip

import harness
import pytest

GOOD = "# a node\n[daemon]\nwatch = cgroups # jobs ; only\n  cgroup = /sys/fs/cgroup/a\n\n[Log]\nKeep=2"


def check(tmp_path, contents: bytes) -> harness.Process:
    (tmp_path / "conf").write_bytes(contents)
    return harness.run(harness.built("gpuhandled"), "--check", "--config", "conf", cwd=tmp_path)


@pytest.mark.parametrize(
    "save",
    [
        str.encode,
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: gzip.compress(text.encode()),
    ],
    ids=["plain", "windows", "utf-16", "gzip"],
)
def test_saved_variants(tmp_path, save):
    assert check(tmp_path, save(GOOD)).returncode == 0
    assert "conf:7: keep must be" in check(tmp_path, save(GOOD + "00")).stderr


@pytest.mark.parametrize(
    "text, complaint",
    [
        ("watch = all", "conf:1: watch belongs under [daemon]"),
        ("[daemon]\nwach = all", 'conf:2: [daemon] has no key "wach"'),
        ("[daemon]\nwatch all", 'conf:2: expected "[SECTION]"'),
        ("[daemon]\nwatch = all\nwatch = requests", "conf:3: watch is set twice"),
        ("[daemon]\nwatch = cgroups", "needs at least one"),
        ("[daemon]\nwatch = all\ncgroup = /a", "need watch = cgroups"),
        ("[daemon]\nmax_clients = -1", "from 1 to 4096"),
        ('[log]\nfile = "/a"', "without quotes"),
        ("[log]\nfile =", "has no value"),
        ("[log]\nfile = /" + "a" * 300, "conf:2: the line is longer than 198"),
        ("[daemon]\n" + "cgroup = /a\n" * 257, "more than 256 cgroups"),
        ("[cluster]\nmode = collector", 'needs "servers"'),
        ("[trace]\nleaks = maybe", "must be no or yes"),
    ],
    ids=range(13),
)
def test_mistakes(tmp_path, text, complaint):
    done = check(tmp_path, text.encode())
    assert done.returncode == 125 and complaint in done.stderr, done
