"""The report page, in a real browser."""

import pytest

import harness
from harness import scenarios, stories
from harness.stories import DEVICE, HOSTILE, Story, stack

pytestmark = pytest.mark.browser

LEFT, DOWN, ESCAPE = "\ue012", "\ue015", "\ue00c"


@pytest.fixture
def show(browser, tmp_path):
    """Opens the page made from a story, or from files."""

    def show(*sources, flags=()):
        files = [each.save(tmp_path / "run.jsonl") if isinstance(each, Story) else each for each in sources]
        report = harness.tool("report", *flags, *files, "-o", tmp_path / "report.html")
        assert report.returncode == 0, report
        browser.open(tmp_path / "report.html")
        return browser

    return show


def frame_names(step: dict) -> list[str]:
    return [frame.get("function") or "{module}+{offset}".format(**frame) for frame in step["stack"]]


def test_gdrcopy_incident(show):
    page = show(stories.gdrcopy())
    assert page.kinds == ["double-unmap", "foreign-handle", "foreign-handle", "crash"]
    page.select("double-unmap")
    assert page.text("#where span") == "8 times in 8 processes · ranks 0–7 on nid001, nid002"
    main, proxy = "thread 4100", "thread 4143 (proxy)"
    assert page.lanes == ["nid001", "rank 0, solver[4100]", main, proxy]
    assert page.marks == [
        ("created", "gdr_pin_buffer", main),
        ("created", "gdr_map", main),
        ("released", "gdr_unmap", proxy),
        ("released", "gdr_unpin_buffer", proxy),
        ("misused", "gdr_unmap", main),
    ]
    assert page.texts(".tick")[-2:] == ["−2.1 ms", "0"]
    page.click_mark("gdr_unmap")
    assert page.mark_stack[-1] == "proxy_loop" and page.fault_stack[-1] == "teardown"
    assert page.texts(".parting .function") == ["cxip_cq_progress", "cxip_rma_common"]
    page.click_mark("gdr_pin_buffer")
    assert page.mark_stack == ["cuda_gdrcopy_dev_register", "setup"]
    assert "solver.c:31" in page.text("#mark-stack")
    assert "libfabric.so.1" in page.text("#hint")


def test_toggle_after_restore_incident(show):
    page = show(stories.toggle_after_restore())
    page.select("checkpoint-blocker")
    assert {"rank 0, python3[200]", "rank 1, python3[201]"} <= set(page.lanes)
    page.select("toggle-after-restore")
    assert page.texts(".lane.host") == ["n1", "n2"]
    assert {"created", "shared", "checkpointed", "restored", "misused"} <= set(page.each(".mark", "e.dataset.phase"))
    assert ("shared", "cuIpcOpenMemHandle", "thread 201") in page.marks
    assert page.marks[-1] == ("misused", "cuda-checkpoint --toggle", "rank 1, python3[301]")
    page.click_mark("cuIpcOpenMemHandle")
    assert page.mark_stack == ["p2pMap"]
    page.select("crash")
    assert page.marks[-1][2] == "thread 305 (cuda-EvtHandlr)"
    assert page.fault_stack == ["libcuda.so.1+0x2c41d0"]


def test_replay_after_restore_incident(show):
    page = show(stories.replay_after_restore())
    page.select("stale-after-restore")
    assert page.texts(".lane.process") == ["cricket-rpc[400]", "cricket-rpc[500]"]
    assert page.marks[0] == ("created", "cuModuleLoadData", "thread 400")
    assert page.marks[-1] == ("misused", "cuModuleGetFunction", "thread 500")
    page.click_mark("cuModuleLoadData")
    assert (page.mark_stack, page.fault_stack) == (["load_module"], ["replay_call"])
    page.select("crash")
    assert page.fault_stack == ["print_record", "main"]
    assert "fault address 0x55aa0000, not mapped" in page.text("#crash")
    assert "Calls in flightNone." in page.text("#crash")


