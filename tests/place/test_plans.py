"""Probe placement, held against emulated runs of our samples and of real libraries."""

import re

import harness
import pytest
from harness.plans import Survey, arm_library

BUILDS = [
    f"{compiler}-{options}"
    for compiler in ("gcc", "clang")
    for options in "O0 O0-guard O1-sysv O2 O2-frame O2-guard O2-frame-guard-cet O2-noplt Os".split()
] + [f"aarch64-{options}" for options in "O0 O0-guard O2 O2-frame-guard-bti Os-relr".split()]

# What no plan can do: a loop that is left in two places, or only indirect jumps on some path.
OUT_OF_REACH = {"Os": {"whole_walks_list"}, "noplt": {"whole_switch", "whole_through_plt"}}
LIBFABRIC = "/usr/lib/x86_64-linux-gnu/libfabric.so.1"

# Written from the kernel's lists, apart from the product's.
X86_EMULATED = re.compile(rb"\x90|\x41?[\x50-\x57]|[\x67\xf2]?([\x70-\x7f\xe8\xe9\xeb]|\x0f[\x80-\x8f])")
ARM_EMULATED = {
    "b, bl": (0x7C000000, 0x14000000),
    "b.cond": (0xFF000010, 0x54000000),
    "cbz, cbnz, tbz, tbnz": (0x7C000000, 0x34000000),
    "adr, adrp": (0x1F000000, 0x10000000),
    "br, blr": (0xFFDFFC1F, 0xD61F0000),
    "ret": (0xFFFFFC1F, 0xD65F0000),
}


def assert_only_emulated(library, survey):
    with open(library, "rb") as file:
        is_arm = file.read(20)[18] == 183
        for plan in survey.plans:
            for offset in plan["entries"] + plan["exits"]:
                file.seek(offset)
                code = file.read(4)
                word = int.from_bytes(code, "little")
                if is_arm:
                    assert any(word & mask == bits for mask, bits in ARM_EMULATED.values()), plan
                else:
                    assert X86_EMULATED.match(code), plan


def checked(library, calls, glob="*"):
    survey = Survey(library, calls, glob)
    assert survey.errors() == []
    assert_only_emulated(library, survey)
    return survey


def assert_whole(survey, excused=()):
    whole = [plan for plan in survey.plans if plan["name"].startswith("whole_")]
    assert len(whole) >= 7
    for plan in whole:
        if plan["name"] not in excused:
            assert plan["complete"] and not plan["shortfall"], plan
            assert plan["results"] == plan["returns"] > 0, plan


@pytest.mark.parametrize("build", BUILDS)
def test_compiled_samples(build):
    survey = checked(harness.built(f"place/{build}.so"), 40)
    assert_whole(survey, OUT_OF_REACH.get(build.split("-")[-1], ()))
    for name in ("whole_create", "whole_unlocks_last", "whole_packs_arguments"):
        assert survey[name]["known_parameters"] & 0b111 == 0b111, name


@pytest.fixture(scope="module")
def assembled():
    return checked(harness.built("place/assembled-gcc.so"), 40)


def test_assembled_samples(assembled):
    assert_whole(assembled)
    assert assembled["whole_moves_and_spills"]["known_parameters"] == 0b111111
    assert assembled["exchanges"]["known_parameters"] == 0b111000
    assert assembled["dies_before_epilogue"]["exits"] == assembled["dies_before_epilogue"]["entries"]


@pytest.mark.parametrize(
    "name, shortfall, has_entry, is_complete",
    [
        ("conditional_tail_jump", "results are made after", True, True),
        ("table_by_computed_index", "jump table leads straight", True, False),
        ("table_into_instruction", "targets are not known", True, False),
        ("nothing_emulated", "before any emulated instruction", False, False),
    ],
)
def test_shortfalls_are_named(assembled, name, shortfall, has_entry, is_complete):
    plan = assembled[name]
    assert shortfall in plan["shortfall"]
    assert (bool(plan["entries"]), bool(plan["complete"])) == (has_entry, is_complete)
    assert is_complete or plan["exits"] == []


def test_real_libcuda(real_libcuda):
    survey = checked(real_libcuda, 3, "cu[A-Z]*")
    unplanned = {plan["name"] for plan in survey.plans if not plan["complete"]}
    assert len(survey.plans) > 600
    # These only return an error, in two instructions.
    assert unplanned <= {"cuMemGetAttribute", "cuMemGetAttribute_v2"}
    assert sum(plan["results"] for plan in survey.plans) > len(survey.plans)
    for name in ("cuMemAlloc_v2", "cuMemFree_v2", "cuIpcOpenMemHandle_v2", "cuLaunchKernel"):
        assert survey[name]["known_parameters"] == 0b111111
    # One trap serves the entry and the return after a shutdown.
    assert survey["cuMemFree_v2"]["entries"][0] in survey["cuMemFree_v2"]["exits"]


def test_real_libfabric():
    survey = checked(LIBFABRIC, 3, "@(fi_fabric|table@(32|56|80|96).*)")
    closes = [plan for plan in survey.plans if plan["name"] == "table56.0"]
    assert len(closes) > 100
    assert sum(not plan["complete"] for plan in closes) <= len(closes) // 20
    assert all(plan["complete"] for plan in survey.plans if plan["name"] == "fi_fabric")
    assert sum(plan["results"] for plan in survey.plans) > 500


def test_real_aarch64_library():
    survey = checked(arm_library("libc.so.6"), 2, "[a-p]*")
    assert sum(plan["complete"] for plan in survey.plans) > 0.8 * len(survey.plans) > 800
    assert sum(plan["results"] for plan in survey.plans) > 300
    for name in ("malloc", "free", "fopen", "posix_memalign"):
        assert survey[name]["complete"] and survey[name]["known_parameters"] & 1
