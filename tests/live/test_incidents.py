"""Public bug reports, reproduced. Each report must be the one that would have ended the search."""

import re

import pytest

import harness
from harness import functions, scenarios


def step_of(finding, fn):
    return next(step for step in finding["history"] if step["fn"] == fn)


@pytest.mark.parametrize("how", ["launch", pytest.param("attach", marks=pytest.mark.core)])
def test_gdrcopy_released_by_two_threads(how, tmp_path):
    """NVIDIA/gdrcopy 296."""
    flags = ["--record", tmp_path / "recording"]
    if how == "launch":
        trace = scenarios.launched("slingshot", "both_threads_release", flags=flags)
    else:
        trace = scenarios.attached(
            "slingshot", "both_threads_release", at="initialized", flags=flags
        )
    gdrcopy, cxi, crash = trace.findings
    main = gdrcopy["pid"]

    for finding, made, released in [
        (gdrcopy, "gdr_pin_buffer", "gdr_unmap"),
        (cxi, "cxil_map", "cxil_unmap"),
    ]:
        creation, release = step_of(finding, made), step_of(finding, released)
        assert creation["tid"] == main and "first_put" in functions(creation["stack"])
        assert release["tid"] != main and release["thread"] == "proxy"
        assert "proxy_progress" in functions(release["stack"])
        assert "put" in functions(finding["stack"])
        assert "libfabric" in finding["hint"]
    assert functions(gdrcopy["stack"])[:8] == functions(step_of(gdrcopy, "gdr_unmap")["stack"])[:8]

    assert crash["stack"][0]["module"].startswith("libcxi")
    assert {step["fn"] for step in crash["crash"]["in_flight"]} == {"fi_write", "cxil_unmap"}
    assert [step["action"] for step in crash["crash"]["earlier"]] == ["double-unmap"] * 2
    assert ("gdr_unmap", 22) in [(step["fn"], step["ret"]) for step in crash["crash"]["failed"]]
    loaded = {line["library"]: line["path"] for line in trace.libraries}
    assert loaded["gdrapi"] == str(harness.built("standin/libgdrapi.so.2").resolve())
    assert harness.replay(tmp_path / "recording").findings == trace.findings


@pytest.mark.parametrize("scenario", ["main_thread_copies", "main_thread_unpins", "unmap_of_null"])
def test_gdrcopy_variants_by_attach(scenario):
    assert scenarios.attached("slingshot", scenario, at="initialized").findings


def test_gdrcopy_value_that_no_pin_returned_by_attach():
    """History is partial, so only the crash can be blamed with certainty."""
    job = scenarios.paused("slingshot", "unpin_of_a_value_that_no_pin_returned", at="initialized")
    trace = harness.attach(job)
    job.close_stdin()
    in_flight = trace.wait().only("crash")["crash"]["in_flight"]
    assert "gdr_unpin_buffer" in [step["fn"] for step in in_flight]


def test_gdrcopy_in_four_ranks_with_equal_handles():
    ranks = 'for rank in 0 1 2 3; do SLURM_PROCID=$rank setarch -R "$@" & done; wait'
    trace = harness.launch(
        "sh", "-c", ranks, "sh", harness.program("slingshot"), "main_thread_copies"
    )
    assert trace.kinds == ["use-after-unpin"] * 4
    assert {finding["rank"] for finding in trace.findings} == {0, 1, 2, 3}
    for finding in trace.findings:
        assert {step["pid"] for step in finding["history"]} == {finding["pid"]}


def test_pool_memory_exported_through_legacy_ipc():
    """CUDA.jl with CUDA-aware MPI."""
    warning, crash = scenarios.launched("crashes", "pool_memory_is_exported").findings
    assert step_of(warning, "cuMemAllocAsync")["stack"][0]["function"] == "array_allocate"
    for advice in ("pool", "off", "cuMemPoolExportPointer", "ignor"):
        assert advice in warning["hint"]
    assert [step["action"] for step in crash["crash"]["earlier"]] == ["unexportable-memory"]
    assert [(step["fn"], step["ret"]) for step in crash["crash"]["failed"]] == [
        ("cuIpcGetMemHandle", 1)
    ]


def test_pool_destroyed_among_threads():
    """NVIDIA/cuda-python: nobody misused a handle, and the report must say so."""
    (finding,) = scenarios.launched("crashes", "driver_faults_in_pool_destroy").findings
    crash = finding["crash"]
    assert finding["stack"][0]["module"].startswith("libcuda")
    assert [step["fn"] for step in crash["in_flight"]] == ["cuMemPoolDestroy"] * 4
    threads = {step["tid"] for step in crash["in_flight"]}
    assert len(threads) == 4 and finding["tid"] in threads
    for tid in threads:
        recent = [step["fn"] for step in crash["recent"] if step["tid"] == tid]
        assert recent[:2] == ["cuMemPoolCreate", "cuMemPoolExportToShareableHandle"]
    assert re.search("no handle misuse", finding["message"] + finding["hint"], re.IGNORECASE)


@pytest.mark.parametrize(
    "scenario, last",
    [("touches_freed_memory", "cuMemFree"), ("touches_live_memory_from_the_host", "cuMemAlloc")],
)
def test_crash_names_the_handle_of_the_fault_address(scenario, last):
    trace = scenarios.launched("crashes", scenario)
    memory = int(re.search(r"^memory (\w+)", trace.stdout, re.MULTILINE)[1], 16)
    finding = trace.only("crash")
    assert trace.returncode == 128 + 11
    assert finding["crash"]["signal_name"] == "SIGSEGV"
    assert finding["crash"]["address"] == hex(memory + 256)
    assert finding["handle"] == hex(memory)
    assert finding["history"][-1]["fn"] == last
    assert finding["stack"][0]["module"] == "crashes"
    assert not finding["crash"].get("in_flight")


def test_crash_lists_the_calls_that_failed():
    crash = scenarios.launched("crashes", "aborts_after_a_failed_call").only("crash")["crash"]
    assert crash["signal_name"] == "SIGABRT"
    assert [(step["fn"], step["ret"]) for step in crash["failed"]] == [("cuMemAlloc", 2)]
