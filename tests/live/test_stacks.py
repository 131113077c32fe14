"""Stacks through signal handlers, generated code, and libraries with and without debug files."""

import os
import shutil
from pathlib import Path

import harness
import pytest
from harness import functions

SOURCE = harness.ROOT / "tests/live/programs/stacks.c"
PLUGIN = """
namespace pool {
template <class T> struct Cache {
    __attribute__((always_inline)) void evict(T call) { call(); asm(""); }
};
}
extern "C" int before() { return 1; }
__attribute__((noinline)) static void hidden(void (*call)()) { pool::Cache<void (*)()>().evict(call); }
extern "C" void enter(void (*call)()) { hidden(call); asm(""); }
"""
EVICT = "pool::Cache<void (*)()>::evict(void (*)())"
WITH_LINES = [(EVICT, 4), ("hidden(void (*)())", 8), ("enter", 9)]
STRIPPED = [(None, None), ("enter", None)]


def line_of(marker: str) -> int:
    return next(number for number, text in enumerate(SOURCE.open(), 1) if marker in text)


def stack_of(*scenario, kind: str = "foreign-handle") -> tuple[list[dict], bool]:
    finding = harness.launch(harness.program("stacks"), *scenario).only(kind)
    return finding["stack"], finding.get("stack_truncated", False)


def must(*command, **options) -> None:
    done = harness.run(*command, **options)
    assert done.returncode == 0, done


def test_through_a_signal_handler_and_a_realigned_frame():
    stack, truncated = stack_of("in_handler")
    own = [frame["function"] for frame in stack if frame["module"] == "stacks"]

    assert own[:5] == ["inlined", "leaf", "realigned", "handler", "interrupted"]
    assert own[5:] == ["in_handler", "main", "_start"] and not truncated
    assert [frame["line"] for frame in stack[:2]] == [line_of("inner line"), line_of("outer line")]
    assert stack[0]["address"] == stack[1]["address"] and stack[0]["file"].endswith("stacks.c")


def test_too_deep():
    stack, truncated = stack_of("deep")
    assert truncated and len(stack) == 128 and functions(stack)[-1] == "recurse"


@pytest.mark.parametrize("target", ["0", "0x12345678"])
def test_call_through_a_bad_pointer(target):
    stack, truncated = stack_of("wild_call", target, kind="crash")
    assert "module" not in stack[0] and not truncated
    assert functions(stack)[1:4] == ["call_through", "wild_call", "main"]


@pytest.mark.parametrize("kind", ["own", "symlink", "fifo", "another user's", "stale"])
def test_perf_map_in_the_jobs_own_namespaces(kind):
    harness.need_root()
    private = ["unshare", "-mpf", "--mount-proc", "sh", "-c"]
    # The checkout may itself be under /tmp.
    script = 'cd "$0" && mount -t tmpfs none /tmp && LD_LIBRARY_PATH=/proc/self/cwd/standin live/stacks jit'
    trace = harness.start_launch(*private, script, harness.BUILD)
    trace.process.send()
    start, pid = trace.process.expect(r"^code (\w+) (\d+)").groups()
    root = Path(f"/proc/{trace.process.wait_for(lambda: trace.libraries, 'libcuda')[0]['pid']}/root")
    path = root / f"tmp/perf-{pid}.map"
    text = f"junk\n{start} 20 an earlier tenant\n{start} 20 julia_solve_17\n1 1 elsewhere\n"
    if kind == "fifo":
        os.mkfifo(path)
    elif kind == "symlink":
        (root / "tmp/real").write_text(text)
        path.symlink_to("real")
    else:
        path.write_text(text)
        os.chown(path, 1 if kind == "another user's" else 0, 0)
        if kind == "stale":
            os.utime(path, (1, 1))
    trace.process.send()

    stack = trace.wait_for_finding("foreign-handle")["stack"]
    name = "julia_solve_17" if kind == "own" else None
    assert functions(stack)[:5] == ["inlined", "leaf", name, "jit", "main"]


@pytest.fixture(scope="module")
def built_plugin(tmp_path_factory):
    def build(*flags: str) -> Path:
        folder = tmp_path_factory.mktemp("plugin")
        (folder / "plugin.cc").write_text(PLUGIN)
        options = ["-O1", "-g", "-fPIC", "-shared", "-fomit-frame-pointer", "-nostdlib"]
        must(*flags, *options, "plugin.cc", "-o", "plugin.so", cwd=folder)
        return folder / "plugin.so"

    return build


def split_debug_file(plugin: Path) -> Path:
    debug = plugin.with_suffix(".debug")
    must("objcopy", "--only-keep-debug", "--compress-debug-sections", plugin, debug)
    must("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", plugin)
    return debug


def plugin_frames(plugin: Path, meanwhile=lambda: None, prefix: tuple = ()) -> list[tuple]:
    trace = harness.start_launch(*prefix, harness.program("stacks"), "plugin", plugin)
    trace.process.send()
    trace.process.expect("^at loaded")
    meanwhile()
    trace.process.send()
    stack = trace.wait_for_finding("foreign-handle")["stack"]
    assert "main" in functions(stack), stack
    frames = [frame for frame in stack if frame["module"] == plugin.name]
    assert all(int(frame["offset"], 16) < 0x10000 for frame in frames)
    return [(frame.get("function"), frame.get("line")) for frame in frames]


@pytest.mark.parametrize(
    "compiler",
    [
        ["c++"],
        ["clang++"],
        ["c++", "-fno-exceptions", "-fno-asynchronous-unwind-tables", "-gdwarf-4"],
    ],
    ids=["gcc", "clang", "debug_frame"],
)
def test_deleted_cxx_library(built_plugin, compiler):
    plugin = built_plugin(*compiler)
    assert plugin_frames(plugin, plugin.unlink) == WITH_LINES


def test_stripped_library_borrows_no_nearby_name(built_plugin):
    plugin = built_plugin("c++", "-s")
    assert plugin_frames(plugin) == STRIPPED


@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_debuglink(built_plugin, build_id):
    plugin = built_plugin("c++", f"-Wl,--build-id={build_id}")
    debug = split_debug_file(plugin)
    assert plugin_frames(plugin) == WITH_LINES

    shutil.copy(split_debug_file(built_plugin("c++", "-fstack-protector-all")), debug)
    assert plugin_frames(plugin) == STRIPPED


def test_debug_file_by_build_id_in_the_jobs_mount_namespace(built_plugin):
    plugin = built_plugin("c++", "-Wl,--build-id=0xabcdef01")
    store = plugin.parent / "store"
    (store / ".build-id/ab").mkdir(parents=True)
    split_debug_file(plugin).rename(store / ".build-id/ab/cdef01.debug")
    if not Path("/usr/lib/debug").is_dir():
        pytest.skip("/usr/lib/debug is missing: install libc6-dbg")
    script = f'mount --bind {store} /usr/lib/debug && exec "$@"'
    prefix = ("unshare", "-m", "sh", "-c", script, "sh")
    assert plugin_frames(plugin, prefix=prefix) == WITH_LINES
