"""Real Prometheus and Alertmanager on loopback."""

import contextlib
import json
import subprocess
import urllib.parse

import yaml

from tests.support.components import program
from tests.support.daemon import fetch
from tests.support.waiting import eventually, free_port

KEEP_ALERTS_ONLY = {"route": {"receiver": "nobody"}, "receivers": [{"name": "nobody"}]}


class Server:
    def __init__(self, process, port, log):
        self.process = process
        self.port = port
        self.address = f"127.0.0.1:{port}"
        self.url = f"http://{self.address}"
        self.log = log.read_text

    def get(self, path, parameters=()):
        status, _, body = fetch(f"{self.url}{path}?{urllib.parse.urlencode(parameters)}")
        assert status == 200, (parameters, body)
        return json.loads(body)


class Prometheus(Server):
    def query(self, expression):
        """A list of {"metric": labels, "value": [time, text]}."""
        return self.get("/api/v1/query", {"query": expression})["data"]["result"]


class Alertmanager(Server):
    def alerts(self, **labels):
        """The alerts that have not ended, muted ones included."""
        return [alert for alert in self.get("/api/v2/alerts") if labels.items() <= alert["labels"].items()]


@contextlib.contextmanager
def _running(kind, command, folder, config, port):
    folder.mkdir(parents=True, exist_ok=True)
    port = port or free_port()
    (folder / "config.yml").write_text(yaml.safe_dump(config))
    command = [*command, f"--config.file={folder / 'config.yml'}", f"--web.listen-address=127.0.0.1:{port}"]
    with (folder / "server.log").open("a") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log, cwd=folder, env={})
    server = kind(process, port, folder / "server.log")
    try:
        eventually(lambda: process.poll() is not None or fetch(f"{server.url}/-/ready")[0] == 200, 60, server.log)
        assert process.poll() is None, server.log()
        yield server
    finally:
        process.kill()
        process.wait()


def running_prometheus(folder, config, *flags):
    """Relative paths in `config` start from `folder`."""
    command = [program("prometheus", "prometheus"), f"--storage.tsdb.path={folder / 'data'}", *flags]
    return _running(Prometheus, command, folder, config, None)


def running_alertmanager(folder, config=KEEP_ALERTS_ONLY, *, port=None):
    """Clustering is off. A configuration that would notify anything beyond loopback is refused."""
    for receiver in config["receivers"]:
        for notifier in (one for name, several in receiver.items() if name != "name" for one in several):
            url = notifier.get("url") or config.get("global", {}).get("pagerduty_url", "")
            assert urllib.parse.urlsplit(url).hostname == "127.0.0.1", f"point {receiver['name']} at a stand-in"
    binary = program("prometheus-alertmanager", "prometheus-alertmanager")
    command = [binary, f"--storage.path={folder / 'data'}", "--cluster.listen-address="]
    return _running(Alertmanager, command, folder, config, port)
