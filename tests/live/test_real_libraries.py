"""Debian's libfabric and Open MPI, and NVIDIA's libcuda and cudart, which load without a GPU."""

import json
import re

import pytest

import harness
from harness import scenarios
from harness.isolation import Network

LINKED = harness.ROOT / "tests/live/linked"
PROVIDERS = ["tcp;ofi_rxm", "net", "shm", "sockets", "udp;ofi_rxd"]


def recorded_calls(recording):
    records = [json.loads(line) for line in recording.read_text().splitlines()]
    return [record for record in records if record["type"] in ("call", "enter")]


def compile_program(compiler, output, *arguments):
    done = harness.run(harness.need_program(compiler), "-g", *arguments, "-o", output)
    assert done.returncode == 0, done
    return output


def test_demo_shows_all_three_source_lines():
    harness.need_root()
    source = (harness.ROOT / "demo/double_close.c").read_text().split("\n")
    lines = [
        n for n, text in enumerate(source, 1) if re.search(r"fi_mr_reg|fi_close.*region", text)
    ]
    done = harness.tool("--", harness.built("demo/double_close"))
    assert done.returncode == 0 and done.stdout == ""
    assert len(re.findall(r"^error: ", done.stderr, re.MULTILINE)) == 1, done
    assert "error: use-after-unpin: fi_close" in done.stderr
    shown = re.findall(r"#0 +(\w+) +\S*double_close\.c:(\d+)", done.stderr)
    assert [(name, int(line)) for name, line in shown] == list(
        zip(["teardown", "finish_transfer", "register_buffer"], reversed(lines))
    )


@pytest.mark.parametrize("provider", PROVIDERS)
def test_second_close_of_a_region(provider, tmp_path):
    trace = scenarios.launched("fabric", "second_close_of_a_region", provider, cwd=tmp_path)
    assert trace.only("use-after-unpin")["library"] == "fabric"


def test_second_close_after_a_late_attach(tmp_path):
    trace = scenarios.attached(
        "fabric", "second_close_of_a_region", "shm", at="domain", cwd=tmp_path
    )
    assert trace.kinds == ["use-after-unpin"]


@pytest.mark.parametrize("provider", [name for name in PROVIDERS if name != "net"])
def test_each_call_is_seen_once_and_is_silent(provider):
    trace = scenarios.launched("fabric", "whole_life", provider, flags=["--calls"])
    calls = [call["fn"] for call in trace.calls if not call.get("inner")]
    counts = {fn: calls.count(fn) for fn in ("fi_domain", "fi_endpoint", "fi_mr_reg", "fi_recv")}
    assert counts == {"fi_domain": 1, "fi_endpoint": 1, "fi_mr_reg": 3, "fi_recv": 4}
    assert calls.count("fi_close") == 8


@pytest.mark.parametrize("provider, endpoint", [("tcp", "msg"), ("tcp", "rdm"), ("shm", "rdm")])
def test_fi_pingpong_is_recorded_and_silent(provider, endpoint, tmp_path):
    network = Network()
    rounds, port = 10, 47592
    pingpong = [*network.enter, harness.need_program("fi_pingpong"), "-p", provider, "-e", endpoint]
    pingpong += ["-I", rounds, "-S", 64]
    server = harness.start_launch(*pingpong, "-B", port, flags=["--record", tmp_path / "server"])
    server.process.wait_for(lambda: network.listens_on(port), "the server to listen")
    client = harness.launch(
        *pingpong, "-P", port, "127.0.0.1", flags=["--record", tmp_path / "client"]
    )
    for name, trace in ("server", server.wait()), ("client", client):
        assert trace.returncode == 0 and trace.findings == []
        calls = [call["fn"] for call in recorded_calls(tmp_path / name)]
        assert {"fi_fabric", "fi_domain", "fi_endpoint", "fi_close"} <= set(calls)
        assert sum(bool(re.fullmatch("fi_t?(send|inject)", fn)) for fn in calls) >= rounds
        assert sum(bool(re.fullmatch("fi_t?recv", fn)) for fn in calls) >= rounds
    assert harness.replay(tmp_path / "server", tmp_path / "client").findings == []


def test_open_mpi_over_libfabric_has_no_error(tmp_path):
    ring = compile_program("mpicc", tmp_path / "ring", LINKED / "ring.c")
    mpirun = [*Network().enter, harness.need_program("mpirun"), "--allow-run-as-root"]
    mpirun += ["--oversubscribe", "-n", 4, "--mca", "pml", "cm", "--mca", "mtl", "ofi"]
    mpirun += ["--mca", "mtl_ofi_provider_include", "tcp;ofi_rxm", "--mca", "btl", "self"]
    trace = harness.launch(*mpirun, ring, flags=["--record", tmp_path / "recording"], cwd=tmp_path)
    assert trace.returncode == 0
    assert sorted(trace.stdout.splitlines()) == [f"rank {rank} of 4: 0 wrong" for rank in range(4)]
    assert trace.errors == [] and trace.summary["lost"] == 0
    sends = [call for call in recorded_calls(tmp_path / "recording") if "send" in call["fn"]]
    assert len({call["pid"] for call in sends}) == 4


@pytest.mark.parametrize(
    "scenario", ["free_of_a_pointer_never_allocated", "free_through_get_proc_address"]
)
def test_real_libcuda_free_of_a_pointer_never_allocated(scenario, real_libcuda):
    trace = scenarios.launched(
        "cuda_memory", scenario, env={"LD_LIBRARY_PATH": real_libcuda.parent}
    )
    (library,) = trace.libraries
    assert library["path"] == str(real_libcuda.resolve())
    notes = harness.run("readelf", "-n", real_libcuda).stdout
    assert f"Build ID: {library['build_id']}\n" in notes


def test_calls_of_a_static_cudart(real_libcuda, cuda_toolkit, tmp_path):
    libraries = [cuda_toolkit.static_cudart, "-ldl", "-lrt", "-pthread"]
    runtime = compile_program(
        "g++", tmp_path / "runtime", "-xc", LINKED / "runtime.c", "-xnone", *libraries
    )
    trace = harness.launch(runtime, flags=["--calls"], env={"LD_LIBRARY_PATH": real_libcuda.parent})
    assert trace.returncode == 0 and trace.stdout.startswith("cudaMalloc: ")
    assert trace.findings == []
    from_cudart = [call for call in trace.calls if call["stack"][0]["module"] == "runtime"]
    assert from_cudart and all(call["fn"].startswith("cu") for call in from_cudart)
    if ".595." in real_libcuda.resolve().name:  # cudart 13 gives up sooner on an older driver.
        assert "cuInit" in [call["fn"] for call in from_cudart]
