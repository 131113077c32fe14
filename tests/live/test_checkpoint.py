"""CUDA's checkpoint actions, made by a process that is not traced. criu's are in tests/guest/."""

import json
import re
import shutil

import harness
from harness import functions
from harness.checkpoint import Job, step, steps

ACTIONS = ["lock", "checkpoint", "restore", "unlock"]


def recorded_actions(path) -> list[dict]:
    lines = [json.loads(line) for line in path.read_text().splitlines()]
    return [line for line in lines if line["type"] == "checkpoint"]


def test_calls_on_the_real_libcuda_from_a_second_process(real_libcuda, tmp_path):
    shutil.copy(real_libcuda, tmp_path)
    real = {"LD_LIBRARY_PATH": tmp_path}
    job = Job(tmp_path, "idle", env=real).traced("--record", tmp_path / "recording")
    caller = harness.run(harness.program("checkpointed"), "checkpoint_another", job.pid, env=real)
    results = [int(result) for result in re.findall(r"result (\d+)", caller.stdout)]
    assert job.trace.detach().libraries[0]["path"] == str(tmp_path / "libcuda.so.1")
    actions = recorded_actions(tmp_path / "recording")
    assert {(one["pid"], one["caller"]) for one in actions} == {(job.pid, caller.pid)}
    assert [one["action"] for one in actions if not one.get("finished")] == ACTIONS
    assert [(one["action"], one["ret"]) for one in actions[1::2]] == list(zip(ACTIONS, results))


def test_program_is_followed_by_its_arguments_and_status(tmp_path):
    job = Job(tmp_path, "idle").traced("--record", tmp_path / "recording")
    assert job.cuda("--get-state") == 0
    assert job.cuda("--action", "lock", "--timeout", "100") == 0
    assert job.cuda("--action=restore") == 1
    assert job.cuda("--toggle", pid=job.trace.process.pid) == 0
    job.trace.detach()
    seen = [(one["action"], one.get("ret")) for one in recorded_actions(tmp_path / "recording")]
    assert seen == [("lock", None), ("lock", 0), ("restore", None), ("restore", 1)]


def test_target_is_named_in_the_callers_pid_namespace(tmp_path):
    namespace = ["unshare", "--pid", "--fork"]
    job = Job(tmp_path, "idle", prefix=namespace).traced("--record", tmp_path / "recording")
    assert job.cuda("--action", "lock", pid=1, prefix=namespace) == 0
    assert job.cuda("--action", "unlock", pid=1, prefix=["nsenter", "-p", "-t", job.pid]) == 0
    job.trace.detach()
    seen = [(one["pid"], one["action"]) for one in recorded_actions(tmp_path / "recording")]
    assert seen == [(job.pid, "unlock")] * 2


def test_another_users_program_of_that_name_is_ignored(tmp_path):
    job = Job(tmp_path, "idle").traced("--record", tmp_path / "recording")
    shutil.copy("/bin/true", tmp_path / "cuda-checkpoint")
    tmp_path.chmod(0o755)
    command = ["./cuda-checkpoint", "--toggle", "--pid", job.pid]
    assert harness.run(*command, cwd=tmp_path, user=65534).returncode == 0
    root = harness.run(*command, cwd=tmp_path)
    job.trace.detach()
    assert [one["caller"] for one in recorded_actions(tmp_path / "recording")] == [root.pid] * 2


def test_binding_that_a_failed_unbind_left(tmp_path):
    """NVIDIA/nccl 2117."""
    job = Job(tmp_path, "multicast", "fails").traced()
    assert job.cuda("--toggle") == 0
    blockers = [one for one in job.trace.detach().findings if "cuMulticastBindMem" in steps(one)]
    assert [one["kind"] for one in blockers] == ["checkpoint-blocker"]
    unbind = step(blockers[0], "cuMulticastUnbind")
    assert unbind["ret"] == 1 and functions(unbind["stack"])[0] == "multicast"


def test_binding_that_was_undone(tmp_path):
    job = Job(tmp_path, "multicast").traced()
    assert job.cuda("--toggle") == job.cuda("--toggle") == 0
    assert job.trace.detach().kinds == []


def test_second_restore_fails_because_the_first_did(tmp_path):
    """NVIDIA/cuda-checkpoint 44."""
    job = Job(tmp_path, "steady", 1).traced()
    job.fail_next_restore(2)
    for _ in range(2):
        harness.run(harness.program("checkpointed"), "checkpoint_another", job.pid, env=job.env)
    job.trace.detach()
    failures = [one for one in job.trace.findings if one["fn"] == "cuCheckpointProcessRestore"]
    assert "CUDA_ERROR_OPERATING_SYSTEM" in failures[-1]["message"]
    assert "CUDA_ERROR_OUT_OF_MEMORY" in failures[-1]["message"]
    assert 2 in [one.get("ret") for one in failures[-1]["history"]]
