"""What the daemon's benchmarks share: a busy node, and ways to measure a process and its helpers."""

import contextlib
import http.client
import statistics
import subprocess
import threading
import time

import psutil

from tests.support.holders import holding
from tests.support.nccl_lines import channel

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
    stop = threading.Event()

    def loop():
        due = time.monotonic()
        while not stop.wait(max(0.0, (due := due + seconds) - time.monotonic())):
            work()

    thread = threading.Thread(target=loop, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


@contextlib.contextmanager
def crowd(count, new_per_second):
    """Sleeping processes, of which the oldest is replaced this many times a second."""
    sleepers = []

    def spawn():
        # It ends by itself should the benchmark be killed.
        sleepers.append(subprocess.Popen(["sleep", "7200"]))

    def replace_oldest():
        oldest = sleepers.pop(0)
        oldest.kill()
        oldest.wait()
        spawn()

    try:
        for _ in range(count):
            spawn()
        with every(1 / new_per_second, replace_oldest):
            yield
    finally:
        for sleeper in sleepers:
            sleeper.kill()
        for sleeper in sleepers:
            sleeper.wait()


def move_traffic(node):
    for device in node.rails:
        node.add(device, **dict.fromkeys(MOVING_COUNTERS, 10**9))


@contextlib.contextmanager
def training_job(folder, library, nvml, ranks=8, job="1"):
    """Ranks that have the library loaded, hold the GPUs and share a log. Yields a function that logs a step."""
    log = folder / f"job-{job}.out"
    env = {"SLURM_JOB_ID": job, "SLURM_STEP_ID": "0", "SLURM_JOB_NUM_NODES": "2", "NCCL_DEBUG": "INFO"}
    with contextlib.ExitStack() as stack:
        out = stack.enter_context(log.open("a", buffering=1))
        for gpu in range(ranks):
            rank = stack.enter_context(holding(library, stdout=out, env=env | {"LOCAL_RANK": str(gpu)}))
            out.write(channel(rank.pid, direct=True))
            nvml.set(gpu, processes={rank.pid: 60 << 30}, memory_used=60 << 30, utilisation=95)
        try:
            yield lambda: out.write(f"{time.strftime('%F %T')} iteration 100/5000 | lm loss: 2.31\n")
        finally:
            nvml.set(processes={}, memory_used=0, utilisation=0)
            log.unlink()


def family(pid):
    parent = psutil.Process(pid)
    return [parent, *parent.children(recursive=True)]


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


def median_scrapes(ports, headers, rounds=500):
    """One keep-alive client for each, in turn, so that all meet the same noise."""
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(contextlib.closing(http.client.HTTPConnection("127.0.0.1", p))) for p in ports]
        times = [[scrape(client, headers) for client in clients] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*times, strict=True)]
