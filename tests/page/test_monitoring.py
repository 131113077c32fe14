"""The real daemon's HTTP side, with a real browser, Prometheus and promtool as its clients."""

import contextlib
import json
import re
import select
import shutil
import socket
import ssl
from pathlib import Path

import pytest

import harness
from harness import daemon, scenarios, web
from harness.stories import HOSTILE

DASHBOARDS = harness.ROOT / "dashboards"
DOUBLE_UNMAPS = 'gpuhandle_findings_total{kind="double-unmap",severity="error"}'


class Node(web.WebDaemon):
    def __init__(self, folder: Path, cgroup: Path):
        super().__init__(folder, f"cgroup = {cgroup}")
        self.cgroup = cgroup

    def start_job(self, name: str = "slingshot", job: str = "88213") -> harness.Process:
        """Leaves the gdrcopy incident at its start, under that name, with the probes in place."""
        program = self.config.parent / "job" / name.lstrip("/")
        program.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(harness.program("slingshot"), program)
        libraries = f"{harness.STANDIN}/fabric:{harness.STANDIN}"
        process = harness.Process(
            program,
            "both_threads_release",
            env={"SLURM_JOB_ID": job, "LD_LIBRARY_PATH": libraries},
            preexec_fn=lambda: (self.cgroup / "cgroup.procs").write_text("0"),
        )
        process.expect("^at start$")

        def probed() -> bool:
            return harness.tool("handles", "-p", process.pid, env=self.env).returncode == 0

        self.process.wait_for(probed, "the job to be followed")
        return process

    def finish_job(self, process: harness.Process) -> None:
        """It gives two double-unmaps and a crash."""
        before = len(self.findings)
        process.close_stdin()
        self.wait_for_findings(before + 3)


@pytest.fixture
def node(tmp_path):
    with daemon.new_cgroup() as cgroup:
        node = Node(tmp_path, cgroup)
        yield node
        assert node.process.stop() == 0


def promtool(*arguments, **options) -> None:
    process = harness.run(harness.need_program("promtool"), *arguments, **options)
    assert process.returncode == 0, process


def listening_addresses(process: harness.Process) -> list[str]:
    """As /proc/net/tcp writes them."""
    proc = Path(f"/proc/{process.pid}")
    own = set()
    for fd in (proc / "fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            own.add(str(fd.readlink()))
    rows = [line.split() for table in (proc / "net").glob("tcp*") for line in table.read_text().splitlines()]
    return [row[1] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in own]


def test_alert_rules_and_scrape_configuration():
    promtool("check", "config", DASHBOARDS / "prometheus/prometheus.yml")
    promtool("test", "rules", DASHBOARDS / "prometheus/alerts_test.yml")


def test_prometheus_has_data_for_every_panel(node, tmp_path):
    prometheus = web.Prometheus(tmp_path, node.port)
    job = node.start_job(HOSTILE, job=HOSTILE)
    series = node.metrics().keys()
    prometheus.wait_for(f"{DOUBLE_UNMAPS} == 0")
    scenarios.advance(job, "initialized")
    prometheus.wait_for('gpuhandle_live_handles{library="fabric"} > 0')
    node.finish_job(job)
    prometheus.wait_for(f"{DOUBLE_UNMAPS} == 2")
    prometheus.wait_for('gpuhandle_calls_total{library="gdrapi"} >= 6')

    dashboard = json.loads((DASHBOARDS / "grafana/gpuhandle.json").read_text())
    variable = dashboard["templating"]["list"][1]
    metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable["query"]).groups()
    assert [labels[label] for labels, _ in prometheus.query(metric)] == [f"127.0.0.1:{node.port}"]
    values = {}
    for panel in dashboard["panels"]:
        for target in panel["targets"]:
            expression = re.sub(r"\$__\w+", "5m", target["expr"]).replace("$instance", variable["allValue"])
            labels, values[panel["title"]] = prometheus.wait_for(expression)[0]
            assert set(re.findall(r"{{(\w+)}}", target.get("legendFormat", ""))) <= labels.keys()
    assert values["Errors"] > 2 and values["Warnings"] == 0 and values["Healthy daemons"] == 1
    assert values["Daemon memory"] > 2**20 and values["Daemon CPU"] > 0

    for alert in "GpuHandleMisuse", "GpuHandleCrash":
        prometheus.wait_for(f'ALERTS{{alertname="{alert}", alertstate="firing"}}')
    assert len(prometheus.query("ALERTS")) == 2

    # The job's names reached the findings, and changed nothing in the metrics but values.
    assert node.findings[0]["job"] == HOSTILE and node.findings[0]["comm"] in HOSTILE
    assert node.metrics().keys() == series
    text = node.get("/metrics").text
    assert "<" not in text and "script" not in text
    promtool("check", "metrics", input=text)
    documented = (harness.ROOT / "docs/monitoring.md").read_text()
    assert [name for name in re.findall(r"# TYPE (\w+)", text) if f"`{name}`" not in documented] == []