def test_pool_memory_incident(show):
    page = show(stories.pool_memory())
    assert page.kinds == ["crash", "unexportable-memory"]
    assert "unexportable-memory" in page.text("#crash")
    page.select("unexportable-memory")
    assert page.lanes == ["n1", "rank 0, julia[600]", "thread 600"]
    assert [mark[:2] for mark in page.marks] == [("created", "cuMemAllocAsync"), ("misused", "cuIpcGetMemHandle")]
    assert (page.mark_stack, page.fault_stack) == (["pool_alloc"], ["cuda_getmemhandle"])


def test_pool_destroyed_incident(show):
    page = show(stories.pool_destroyed())
    assert page.kinds == ["crash"]
    page.select("crash")
    workers = [f"thread {701 + n} (worker-{n})" for n in range(3)]
    assert page.texts(".lane.thread") == ["thread 700", *workers]
    assert page.marks[:3] == [("call", "cuMemPoolDestroy", worker) for worker in workers]
    page.click_mark("cuMemPoolDestroy")
    assert page.mark_stack == ["driver.so+0x1a2b", "close"]
    assert page.texts("#mark-stack .module") == ["driver.so", "Python"]
    assert page.fault_stack[0] == "libcuda.so.1+0x31f7c4"
    assert "misused" not in page.text("#timeline")


@pytest.mark.parametrize(
    "scenario, kind",
    [
        ("slingshot both_threads_release", "double-unmap"),
        ("crashes pool_memory_is_exported", "unexportable-memory"),
        ("crashes driver_faults_in_pool_destroy", "crash"),
    ],
)
def test_incident_traced_live(show, tmp_path, scenario, kind):
    recording = tmp_path / "live.jsonl"
    trace = scenarios.launched(*scenario.split(), flags=["--record", recording])
    finding = next(each for each in trace.findings if each["kind"] == kind)
    steps = finding["history"] or finding["crash"]["in_flight"]
    page = show(recording)
    page.select(kind)
    assert page.lanes[:2] == [finding["host"], f"{finding['comm']}[{finding['pid']}]"]
    drawn = {(fn, int(lane.split()[1])) for _, fn, lane in page.marks}
    assert drawn == {(step["fn"], step["tid"]) for step in [*steps, finding]}
    first = min(steps, key=lambda step: step["time"])
    page.click_mark(first["fn"])
    assert (page.mark_stack, page.fault_stack) == (frame_names(first), frame_names(finding))


@pytest.mark.parametrize("name", [HOSTILE, "<!--<script>\x1b[2J\u202e"])
def test_hostile_names_stay_text(show, tmp_path, name):
    story = Story()
    thread = story.process(1, name, host=name, job=name, container=name).sibling(2, name)
    frames = [{"module": name, "function": name, "file": name, "line": 1}]
    thread.add("library", library="cuda", path=name, version=name)
    thread.call("cuMemAlloc", frames, dptr=DEVICE, bytesize=64)
    for ret in 0, 1:
        thread.call("cuMemFree", frames, ret=ret, dptr=DEVICE)
    page = show(story)
    shown = name.replace("\x1b", "\\u001b").replace("\u202e", "\\u202e")
    assert page.lanes == [shown, f"{shown}[1]", f"thread 2 ({shown})"]
    assert page.fault_stack == [shown]
    page.press("a")
    assert shown in page.text("#libraries")
    assert page.each("img, script", "e.tagName") == ["SCRIPT", "SCRIPT"]

    terminal = harness.tool("replay", tmp_path / "run.jsonl").stdout
    assert name.split("\x1b")[0] in terminal and "\x1b" not in terminal and "\u202e" not in terminal


def test_policy_is_in_force_and_nothing_is_fetched(show):
    page = show(Story())
    assert page.driver.execute_script("return performance.getEntriesByType('resource').length") == 0
    with pytest.raises(Exception, match="TrustedHTML"):
        page.driver.execute_script("document.body.innerHTML = '<b>markup</b>'")
    assert page.complaints()


