"""gpuhandle-trace report: its inputs, its failures, and the formats other than the page."""

import collections
import gzip
import json
import re

import jsonschema
import pytest

import harness
from harness import schema, stories
from harness.stories import DEVICE, Story, stack


@pytest.fixture
def recording(tmp_path):
    return stories.gdrcopy().save(tmp_path / "run.jsonl")


def report(*arguments, **options) -> str:
    process = harness.tool("report", *arguments, **options)
    assert process.returncode == 0, process
    return process.stdout


def page_data(*arguments, **options) -> dict:
    return json.loads(re.search(r'type="application/json">(.*?)</script>', report(*arguments, **options))[1])


def test_page_has_the_findings_that_replay_gives(recording):
    shown = [finding for group in page_data(recording)["groups"] for finding in group["findings"]]
    assert sorted(shown, key=lambda finding: finding["time"]) == harness.replay(recording).findings


@pytest.mark.parametrize("flags", [[], ["--calls"]])
def test_json_output_gives_the_same_page(recording, tmp_path, flags):
    output = tmp_path / "output.jsonl.gz"
    output.write_bytes(gzip.compress(harness.replay(recording, flags=flags).text.encode()))
    ours, theirs = page_data(recording), page_data(output)
    for part in "groups", "totals", "libraries":
        assert ours[part] == theirs[part]


def test_checking_options_apply(tmp_path):
    old, new = stories.replay_after_restore(), Story()
    restore = [line["type"] for line in old.lines].index("restore")
    new.lines = [old.lines[restore - 1], *old.lines[restore + 1 :]]
    del old.lines[restore - 1 :]
    recording = new.save(tmp_path / "new.jsonl")
    (tmp_path / "suppressions").write_text("kind=crash\n")

    def kinds(*flags) -> list[tuple[str, str]]:
        firsts = [group["findings"][0] for group in page_data(*flags, recording)["groups"]]
        return [(finding["kind"], finding["severity"]) for finding in firsts]

    crash = ("crash", "error")
    assert kinds() == [crash, ("foreign-handle", "warning")]
    assert kinds("--restored-from", old.save(tmp_path / "old.jsonl")) == [("stale-after-restore", "error"), crash]
    assert kinds("--suppressions", tmp_path / "suppressions", "--error-on", "foreign-handle") == [
        ("foreign-handle", "error")
    ]


def test_bad_lines_are_told_on_the_page(recording):
    data = page_data("-", input="not json\n" + recording.read_text() + '{"v":1,"ty')
    assert data["totals"]["errors"] == 11
    assert len(data["notes"]) == 2


def test_a_finding_that_cannot_be_read_is_told_on_the_page(recording):
    data = page_data("-", input=harness.replay(recording).text.replace('"kind":"crash"', '"kind":"later"'))
    assert data["totals"]["errors"] == 10 and data["notes"][0].endswith("left out: 1.")


def test_a_flood_of_warnings_does_not_hide_a_late_error(tmp_path):
    story = Story()
    app = story.process(1, "app")
    app.call("cuMemAllocAsync", dptr=DEVICE, bytesize=64, hStream=0)
    for site in range(2100):
        app.call("cuIpcGetMemHandle", stack(f"app export a.c:{site + 1}"), ret=1, dptr=DEVICE)
    for ret in 0, 1:
        app.call("cuMemFree", ret=ret, dptr=DEVICE)
    data = page_data(story.save(tmp_path / "run.jsonl"))
    assert data["groups"][0]["findings"][0]["kind"] == "double-release"
    assert (len(data["groups"]), data["omitted"]) == (1000, 1101)


def test_a_flood_of_errors_does_not_hide_the_crash(tmp_path):
    story = Story()
    app = story.process(1, "app")
    for site in range(2100):
        app.call("cuMemFree", stack(f"app release a.c:{site + 1}"), ret=1, dptr=DEVICE)
    app.crash(stack("app main a.c:1"), 0)
    recording = story.save(tmp_path / "run.jsonl")
    assert page_data(recording)["groups"][-1]["findings"][0]["kind"] == "crash"
    sarif = harness.tool("report", "--format", "sarif", recording)
    assert "only the first 2000" in sarif.stderr and '"ruleId":"crash"' in sarif.stdout


@pytest.mark.parametrize("form", ["html", "perfetto", "sarif"])
def test_a_failure_leaves_the_old_report(tmp_path, form):
    old = tmp_path / "old"
    old.write_text("earlier")
    process = harness.tool("report", "--format", form, tmp_path / "missing.jsonl", "-o", old)
    assert process.returncode == 125 and "missing.jsonl" in process.stderr
    assert old.read_text() == "earlier" and list(tmp_path.iterdir()) == [old]