def test_findings_api(node):
    for job in "1", "2":
        node.finish_job(node.start_job(job=job))

    def findings(query: str) -> list[dict]:
        return node.get(f"/api/v1/findings?{query}").json["findings"]

    logged = node.findings
    assert findings("") == logged
    assert findings("job=2") == logged[3:]
    assert findings("job=1&kind=crash&severity=error") == [logged[2]]
    assert findings("severity=warning") == []
    first = node.get("/api/v1/findings?limit=4").json
    rest = node.get(f"/api/v1/findings?after={first['next']}").json
    assert first["more"] and "more" not in rest and first["findings"] + rest["findings"] == logged
    assert findings(f"after={rest['next']}") == []
    for query in "after=x", "limit=0", "limit=-1", "kind=typo", "severity=fatal":
        answer = node.get(f"/api/v1/findings?{query}")
        assert answer.status == 400 and answer.json["error"].startswith(query.split("=")[0])

    assert node.process.stop() == 0
    node.start()
    assert findings("") == logged and node.metrics()[DOUBLE_UNMAPS] == 0


def test_only_findings_need_the_token(node):
    for path in "/", "/metrics", "/healthz":
        assert node.get(path, token=None).status == node.get(path, method="HEAD").status == 200
    for path in "/api/v1/findings", "/api/page":
        assert [node.get(path, token).status for token in (None, web.TOKEN[:-1], web.TOKEN)] == [401, 401, 200]
    assert node.get("/other").status == 404
    assert node.get("/metrics", method="POST").headers["Allow"] == "GET, HEAD"

    node.token_file.write_text("another-token-for-the-tests")
    assert node.reload(node.settings())
    assert node.get("/api/v1/findings").status == 401
    assert node.get("/api/v1/findings", "another-token-for-the-tests").status == 200
    assert node.reload(node.settings(token_file=None))
    assert "token_file" in node.get("/api/v1/findings", "another-token-for-the-tests").json["error"]


def test_listens_only_where_configured(node):
    assert listening_addresses(node.process) == [f"0100007F:{node.port:04X}"]
    assert node.reload(node.settings(listen=None))
    assert listening_addresses(node.process) == []


def test_bad_settings_leave_the_old_ones(node, tmp_path):
    public, short = tmp_path / "public", tmp_path / "short"
    for file, mode, text in (public, 0o644, web.TOKEN), (short, 0o600, "secret"):
        file.write_text(text)
        file.chmod(mode)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for change, cause in [
            ({"listen": taken.getsockname()[1]}, "Address already in use"),
            ({"listen": "port"}, "is no address"),
            ({"token_file": public}, "chmod o-rw"),
            ({"token_file": short}, "one token of 16 to 512"),
            ({"token_file": tmp_path / "missing"}, "No such file"),
            ({"tls_key": short}, "both tls_certificate and tls_key"),
            ({"tls_key": short, "tls_certificate": short}, "in PEM form"),
        ]:
            assert not node.reload(node.settings(**change))
            assert cause in node.process.stderr
            assert node.get("/api/v1/findings").status == 200
    assert "secret" not in node.process.stderr


def test_https(node, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=test".split()
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    assert harness.run(harness.need_program("openssl"), *request, *names).returncode == 0
    assert node.reload(node.settings(tls_key=key, tls_certificate=certificate))
    tls = ssl.create_default_context(cafile=certificate)
    assert web.fetch(f"https://127.0.0.1:{node.port}/api/v1/findings", web.TOKEN, tls=tls).status == 200


def test_slow_clients_do_not_delay_tracing(node):
    job = node.start_job()
    with contextlib.ExitStack() as stack:
        for _ in range(80):  # more than are served at once
            client = stack.enter_context(socket.create_connection(("127.0.0.1", node.port)))
            client.sendall(b"GET /metrics HTTP/1.1\r\nHost:")
        node.finish_job(job)
        client.sendall(b" n1\r\n\r\n")
        assert select.select([client], [], [], 0)[0] == [], "the findings came only once there was room"
    assert node.metrics()[DOUBLE_UNMAPS] == 2


@pytest.mark.browser
def test_live_page(node, browser):
    browser.open(node.url)
    browser.wait_for("#login")
    browser.press("not-the-token\n")
    browser.wait_for("#login-error", "did not accept")
    browser.press(web.TOKEN + "\n")
    browser.wait_for("#detail h1", "No watched calls")

    node.finish_job(node.start_job(HOSTILE, job=HOSTILE))
    browser.wait_for("#totals", "3 errors")
    assert sorted(browser.kinds) == ["crash", "double-unmap", "double-unmap"]
    browser.select("double-unmap")
    assert f"job {HOSTILE}" in browser.texts(".chip") and browser.each("img", "0") == []
    assert browser.lanes[-1].endswith("(proxy)") and "proxy_progress" in browser.mark_stack

    reading = browser.text("#detail")
    node.finish_job(node.start_job())
    browser.wait_for("#totals", "6 errors")
    assert len(browser.kinds) == 6 and browser.text("#detail") == reading

    assert node.reload(node.settings(listen=None))
    browser.wait_for("#offline", "does not answer")
