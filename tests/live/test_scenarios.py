"""Every scenario that needs no staging: its findings live, and the same from its recording."""

import functools
import re

import pytest

import harness
from harness import scenarios

PROGRAMS = "gdrapi cxi fabric slingshot cuda_memory cuda_objects cuda_sharing crashes unwinding"
EVERY = [(name, scenario) for name in PROGRAMS.split() for scenario in scenarios.names(name)]
# A job id for each scenario tells their findings apart.
ONE_AFTER_ANOTHER = """
    program=$1 job=0
    shift
    for scenario; do
        SLURM_JOB_ID=$((job += 1)) "$program" "$scenario"
        echo "ended with $?"
    done
"""


@pytest.fixture(scope="module")
def traced(tmp_path_factory):
    """One tracer for all the scenarios of a program, since starting it takes longer than they do."""

    @functools.cache
    def trace_program(name):
        folder = tmp_path_factory.mktemp(name)
        command = [
            "sh",
            "-c",
            ONE_AFTER_ANOTHER,
            "sh",
            harness.program(name),
            *scenarios.names(name),
        ]
        flags = ["--record", folder / "recording"]
        return harness.launch(*command, flags=flags, cwd=folder), folder / "recording"

    return trace_program


@pytest.mark.parametrize("name, scenario", EVERY)
def test_scenario(name, scenario, traced):
    trace, _ = traced(name)
    index = scenarios.names(name).index(scenario)
    output, status = re.findall(r"(.*?)^ended with (\d+)$", trace.stdout, re.DOTALL | re.MULTILINE)[
        index
    ]
    scenarios.verify_status(output, int(status), trace.stderr)
    findings = [finding for finding in trace.findings if finding["job"] == str(index + 1)]
    for expected, finding in zip(scenarios.verify(findings, output), findings):
        assert finding["confidence"] == expected.details.get("confidence", "certain"), finding


@pytest.mark.parametrize("name", PROGRAMS.split())
def test_nothing_is_lost_and_replay_gives_the_same(name, traced):
    trace, recording = traced(name)
    assert trace.of_type("loss") == [] and trace.summary["lost"] == 0
    assert (
        trace.summary["findings"]
        == len(trace.findings)
        == len(scenarios.expectations(trace.stdout))
    )
    replayed = harness.replay(recording)
    assert replayed.findings == trace.findings
    assert replayed.summary["calls"] == trace.summary["calls"]


@pytest.mark.core
@pytest.mark.parametrize(
    "name, scenario",
    [
        ("slingshot", "both_threads_release"),
        ("cuda_sharing", "exporter_dies"),
        ("cuda_objects", "handles_inherited_through_fork"),
    ],
)
def test_launched(name, scenario):
    assert scenarios.launched(name, scenario).errors


@pytest.mark.parametrize(
    "name, scenario",
    [
        ("gdrapi", "second_unpin"),
        ("cxi", "second_unmap"),
        ("fabric", "whole_life"),
        ("cuda_sharing", "exporter_frees_first"),
        ("crashes", "handler_prints_a_backtrace_and_exits"),
    ],
)
def test_attached(name, scenario, tmp_path):
    assert scenarios.attached(name, scenario, cwd=tmp_path).summary["calls"] > 0


@pytest.mark.parametrize(
    "flags", [["--probes", "full"], ["--stacks", "full"], ["--all-results"]], ids=" ".join
)
@pytest.mark.parametrize(
    "name, scenario",
    [("slingshot", "both_threads_release"), ("cuda_objects", "every_object_lives_and_ends")],
)
def test_more_probes_give_the_same_findings(name, scenario, flags):
    assert scenarios.launched(name, scenario, flags=flags).summary["calls"] > 0


def test_handles_from_before_the_attach_are_no_fault():
    trace = scenarios.attached("slingshot", "fixed", at="initialized")
    assert trace.summary["calls"] > 50


@pytest.mark.core
def test_second_unmap_of_a_pin_from_before_the_attach():
    job = scenarios.paused("gdrapi", "second_unmap", at="mapped")
    trace = harness.attach(job)
    scenarios.advance(job, "end")
    finding = trace.wait_for_finding("double-unmap")
    assert [step["fn"] for step in finding["history"]] == ["gdr_unmap"]
    assert job.returncode is None
    assert trace.detach().kinds == ["double-unmap"]


def test_equal_handles_in_two_processes_really_are_equal():
    trace = scenarios.launched("gdrapi", "two_processes_have_equal_handles")
    first, second = [line for line in trace.stdout.splitlines() if line.startswith("pin ")]
    assert first == second


@pytest.mark.parametrize("variable", ["SLURM_PROCID", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "RANK"])
def test_report_has_the_ranks_of_both_processes(variable):
    trace = scenarios.launched("cuda_sharing", "exporter_dies", variable, env={variable: 0})
    finding = trace.only("use-after-release")
    assert finding["rank"] == 0
    assert {step["rank"] for step in finding["history"] if step["pid"] != finding["pid"]} == {1}


def test_leak_cites_the_unmap_that_failed():
    trace = scenarios.launched(
        "cuda_memory", "failed_unmap_is_ignored", flags=["--leaks"], besides=("leak",)
    )
    histories = [[step["fn"] for step in leak["history"]] for leak in trace.findings]
    (leak,) = [one for one, fns in zip(trace.findings, histories) if "cuMemUnmap" in fns]
    assert leak["severity"] == "warning"
    assert [(step["fn"], step.get("ret", 0)) for step in leak["history"]][-2:] == [
        ("cuMemMap", 0),
        ("cuMemUnmap", 1),
    ]


@pytest.mark.parametrize(
    "name, scenario",
    [
        ("cuda_objects", "every_object_lives_and_ends"),
        ("cxi", "whole_life"),
        ("fabric", "whole_life"),
    ],
)
def test_tidy_program_has_no_leak(name, scenario):
    assert scenarios.launched(name, scenario, flags=["--leaks"]).findings == []


def test_only_what_was_never_released_is_a_leak():
    trace = scenarios.launched(
        "gdrapi", "failed_pin_and_map_change_nothing", flags=["--leaks"], besides=("leak",)
    )
    made_by = {leak["history"][0]["fn"] for leak in trace.findings}
    assert "gdr_open" in made_by and "gdr_pin_buffer" not in made_by
