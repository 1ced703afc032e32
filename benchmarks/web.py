"""Scrapes under `wrk`, beside slow clients and beside wrong passwords, with node_exporter on the same tree.

Needs Debian's wrk, openssl and prometheus-node-exporter. Exits 1 if a scrape of gdrwatch fails.
Run from the project's root: python -m benchmarks.web [SECONDS]
"""

import contextlib
import re
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from tests.support.components import program
from tests.support.daemon import COMMAND
from tests.support.layouts import eight_rails
from tests.support.waiting import eventually, free_port
from tests.web.endpoint import Authority, Client, basic, crowd, hashed, write_config

SECONDS = int(sys.argv[1]) if sys.argv[1:] else 25
LOGIN = basic("prom", "right")
# Base64 of "prom:x" and then of six bytes that never repeat.
GUESSING = """n = 0
request = function()
  n = n + 1
  return wrk.format(nil, nil, {Authorization = string.format("Basic cHJvbTp4%08d", n)})
end
"""


def gdrwatch(folder):
    (folder / "gdrwatch.yml").write_text("probes: {enabled: false}\n")
    files = ["--config.file", folder / "gdrwatch.yml", "--state.dir", folder / "state"]
    return [*COMMAND, "serve", *files, "--path.rootfs", folder / "node"]


def node_exporter(folder):
    only = ["--collector.disable-defaults", "--collector.infiniband", f"--path.sysfs={folder}/node/sys"]
    return [program("prometheus-node-exporter", "prometheus-node-exporter"), *only]


class Target:
    def __init__(self, process, url, context):
        self.process, self.url, self.context = psutil.Process(process.pid), url, context
        self.headers = LOGIN if context else {}

    def scrape(self):
        """On a new connection. The seconds that it took, or None if it failed."""
        start = time.monotonic()
        return time.monotonic() - start if Client(self.url, self.context).get(headers=self.headers) == 200 else None

    def wrk(self, connections, *flags, route="/metrics"):
        headers = [f"-H{name}: {value}" for name, value in {"Accept-Encoding": "gzip", **self.headers}.items()]
        command = [program("wrk", "wrk"), "-t1", f"-c{connections}", f"-d{SECONDS}", "--timeout=10", "--latency"]
        return subprocess.Popen([*command, *(flags or headers), self.url + route], stdout=subprocess.PIPE, text=True)


@contextlib.contextmanager
def running(command, context, web_config):
    address = f"127.0.0.1:{free_port()}"
    flags = [f"--web.listen-address={address}", *([f"--web.config.file={web_config}"] if context else [])]
    with subprocess.Popen([*command, *flags], stderr=subprocess.DEVNULL) as process:
        try:
            target = Target(process, f"{'https' if context else 'http'}://{address}", context)
            eventually(lambda: Client(target.url, context).get("/-/ready", target.headers) in (200, 404), 60)
            yield target
        finally:
            process.terminate()


def under_wrk(target, connections):
    output = target.wrk(connections).communicate()[0]
    errors = " ".join(re.findall(r"(?:Socket errors|Non-2xx or 3xx responses):(.*)", output))
    rate, tail = re.search(r"Requests/sec:\s+(\d+)", output)[1], re.search(r"99%\s+(\S+)", output)[1]
    failed = sum(map(int, re.findall(r"\d+", errors))) or int(rate == "0")
    return failed, f"{rate} a second, 99% within {tail}"


def steadily(target):
    end, times = time.monotonic() + SECONDS, []
    while time.monotonic() < end:
        times.append(target.scrape())
        time.sleep(0.05)
    good = [seconds * 1000 for seconds in times if seconds is not None] or [float("nan")]
    return times.count(None), f"{len(times)} scrapes, median {statistics.median(good):.1f} ms, most {max(good):.0f} ms"


def beside_crowd(target):
    with crowd(target.url, 500, target.context):
        return steadily(target)


def beside_wrk(target, *flags, route="/metrics"):
    with target.wrk(50, *flags, route=route) as load:
        result = steadily(target)
        load.communicate()
    return result


def main():
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 8192), most))
    failures = 0
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        eight_rails(folder / "node")
        (script := folder / "guessing.lua").write_text(GUESSING)
        authority = Authority(folder)
        tls = dict(zip(("cert_file", "key_file"), map(str, authority.issue("server")), strict=True))
        web_config = write_config(folder, tls_server_config=tls, basic_auth_users={"prom": hashed("right", 10)})
        trials = {
            "alone": steadily,
            "beside 500 slow clients": beside_crowd,
            "wrk, 32 connections": lambda target: under_wrk(target, 32),
            "wrk, 150 connections": lambda target: under_wrk(target, 150),
            "beside wrk on the page": lambda target: beside_wrk(target, route="/"),
        }
        guessing = {"beside wrong passwords": lambda target: beside_wrk(target, f"--script={script}")}
        for context in (None, authority.client()):
            for exporter in (gdrwatch, node_exporter):
                print(f"{exporter.__name__}, {'TLS and a password' if context else 'plain'}")
                with running(exporter(folder), context, web_config) as target:
                    for title, trial in (trials | (guessing if context else {}) | {"afterwards": steadily}).items():
                        target.scrape()  # waits out the last trial's queue
                        failed, words = trial(target)
                        failures += failed if exporter is gdrwatch else 0
                        resident = target.process.memory_info().rss / 2**20
                        print(f"  {title:24} {failed:6} failed  {resident:4.0f} MiB  {words}", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
