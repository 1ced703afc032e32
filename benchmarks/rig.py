"""What the daemon's benchmarks share: a busy node, and ways to measure a process and its helpers."""

import contextlib
import copy
import http.client
import itertools
import os
import statistics
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil

from tests.support.components import PROJECT, program, real_libnccl
from tests.support.daemon import fetch, running_daemon
from tests.support.holders import holding
from tests.support.nccl_lines import channel
from tests.support.waiting import eventually, free_port

SCRAPE_INTERVAL = 15
MIB = 1 << 20
AS_PROMETHEUS = {
    "Accept": "application/openmetrics-text;version=1.0.0,text/plain;version=0.0.4;q=0.5,*/*;q=0.1",
    "Accept-Encoding": "gzip",
}
MOVING_COUNTERS = (
    *(f"port_{way}_{what}" for way in ("xmit", "rcv") for what in ("data", "packets")),
    *("unicast_xmit_packets", "unicast_rcv_packets", "rx_write_requests"),
)


@contextlib.contextmanager
def every(seconds, work):
    """Yields a list that holds the count of calls so far."""
    stop, calls = threading.Event(), [0]

    def loop():
        due = time.monotonic()
        while not stop.wait(max(0.0, (due := due + seconds) - time.monotonic())):
            work()
            calls[0] += 1

    thread = threading.Thread(target=loop, daemon=True)
    thread.start()
    try:
        yield calls
    finally:
        stop.set()
        thread.join()


@contextlib.contextmanager
def crowd(count, new_per_second):
    """Sleeping processes that come and go. Yields a function that says how many were replaced so far."""
    command = [sys.executable, "-m", "benchmarks.crowd", str(count), str(new_per_second)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as keeper:

        def replaced():
            keeper.stdin.write(b"\n")
            return int(keeper.stdout.readline())

        replaced()
        yield replaced


def move_traffic(node):
    """In place, as sysfs does. The numbers only grow, so nothing need be cut off."""
    for device in node.rails:
        for name in MOVING_COUNTERS:
            group = "hw_counters" if name.startswith("rx_") else "counters"
            with open(f"{node.root}/sys/class/infiniband/{device}/ports/1/{group}/{name}", "r+b", buffering=0) as file:
                os.pwrite(file.fileno(), b"%d\n" % (int(file.read()) + 10**9), 0)


@contextlib.contextmanager
def training_job(folder, library, nvml, ranks=8, job="1"):
    """Ranks that have the library loaded, hold the GPUs and share a log. Yields a step logger and their pids."""
    log = folder / f"job-{job}.out"
    env = {"SLURM_JOB_ID": job, "SLURM_STEP_ID": "0", "SLURM_JOB_NUM_NODES": "2", "NCCL_DEBUG": "INFO"}
    with contextlib.ExitStack() as stack:
        out = stack.enter_context(log.open("a", buffering=1))
        pids, steps = [], itertools.count(1)
        for gpu in range(ranks):
            rank = stack.enter_context(holding(library, stdout=out, env=env | {"LOCAL_RANK": str(gpu)}))
            pids.append(rank.pid)
            out.write(channel(rank.pid, direct=True))
            nvml.set(gpu, processes={rank.pid: 60 << 30}, memory_used=60 << 30, utilisation=95, milliwatts=620_000)
        try:
            yield lambda: out.write(f"{time.strftime('%F %T')} iteration {next(steps)}/999999 | lm loss: 2.31\n"), pids
        finally:
            nvml.set(processes={}, memory_used=0, utilisation=0)
            log.unlink()


def family(pid):
    members = []
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError, psutil.Error):
            members += [member for child in children.read_text().split() for member in family(int(child))]
    return [psutil.Process(pid), *members]


