"""A gpuhandled with its HTTP side on, and a real Prometheus. Both listen on loopback."""

import json
import socket
import ssl
import urllib.error
import urllib.parse
import urllib.request
from dataclasses import dataclass
from email.message import Message
from pathlib import Path

import yaml

from . import schema
from .daemon import Daemon
from .needs import need_program
from .paths import ROOT
from .process import TIMEOUT, Process

TOKEN = "a-token-for-the-tests"


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@dataclass
class Answer:
    status: int
    headers: Message
    text: str

    @property
    def json(self) -> dict:
        return schema.check(json.loads(self.text))


def fetch(url: str, token: str | None = None, method: str = "GET", tls: ssl.SSLContext | None = None) -> Answer:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=tls))
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    try:
        answer = opener.open(urllib.request.Request(url, headers=headers, method=method), timeout=TIMEOUT)
    except urllib.error.HTTPError as refusal:
        answer = refusal
    with answer:
        return Answer(answer.status, answer.headers, answer.read().decode())


class WebDaemon(Daemon):
    """`watch` is its [daemon] section."""

    def __init__(self, folder: Path, watch: str = "watch = requests"):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.watch = watch
        self.token_file = folder / "token"
        self.token_file.touch(0o600)
        self.token_file.write_text(TOKEN + "\n")
        super().__init__(folder, self.settings())

    def settings(self, **changes) -> str:
        """The configuration, with these keys of [http] changed. None removes one."""
        keys = {"listen": self.port, "token_file": self.token_file} | changes
        return f"{self.watch}\n[http]\n" + "".join(f"{key} = {value}\n" for key, value in keys.items() if value)

    def get(self, path: str, token: str | None = TOKEN, **options) -> Answer:
        return fetch(self.url + path, token, **options)

    def metrics(self) -> dict[str, float]:
        lines = self.get("/metrics", token=None).text.splitlines()
        return {line.split()[0]: float(line.split()[1]) for line in lines if not line.startswith("#")}


class Prometheus:
    """It has the shipped configuration and alerts, but scrapes `port`, and often."""

    def __init__(self, folder: Path, port: int):
        shipped = ROOT / "dashboards/prometheus"
        config = yaml.safe_load((shipped / "prometheus.yml").read_text())
        config["global"] = {"scrape_interval": "250ms", "evaluation_interval": "250ms"}
        config["rule_files"] = [str(shipped / name) for name in config["rule_files"]]
        config["scrape_configs"][0]["static_configs"] = [{"targets": [f"127.0.0.1:{port}"]}]
        (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
        self.process = Process(
            need_program("prometheus"),
            f"--config.file={folder}/prometheus.yml",
            f"--storage.tsdb.path={folder}/tsdb",
            "--web.listen-address=127.0.0.1:0",
            env={"http_proxy": None, "HTTP_PROXY": None},
        )
        self.url = "http://" + self.process.expect(r'"Listening on".* address=(\S+)', "stderr")[1]
        self.process.expect("Server is ready", "stderr")

    def query(self, expression: str) -> list[tuple[dict, float]]:
        """The labels and the value of each series."""
        answer = fetch(f"{self.url}/api/v1/query?{urllib.parse.urlencode({'query': expression})}")
        assert answer.status == 200, answer.text
        return [(each["metric"], float(each["value"][1])) for each in json.loads(answer.text)["data"]["result"]]

    def wait_for(self, expression: str) -> list[tuple[dict, float]]:
        return self.process.wait_for(lambda: self.query(expression), f"data for {expression}")