def test_search_and_filters(show):
    page = show(stories.gdrcopy())
    page.press("/", "PROXY.C:41 rank:5")
    assert page.kinds == ["double-unmap"]
    assert page.lanes[:2] == ["nid002", "rank 5, solver[4105]"]
    page.press("5")
    assert page.kinds == [] and page.text("#detail h1") == "Nothing matches"
    page.press(ESCAPE)
    assert len(page.kinds) == 4
    page.find("#kind").send_keys("crash")
    assert page.kinds == ["crash"] and page.text("#matches") == "1 of 4 distinct faults"


def test_keyboard_theme_and_links(show):
    page = show(stories.gdrcopy())
    page.press("jj", DOWN)
    assert page.text(".tags strong") == "crash"
    page.press("kkk", "]]", LEFT * 4)
    assert page.lanes[1] == "rank 2, solver[4102]"
    assert "gdr_pin_buffer" in page.text("#mark-stack h3")

    def background():
        return page.each("body", "getComputedStyle(e).backgroundColor")

    before = background()
    page.press("t")
    switched = background()
    page.driver.refresh()
    assert before != switched == background()
    assert page.lanes[1] == "rank 2, solver[4102]"
    page.press("?")
    assert page.texts("dialog h2") == ["Keyboard"]


def test_activity(show):
    page = show(stories.gdrcopy())
    page.press("a")
    # Each of the eight ranks holds a connection, a pin and a mapping.
    assert page.texts('[data-series="gdrapi"] strong') == ["24", "512 KiB"]
    assert page.texts("#libraries td") == ["gdrapi", "/opt/ucx/lib/libgdrapi.so.2", "", "9f41c2", "8"]
    assert len(page.each(".chart:first-child .flag", "0")) == 4


def test_a_clean_run_is_told_from_an_empty_one(show):
    story = Story()
    assert show(story).text("#detail h1") == "No watched calls were seen"
    story.process(1, "app").call("cuMemAlloc", dptr=DEVICE, bytesize=64)
    story.add("loss", count=7)
    page = show(story)
    page.driver.refresh()
    assert page.text("#detail h1") == "No findings"
    assert "Lost: 7 events" in page.text("#notices")


def test_recording_with_no_times_or_stacks(show, tmp_path):
    story = stories.gdrcopy(ranks=2)
    story.lines = [{key: line[key] for key in line.keys() - {"time", "stack", "host"}} for line in story.lines]
    page = show(story)
    assert page.lanes[0] == "unnamed host" and len(page.marks) == 5
    assert "No stack was recorded" in page.text("#fault-stack")
    page.press("a")
    assert "counts events" in page.text("#activity")


def test_512_ranks_are_one_entry(show):
    page = show(stories.gdrcopy(ranks=512))
    assert page.kinds.count("double-unmap") == 1
    assert "512 times in 512 processes · ranks 0–511" in page.text("#where span")
    page.press("/", "rank:500")
    assert page.kinds == ["double-unmap"]


def test_a_million_calls_fit_in_5_mb(show, tmp_path):
    page = show(stories.write_million_calls(tmp_path / "million.jsonl"))
    (tmp_path / "million.jsonl").unlink()
    assert (tmp_path / "report.html").stat().st_size < 5_000_000
    assert {"10,000 errors", "1,000,000 calls"} <= set(page.texts("#totals li"))
    assert "No room on this page" in page.text("#notices")
    assert len(page.fault_stack) == 24


def test_a_huge_finding_is_shortened(show):
    story = Story()
    main = story.process(1, "app")
    deep = stack(*(f"app {'<' * 900}{depth} app.cc:1" for depth in range(60)))
    for tid in range(2, 40):
        main.sibling(tid, "worker").add("enter", fn="cuMemAlloc", args={"bytesize": 1}, stack=deep)
    main.crash(deep, 0)
    page = show(story)
    assert page.kinds == ["crash"] and "shortened" in page.text("#detail .notice")
