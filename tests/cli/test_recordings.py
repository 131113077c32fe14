"""How replay reads recordings: as people save them, damaged, several at once, and past the limits."""

import gzip
import json
import re

import harness
import pytest
from harness import schema
from harness.records import PIN, at, call, double_unmap, pin_and_map, record, save, stack, start, text_of, unmap

FAULTY = [*start(), *double_unmap()]
TEXT = text_of(FAULTY)
MIB = 1 << 20


def replay_bytes(data: str | bytes, *flags) -> harness.Trace:
    return harness.replay("-", flags=flags, input=data)


@pytest.fixture(scope="module")
def expected() -> str:
    trace = replay_bytes(TEXT)
    finding = trace.only("double-unmap")
    assert (finding["pid"], finding["handle"], trace.summary["calls"]) == (100, hex(PIN), 5)
    return trace.text


FORMS = {
    "crlf": TEXT.replace("\n", "\r\n"),
    "cr": TEXT.replace("\n", "\r"),
    "bom": "\ufeff" + TEXT,
    "bom on each line": "".join("\ufeff" + line for line in TEXT.splitlines(True)),
    "blank lines": "\n \t\n" + TEXT.replace("\n", "\n\n  "),
    "no last newline": TEXT.rstrip(),
    "upper-case hex": re.sub(r"0x[0-9a-f]+", lambda m: m[0].upper(), TEXT),
    "integers": re.sub(r'"(0x[0-9a-f]+)"', lambda m: str(int(m[1], 16)), TEXT),
    "decimal strings": re.sub(r": (\d+)", r': "\1"', TEXT),
    "sorted keys": "".join(json.dumps(line, sort_keys=True) + "\n" for line in FAULTY),
    "version suffix": TEXT.replace('"gdr_map"', '"gdr_map_v2"').replace("_buffer", "_buffer_v2"),
    "host only once": TEXT.replace('"call", "host": "n1"', '"call"'),
    "nulls": TEXT.replace('"v": 1', '"v": 1, "time": null'),
    "utf-16": TEXT.encode("utf-16"),
    "gzip": gzip.compress(TEXT.encode()),
    "gzip in two parts": gzip.compress(TEXT[:200].encode()) + gzip.compress(TEXT[200:].encode()),
    "long gzip": gzip.compress(TEXT.replace("\n", " " * 100_000 + "\n").encode()),
}


@pytest.mark.parametrize("form", FORMS)
def test_forms_give_the_same_report(form, expected):
    trace = replay_bytes(FORMS[form])
    assert (trace.text, trace.stderr, trace.returncode) == (expected, "", 0)


def test_unknown_names_are_skipped_and_counted():
    extra = [record("weather"), call("gdr_fly", {}), record("thread", name="a", colour={"a": 1})]
    trace = replay_bytes(text_of([*start(), *extra, *double_unmap()]))
    assert trace.kinds == ["double-unmap"] and trace.returncode == 0
    assert (trace.summary["skipped"], trace.summary["bad_lines"]) == (3, 0)
    for name in ['"weather" at stdin:3', '"gdr_fly" at stdin:4', '"colour" at stdin:5']:
        assert name in trace.stderr


@pytest.mark.parametrize(
    "line, message",
    [
        ("Segmentation fault", "not JSON"),
        ('{"v":1,"type":"call","pid', "in the middle"),
        ("[1]", "JSON object"),
        ("\0" * 10, "not JSON"),
        (record("call"), 'needs "fn"'),
        ({"v": 1, "type": "exit"}, '"pid"'),
        (record("exit", v=2), "version 2 is newer"),
        (record("exit", time="noon"), '"time" must be a time'),
        (record("process", history="full"), "partial or complete"),
        (call("gdr_close", {"g": "7e1ad90"}), 'with 0x, not "7e1ad90"'),
        (call("gdr_close", ["0x10"]), '"args" must be an object'),
        (call("cuIpcOpenMemHandle", {"handle": "xyz"}), "hex digits"),
        pytest.param(call("cuIpcOpenMemHandle", {"handle": "ab" * 65537}), "limit", id="block"),
        pytest.param("[" * 100_000, "limit of 32 levels", id="deep"),
        pytest.param(record("thread", name="x" * 5 * MIB), "limit is 4 MiB", id="long"),
    ],
)
def test_bad_line_is_named_and_the_rest_is_checked(line, message, tmp_path):
    trace = harness.replay(save(tmp_path / "run.jsonl", [*start(), "", line, *double_unmap()]))
    assert trace.kinds == ["double-unmap"] and trace.returncode == 0
    assert trace.summary["bad_lines"] == 1 and trace.stderr.count("\n") == 1
    assert "run.jsonl:4: " in trace.stderr and message in trace.stderr


