"""`handles` and `findings`, and the daemon's configuration and log."""

import subprocess

import harness
import pytest
from harness import functions


def test_mapping_whose_unmap_failed_is_still_live(watching, cgroup, alice, served, advance):
    job = advance(alice.start(served, "failed_unmap", cgroup=cgroup), "start", "end")
    address = job.expect(r"^range (\w+)")[1]
    answer = alice.ask("handles", "-p", job.pid)

    [mapping] = [h for h in answer.of_type("handle") if h["history"][0]["fn"] == "cuMemMap"]
    assert mapping["handle"] == address
    assert functions(mapping["history"][0]["stack"])[0] == "failed_unmap"
    assert ("cuMemUnmap", 1) in [(step["fn"], step.get("ret")) for step in mapping["history"]]
    [totals] = answer.of_type("holdings")
    assert totals["complete"] and totals["handles"] == len(answer.of_type("handle")) == 5
    text = alice.tool("handles", "-p", job.pid).stdout
    assert "5 live handles" in text and address in text and "cuMemUnmap" in text


def test_hang_shows_each_threads_call(watching, cgroup, alice, served, advance):
    job = advance(alice.start(served, "hangs", cgroup=cgroup), "start", "stuck")
    before, after = (alice.ask("handles", "-p", job.pid).of_type("in_flight") for _ in range(2))

    assert [call["fn"] for call in after] == ["cuStreamSynchronize"] * 2
    assert len({call["tid"] for call in after} - {job.pid}) == 2
    assert functions(after[0]["history"][0]["stack"])[0] == "wait_for_stream"
    assert 0 < before[0]["duration_ns"] < after[0]["duration_ns"]
    text = alice.tool("handles", "-p", job.pid).stdout
    assert text.count("(waiter) has been in cuStreamSynchronize") == 2, text


def test_findings_outlast_job_rotation_and_restart(start_daemon, cgroup, alice, served):
    daemon = start_daemon(f"cgroup = {cgroup}\n[log]\nsize_kib = 1\nkeep = 2")
    for job_id, rank in [(1, 0), (2, 0), (2, 1), (3, 0)]:
        job = alice.start(served, "fault", env={"SLURM_JOB_ID": job_id, "RANK": rank}, cgroup=cgroup)
        job.close_stdin()
        assert job.wait() == 0
    assert daemon.process.stop() == 0
    daemon.start()

    assert [finding["job"] for finding in alice.ask("findings").findings] == ["2", "2", "3"]
    assert sorted(path.suffix for path in daemon.log.parent.glob("findings*")) == [".1", ".2", ".jsonl"]
    assert daemon.log.stat().st_mode & 0o077 == 0
    text = alice.tool("findings", "--job", 2, "--error-exitcode", 4)
    assert text.returncode == 4 and text.stdout.count("error: double-release") == 1, text
    assert "0-1" in text.stdout
    as_root = harness.tool("findings", "--json", env=daemon.env)
    assert len(harness.Report(as_root.stdout).findings) == 3


def test_reload(daemon, cgroup, alice, served, advance):
    def is_watched() -> bool:
        return alice.tool("handles", "-p", job.pid).returncode == 0

    job = advance(alice.start(served, "fault", cgroup=cgroup), "start")
    assert "does not watch" in alice.tool("handles", "-p", job.pid).stderr
    assert daemon.reload(f"cgroup = {cgroup}") and is_watched()

    assert not daemon.reload("watch = sometimes")
    assert f"{daemon.config}:5: watch must be" in daemon.process.stderr
    assert not daemon.reload("watch = requests\n[trace]\nstacks = full")
    assert "takes a restart" in daemon.process.stderr and is_watched()

    assert daemon.reload("watch = requests")
    harness.wait_until(lambda: not is_watched(), "the job to be let go")


def test_cgroup_that_comes_later(start_daemon, cgroup, alice, served):
    later = cgroup / "later"
    daemon = start_daemon(f"cgroup = {later}")
    assert "cannot watch the cgroup" in daemon.process.stderr
    later.mkdir()
    daemon.process.expect("watching the cgroup", "stderr")
    alice.start(served, "fault", cgroup=later).close_stdin()
    assert daemon.wait_for_findings(1)[0]["kind"] == "double-release"


def test_second_daemon_leaves_the_first_alone(daemon, alice):
    second = harness.run(harness.DAEMON, "--config", daemon.config)
    assert second.returncode == 125 and "another gpuhandled" in second.stderr
    assert alice.ask("findings").summary


@pytest.mark.parametrize("command", [["findings"], ["handles", "-p", "1"]])
def test_without_a_daemon(command, tmp_path):
    done = harness.tool(*command, env={"GPUHANDLE_SOCKET": tmp_path / "none"})
    assert done.returncode == 125 and "no gpuhandled answers" in done.stderr


def test_shipped_files(tmp_path):
    example = (harness.ROOT / "packaging/gpuhandled.conf").read_text()
    lines = [line.removeprefix("#") if " = " in line else line for line in example.splitlines()]
    (tmp_path / "all.conf").write_text("\n".join(lines).replace("watch = all", "watch = cgroups"))
    checked = harness.run(harness.DAEMON, "--check", "--config", tmp_path / "all.conf")
    assert (checked.returncode, checked.stderr) == (0, "")

    unit = tmp_path / "gpuhandled.service"
    text = (harness.ROOT / "packaging/gpuhandled.service").read_text()
    unit.write_text(text.replace("/usr/bin/gpuhandled", str(harness.DAEMON)))
    command = [harness.need_program("systemd-analyze"), "verify", "--man=no", unit]
    verified = subprocess.run(command, capture_output=True, text=True)
    assert verified.returncode == 0 and unit.name not in verified.stderr, verified.stderr
