"""Libraries are found in the target itself, and probed before their first call."""

import re
import shutil

import pytest

import harness
from harness import scenarios
from harness.isolation import with_mounts

GDRAPI = harness.STANDIN / "libgdrapi.so.2"
RUNS = 100


@pytest.fixture
def copy(tmp_path):
    folder = tmp_path / "some folder"
    folder.mkdir()
    return shutil.copy(GDRAPI, folder)


@pytest.mark.core
def test_loaded_later_from_any_folder(copy):
    trace = scenarios.launched("loading", "fault", copy)
    assert [(line["library"], line["path"]) for line in trace.libraries] == [("gdrapi", copy)]


def test_loaded_after_the_attach(copy):
    assert scenarios.attached("loading", "fault", copy).kinds == ["double-unmap"]


def test_loaded_under_another_file_name(tmp_path):
    bundled = shutil.copy(GDRAPI, tmp_path / "libgdrapi-1a2b3c4d.so.2.6")
    assert scenarios.launched("loading", "fault", bundled).kinds == ["double-unmap"]


@pytest.mark.parametrize("replaced", [False, True])
def test_deleted_on_disk(replaced, tmp_path):
    library = tmp_path / GDRAPI.name
    shutil.copy(GDRAPI, library)
    job = scenarios.paused("loading", "fault", library, at="loaded")
    library.unlink()
    if replaced:
        shutil.copy(harness.STANDIN / "libcxi.so.1", library)
    assert scenarios.finish(job, harness.attach(job)).kinds == ["double-unmap"]


def test_source_lines_of_a_program_that_is_deleted_and_dead(tmp_path):
    program = tmp_path / "loading"
    shutil.copy(harness.program("loading"), program)
    job = harness.Process(program, "fault", GDRAPI)
    job.expect("^at start$")
    program.unlink()
    assert scenarios.finish(job, harness.attach(job)).kinds == ["double-unmap"]


@pytest.mark.parametrize("pause", ["start", "loaded"])
def test_in_another_mount_namespace(pause, tmp_path):
    hidden = with_mounts(f"mount -t tmpfs tmpfs {tmp_path}; cp {GDRAPI} {tmp_path}")
    job = harness.Process(*hidden, harness.program("loading"), "fault", tmp_path / GDRAPI.name)
    job.expect("^at start$")
    if pause != "start":
        scenarios.advance(job, pause)
    assert not (tmp_path / GDRAPI.name).exists()
    assert scenarios.finish(job, harness.attach(job)).kinds == ["double-unmap"]


def test_in_another_pid_namespace():
    command = ["unshare", "--pid", "--fork", "--mount-proc", harness.program("loading")]
    finding = harness.launch(*command, "fault", GDRAPI).only("double-unmap")
    assert finding["pid"] > 1 and finding["stack"][0]["function"] == "unmap_twice"


def test_tracer_in_a_pid_namespace():
    harness.need_root()
    command = ["unshare", "--pid", "--fork", "--mount-proc", harness.TRACER, "--json", "--"]
    done = harness.run(*command, harness.program("loading"), "fault", GDRAPI)
    lines = "".join(line for line in done.stderr.splitlines(True) if line.startswith("{"))
    assert done.returncode == 0 and scenarios.verify(harness.Report(lines).findings, done.stdout)


def test_two_copies_at_once(copy):
    trace = scenarios.launched("loading", "two_copies", GDRAPI, copy, besides=("library-mismatch",))
    mismatch = trace.only("library-mismatch")
    assert mismatch["severity"] == "warning"
    assert str(GDRAPI.resolve()) in str(mismatch) and copy in str(mismatch)


def test_dlclose_and_reload(copy):
    trace = scenarios.launched("loading", "reload", GDRAPI, copy, flags=["--calls"])
    assert [call["fn"] for call in trace.calls].count("gdr_open") == 11


def test_call_from_a_constructor_inside_dlopen():
    plugin = harness.built("live/plugin.so")
    trace = scenarios.launched("loading", "only_load", plugin, flags=["--calls"])
    assert [call["fn"] for call in trace.calls] == ["gdr_open"]


@pytest.mark.parametrize("way", ["load", "inherit", "exec", "spawn"])
def test_first_call_is_seen_every_time(way):
    trace = scenarios.launched("loading", f"children_{way}", GDRAPI, flags=["--calls"])
    assert [call["fn"] for call in trace.calls] == ["gdr_open"] * RUNS
    assert len({call["pid"] for call in trace.calls}) == RUNS
    assert trace.summary["lost"] == 0


def test_library_is_announced_in_text():
    harness.need_root()
    build_id = re.search(r"Build ID: (\w+)", harness.run("readelf", "-n", GDRAPI).stdout)[1]
    done = harness.tool("--", harness.program("loading"), "one_call", GDRAPI)
    assert re.search(f"{re.escape(str(GDRAPI.resolve()))}.*{build_id}", done.stderr), done
