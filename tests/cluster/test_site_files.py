"""The files for Slurm and Kubernetes, as far as they can be run without either."""

import pytest

import harness
from harness import daemon, records

PACKAGING = harness.ROOT / "packaging"


def is_valid(config) -> bool:
    return harness.run(harness.DAEMON, "--check", "--config", config).returncode == 0


@pytest.mark.parametrize("name", ["slurm/gpuhandled.conf", "cluster/collector.conf"])
def test_the_configurations_load(name):
    assert is_valid(PACKAGING / name)


def test_each_pod_gets_a_configuration_that_loads_and_the_volumes_that_it_mounts(tmp_path):
    yaml = pytest.importorskip("yaml", reason="python3-yaml is not installed")
    manifest = (PACKAGING / "kubernetes/gpuhandle.yaml").read_text()
    config_map, *workloads = yaml.safe_load_all(manifest)
    assert [workload["kind"] for workload in workloads] == ["DaemonSet", "StatefulSet"]
    for spec in (workload["spec"] for workload in workloads):
        pod = spec["template"]["spec"]
        [container] = pod["containers"]
        name = container["args"][-1].removeprefix("/config/")
        (tmp_path / name).write_text(config_map["data"][name])
        assert is_valid(tmp_path / name)
        claims = [claim["metadata"] for claim in spec.get("volumeClaimTemplates", [])]
        volumes = {volume["name"] for volume in pod["volumes"] + claims}
        assert {mount["name"] for mount in container["volumeMounts"]} == volumes


def test_the_prolog_succeeds_though_the_daemon_cannot_start(tmp_path):
    for name, script in {"timeout": 'echo "$@"; exit 1', "logger": 'echo "$@"'}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    environment = {"GPUHANDLE_PATH": tmp_path, "SLURM_JOB_ID": 7}
    done = harness.run(PACKAGING / "slurm/prolog", env=environment)
    assert done.returncode == 0
    assert "systemctl start gpuhandled" in done.stdout and "job 7 is not traced" in done.stdout


def test_the_epilog_leaves_each_user_their_own_findings():
    harness.need_root()
    with daemon.public_copy("gpuhandle-trace") as public:
        owner, other = daemon.User(public, 1), daemon.User(public, 2)
        finding = {"kind": "double-unmap", "severity": "error", "confidence": "certain", "job": "7"}
        (public / "daemon").mkdir()
        records.save(
            public / "daemon/findings.jsonl",
            [
                records.record("finding", pid, uid=user.uid, message=f"of {user.uid}") | finding
                for pid, user in enumerate([owner, other], 100)
            ],
        )
        node = daemon.Daemon(public / "daemon")
        environment = node.env | {
            "GPUHANDLE_PATH": f"{public}:/usr/bin:/bin",
            "GPUHANDLE_REPORTS": public / "reports",
            "SLURM_JOB_UID": owner.uid,
            "SLURM_JOB_GID": owner.uid,
        }
        for job in 7, 8:
            done = harness.run(PACKAGING / "slurm/epilog", env=environment | {"SLURM_JOB_ID": job})
            assert done.returncode == 0
        [report] = (public / "reports").iterdir()
        assert report.name.startswith("7.")
        assert (report.stat().st_uid, report.stat().st_mode & 0o777) == (owner.uid, 0o600)
        assert f"of {owner.uid}" in report.read_text()
        assert f"of {other.uid}" not in report.read_text()