def test_refusals(recording, tmp_path):
    before = recording.read_text()
    for arguments, cause in [
        ([recording, "-o", recording], "would overwrite"),
        ([recording, "-o", tmp_path / "no" / "report.html"], "No such file"),
        ([recording, "-o", "/dev/full"], "No space"),
        ([recording, "--format", "pdf"], "perfetto"),
        ([], "report"),
    ]:
        process = harness.tool("report", *arguments)
        assert process.returncode == 125 and cause in process.stderr, process
    assert recording.read_text() == before


def test_error_exitcode(recording):
    assert harness.tool("report", "--format", "sarif", "--error-exitcode", "3", recording).returncode == 3


def test_sarif(recording):
    (run,) = json.loads(report("--format", "sarif", recording))["runs"]
    result = run["results"][0]
    assert len(run["results"]) == 4
    assert run["tool"]["driver"]["rules"][result["ruleIndex"]]["id"] == result["ruleId"] == "double-unmap"
    assert (result["level"], result["occurrenceCount"]) == ("error", 8)
    assert "Ranks 0-7." in result["message"]["text"]
    assert result["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "hmem_cuda_gdrcopy.c"},
        "region": {"startLine": 394},
    }
    steps = result["codeFlows"][0]["threadFlows"][0]["locations"]
    outermost = [step["stack"]["frames"][-1]["location"]["logicalLocations"][0] for step in steps]
    assert [each["fullyQualifiedName"] for each in outermost] == ["setup"] * 2 + ["proxy_loop"] * 2 + ["teardown"]


def test_sarif_points_into_the_source_tree(tmp_path):
    story = Story()
    app = story.process(1, "[x](y) {0}")
    frames = stack("libmpi.so free /usr/src/mpi.c:5") + [{"file": f"{tmp_path}/my src/a.c", "line": 7}]
    app.call("cuMemFree", frames, ret=1, dptr=DEVICE)
    log = report("--format", "sarif", story.save(tmp_path / "run.jsonl"), cwd=tmp_path)
    (result,) = json.loads(log)["runs"][0]["results"]
    assert result["locations"][0]["physicalLocation"]["artifactLocation"] == {"uri": "my%20src/a.c"}
    assert "file:///usr/src/mpi.c" in log and "[x] (y) {{0}}" in log


def test_perfetto(tmp_path):
    story = Story()
    for host in "n1", "n2":
        app = story.process(7, "app", host)
        app.add("call", fn="cuMemAlloc", args={"dptr": DEVICE, "bytesize": 4096}, ret=0, duration_ns=1500)
    app.call("cuMemFree", stack("app first a.c:1"), dptr=DEVICE)
    app.sibling(8, "proxy").call("cuMemFree", stack("app second a.c:2"), ret=1, dptr=DEVICE)
    phases = collections.defaultdict(list)
    for event in json.loads(report("--format", "perfetto", story.save(tmp_path / "run.jsonl")))["traceEvents"]:
        phases[event["ph"]].append(event)

    names = {(event["name"], event.get("tid")): event["args"]["name"] for event in phases["M"]}
    assert [names["process_name", event["pid"]] for event in phases["B"]] == ["app[7] on n1", "app[7] on n2"]
    assert names["thread_name", 8] == "proxy"
    assert [event["ts"] for event in (phases["B"][0], phases["E"][0])] == [36_000_000_040, 36_000_000_041.5]
    assert [event["args"]["cuda"] for event in phases["C"] if "bytes" in event["name"]] == [4096, 8192, 4096]
    flow = [event for event in phases["X"] if "bind_id" in event]
    assert [(event["name"], "flow_in" in event, "flow_out" in event) for event in flow] == [
        ("allocated", False, True),
        ("freed", True, True),
        ("double-release", True, False),
    ]
    assert flow[-1]["tid"] == 8 and "a.c:2" in flow[-1]["args"]["stack"]


@pytest.mark.parametrize("story", [stories.gdrcopy, stories.toggle_after_restore, stories.pool_destroyed])
def test_published_schemas_accept_what_is_written(story, tmp_path):
    """With a second validator, and the files just as they are shipped."""
    copy = tmp_path / "copy.jsonl"
    output = harness.replay(story().save(tmp_path / "run.jsonl"), flags=["--calls", "--record", copy])
    schema.check_recording(copy)
    for name, lines in ("output", output.lines), ("recording", map(json.loads, copy.read_text().splitlines())):
        jsonschema.Draft7Validator.check_schema(schema.load(name))
        validator = jsonschema.Draft7Validator(schema.load(name))
        for line in lines:
            validator.validate(line)


def test_output_schema_is_strict_about_known_fields_only(recording):
    validator = jsonschema.Draft7Validator(schema.load("output"))
    finding = harness.replay(recording).findings[0]
    assert validator.is_valid(finding | {"later": 1}) and validator.is_valid({"v": 1, "type": "later"})
    for change in {"kind": "typo"}, {"handle": "0X1A"}, {"time": "noon"}, {"history": [{"stack": 1}]}:
        assert not validator.is_valid(finding | change)