def test_after_a_bad_line_a_missing_create_is_not_certain():
    for gap, confidence in [("", "certain"), ("garbled", "likely")]:
        finding = replay_bytes(text_of([*start(), gap, unmap(ret=22)])).only("foreign-handle")
        assert (finding["reason"], finding["confidence"]) == ("never-created", confidence)


def test_line_at_the_limit_is_read():
    line = json.dumps(record("thread", name="x")).ljust(4 * MIB)
    assert replay_bytes(text_of([line, line + " "])).summary["bad_lines"] == 1


def test_many_bad_lines_are_counted():
    trace = replay_bytes("noise\n" * 250 + TEXT)
    assert trace.kinds == ["double-unmap"] and trace.summary["bad_lines"] == 250
    assert trace.stderr.count("\n") == 101 and "150 more bad lines" in trace.stderr


@pytest.mark.parametrize(
    "data", [TEXT + '{"v":1,"ty', gzip.compress(TEXT.encode())[:-4]], ids=["text", "gzip"]
)
def test_cut_off_end_is_a_warning(data, expected):
    trace = replay_bytes(data)
    assert trace.text == expected and trace.returncode == 0
    assert "warning" in trace.stderr and "cut off" in trace.stderr


@pytest.mark.parametrize(
    "name, message",
    [
        ("missing", "No such file"),
        (".", "Is a directory"),
        ("/dev/zero", "not a text file"),
        ("log", "has no record"),
        ("zstd", "not with gzip"),
        ("damaged", "gzip data is damaged"),
    ],
)
def test_what_is_no_recording_fails(name, message, tmp_path):
    (tmp_path / "log").write_text("step 1\nstep 2\n")
    (tmp_path / "zstd").write_bytes(b"\x28\xb5\x2f\xfd" + bytes(20))
    (tmp_path / "damaged").write_bytes(gzip.compress(TEXT.encode())[:10] + b"\xff" * 50)
    result = harness.tool("replay", name, cwd=tmp_path)
    assert result.returncode == 125 and message in result.stderr and name in result.stderr
    assert "no findings" not in result.stdout


def test_empty_recording_is_fine():
    trace = replay_bytes("")
    assert (trace.returncode, trace.stderr, trace.summary["calls"]) == (0, "", 0)


def test_files_merge_by_time(tmp_path):
    main = save(tmp_path / "main", [*start(), *pin_and_map(time=at(1)), unmap(time=at(3), ret=22)])
    proxy = save(tmp_path / "proxy", [unmap(tid=143, time="2026-01-05T11:00:00.000002+01:00")])
    for files in [(main, proxy), (proxy, main)]:
        finding = harness.replay(*files).only("double-unmap")
        assert (finding["tid"], finding["time"], finding["history"][-1]["tid"]) == (100, at(3), 143)


def test_without_time_the_order_of_the_files_holds(tmp_path):
    files = [save(tmp_path / f"{9 - i}", [line]) for i, line in enumerate(FAULTY)]
    assert harness.replay(*files).only("double-unmap")["tid"] == 100


def test_file_given_twice_accuses_nobody(tmp_path):
    legal = save(tmp_path / "legal", [*pin_and_map(time=at(1)), unmap(time=at(2))])
    trace = harness.replay(legal, legal)
    assert trace.findings == [] and trace.summary["calls"] == 3 and "twice" in trace.stderr


def test_each_file_has_its_own_stack_ids(tmp_path):
    def file(pid: int, name: str):
        calls = [*pin_and_map(pid=pid, time=at(1)), unmap(pid=pid), unmap(pid=pid, time=at(2), stack=1)]
        return save(tmp_path / name, [{"v": 1, "type": "stack", "id": 1, "frames": stack(name)}, *calls])

    findings = harness.replay(file(1, "one"), file(2, "two")).findings
    assert [harness.functions(finding["stack"]) for finding in findings] == [["one"], ["two"]]


def test_more_files_than_the_soft_limit(tmp_path):
    files = [save(tmp_path / str(pid), start(pid)) for pid in range(1, 101)]
    result = harness.run("prlimit", "--nofile=32:", harness.TRACER, "replay", "--json", *files)
    assert harness.Report(result.stdout).summary["calls"] == 100


def test_a_pipe_is_followed_as_it_is_written():
    replay = harness.Process(harness.TRACER, "replay", "-")
    replay.send(TEXT)
    replay.expect("^error: double-unmap")


def test_recording_of_a_replay_replays_the_same(tmp_path, expected):
    copy = tmp_path / "copy"
    replay_bytes(TEXT, "--record", copy)
    schema.check_recording(copy)
    assert harness.replay(copy).text == expected


@pytest.mark.parametrize("option", ["-o", "--record"])
def test_input_is_never_overwritten(option, tmp_path):
    path = save(tmp_path / "run", FAULTY)
    result = harness.tool("replay", option, "./run", path, cwd=tmp_path)
    assert result.returncode == 125 and "overwrite" in result.stderr and path.read_text() == TEXT