def cpu_seconds(pid):
    """Of the process, its living helpers and those that it has reaped."""
    total = 0.0
    for process in family(pid):
        with contextlib.suppress(psutil.Error, OSError):
            times = process.cpu_times()
            # The process's CPU clock counts nanoseconds, where /proc counts hundredths of a second.
            total += time.clock_gettime(~process.pid << 3 | 2) + times.children_user + times.children_system
    return total


def memory_mib(pid):
    """The process's resident size, and the proportional size of it and its helpers."""
    sizes = []
    for process in family(pid):
        with contextlib.suppress(psutil.Error):
            sizes.append(process.memory_full_info())
    return sizes[0].rss / MIB, sum(size.pss for size in sizes) / MIB


def scrape(connection, headers=AS_PROMETHEUS):
    began = time.perf_counter()
    connection.request("GET", "/metrics", headers=headers)
    response = connection.getresponse()
    response.read()
    assert response.status == 200
    return time.perf_counter() - began


def series_in(metrics):
    return sum(not line.startswith("#") for line in metrics.splitlines())


def median_scrapes(ports, headers, rounds=500):
    """One keep-alive client for each, in turn, so that all meet the same noise."""
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(contextlib.closing(http.client.HTTPConnection("127.0.0.1", p))) for p in ports]
        times = [[scrape(client, headers) for client in clients] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*times, strict=True)]


@contextlib.contextmanager
def node_exporter(sysfs):
    port = free_port()
    command = [program("prometheus-node-exporter", "prometheus-node-exporter"), f"--path.sysfs={sysfs}"]
    command += ["--collector.disable-defaults", "--collector.infiniband", "--web.disable-exporter-metrics"]
    with subprocess.Popen([*command, f"--web.listen-address=127.0.0.1:{port}"], stderr=subprocess.DEVNULL) as process:
        try:
            eventually(lambda: b"node_infiniband_state_id" in fetch(f"http://127.0.0.1:{port}/metrics")[2])
            yield process.pid, port
        finally:
            process.kill()


def steady_cost(exporters, seconds):
    """Each exporter's percent of a core, and its largest resident and proportional sizes."""
    clients = [http.client.HTTPConnection("127.0.0.1", port) for _, port in exporters]
    sizes = []
    before, began = [cpu_seconds(pid) for pid, _ in exporters], time.monotonic()
    while time.monotonic() - began < seconds:
        for client in clients:
            scrape(client)
        sizes.append([memory_mib(pid) for pid, _ in exporters])
        time.sleep(SCRAPE_INTERVAL)
    elapsed = time.monotonic() - began
    return [
        (100 * (cpu_seconds(pid) - before[n]) / elapsed, *map(max, zip(*(row[n] for row in sizes), strict=True)))
        for n, (pid, _) in enumerate(exporters)
    ]


def plain_install():
    """A Python with only what the daemon depends on. Beside the development tools, its libraries load more."""
    venv = PROJECT / ".cache/plain-venv"
    if not (venv / "bin/gdrwatch").exists():
        subprocess.run([PROJECT / "scripts/create-venv.sh", sys.executable, venv], check=True)
        install = ["install", "--quiet", "--constraint", PROJECT / "constraints.txt", "--editable", PROJECT]
        subprocess.run([venv / "bin/pip", *install], check=True)
    return venv / "bin/python"


def daemon_on(node, folder, nvml, config=None, script=("-m", "gdrwatch")):
    """The daemon on a made-up node's hardware and this machine's processes, with every source on."""
    node.write({"dev/kmsg": ""})
    # This machine's /proc may speak of a hypervisor, under which ACS and the switches' links would go unread.
    config = copy.deepcopy(config or {})
    config.setdefault("sources", {}).setdefault("topology", {})["platform"] = "bare_metal"
    flags = ("--path.rootfs", node.root, "--path.procfs", "/proc", "--nccl-lib", real_libnccl("2.27.7"))
    return running_daemon(folder, *flags, config=config, env=nvml.env(), command=[plain_install(), *script])


def exporter(daemon):
    return daemon.process.pid, int(daemon.address.rpartition(":")[2])
