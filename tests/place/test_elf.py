"""The ELF reader, against what binutils says of the same files."""

import re
import subprocess

import harness
import pytest
from harness.plans import Survey, arm_library, glibc_sysroot

HOST_LOADER = "/lib64/ld-linux-x86-64.so.2"


def binutils(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def symbols(library):
    rows = [line.split() for line in binutils("readelf", "-W", "--dyn-syms", library).splitlines()]
    return {row[7]: int(row[1], 16) for row in rows if len(row) == 8 and row[6].isdigit()}


@pytest.mark.parametrize("build", ["gcc-O2", "gcc-O1-sysv", "clang-O2-relr", "aarch64-Os-relr"])
def test_names_exports_and_tables(build):
    library = harness.built(f"place/{build}.so")
    survey, known = Survey(library), symbols(library)
    assert survey.file["soname"] == "libsample.so.1"
    assert f"Build ID: {survey.file['build_id']}\n" in binutils("readelf", "-n", library)
    exports = {p["name"]: p["address"] for p in survey.plans if not p["name"].startswith("table")}
    assert exports == {name: at for name, at in known.items() if not name.startswith("sample_")}

    assert set(survey.tables) == {known["sample_table"], known["sample_local_table"]}
    assert survey.tables[known["sample_table"]] == [0, known["whole_small_leaf"], 0]
    local, imported, same_local = survey.tables[known["sample_local_table"]]
    assert local == same_local != 0 == imported


def test_section_headers_are_not_needed(tmp_path):
    library = harness.built("place/gcc-O2.so")
    data = bytearray(library.read_bytes())
    data[0x28:0x30] = bytes(8)
    data[0x3C:0x40] = bytes(4)
    (tmp_path / "bare.so").write_bytes(data)
    assert Survey(tmp_path / "bare.so").plans == Survey(library).plans != []


def test_a_file_cut_short_gives_no_probe_past_its_end(tmp_path):
    data, cut = harness.built("place/gcc-O2.so").read_bytes(), tmp_path / "cut.so"
    for size in (0, 63):
        cut.write_bytes(data[:size])
        assert "is not a library" in harness.run(harness.built("place/plans"), cut, "0").stderr
    for size in range(1024, len(data), 1024):
        cut.write_bytes(data[:size])
        assert all(at < size for plan in Survey(cut).plans for at in plan["entries"] + plan["exits"])


def loader_of(version):
    if version == "host":
        return HOST_LOADER
    return glibc_sysroot(version) / "lib64/ld-linux-x86-64.so.2"


@pytest.mark.parametrize("version", ["host", "2.28", "2.39"])
def test_gates_are_every_call_of_the_debugger_hook(version):
    loader = loader_of(version)
    listing = binutils("objdump", "-d", "--no-show-raw-insn", loader)
    sites = re.findall(r"^ *(\w+):\s+(?:call|j\w+) +\w+ <_dl_debug_state(?:@@\w+)?>", listing, re.M)
    assert Survey(loader, glob="").gates == [int(site, 16) for site in sites] != []


def test_gates_of_the_aarch64_loader():
    loader = arm_library("ld-linux-aarch64.so.1")
    hook, code = Survey(loader, glob="_dl_debug_state"), loader.read_bytes()
    assert len(hook.gates) >= 2
    for gate in hook.gates:
        word = int.from_bytes(code[gate : gate + 4], "little")
        assert (gate + 4 * word) % (1 << 28) == hook["_dl_debug_state"]["address"]
