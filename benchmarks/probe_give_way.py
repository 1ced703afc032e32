"""How soon the daemon kills a running probe when a job arrives. Run: python -m benchmarks.probe_give_way"""

import os
import statistics
import tempfile
import time
from pathlib import Path

from tests.probes.bench import SLURM_JOB, Knobs, running
from tests.support.daemon import running_daemon
from tests.support.nodes import rdma_port, write_tree
from tests.support.nvml import FakeNvml

ROUNDS = 15
LIMIT = 1.0


def time_to_die(knobs, arrive, leave, delay):
    pid = knobs.hanging_pid()
    time.sleep(delay)
    knobs.set(record="")
    arrive()
    start = time.monotonic()
    while running(pid):
        time.sleep(0.002)
    elapsed = time.monotonic() - start
    leave()
    return elapsed


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        knobs = Knobs(folder)
        knobs.set(record="", hang="client")
        perftest = knobs.compile("ib_write_bw.c", folder / "ib_write_bw")
        root = write_tree(folder / "root", rdma_port("mlx5_0"))
        nvml = FakeNvml(folder / "nvml")
        probes = {
            "first_delay": 0,
            "idle": {"traffic_window": 0.05},
            "rdma": {"interval": 0.1, "program": str(perftest)},
        }
        signals = {
            "Slurm cgroup": (
                lambda: write_tree(root, SLURM_JOB),
                lambda: write_tree(root, dict.fromkeys(SLURM_JOB, "populated 0\n")),
            ),
            "GPU process": (lambda: nvml.set(7, processes={os.getpid(): 0}), lambda: nvml.set(7, processes={})),
        }
        worst = 0.0
        with running_daemon(folder / "daemon", "--path.rootfs", root, config={"probes": probes}, env=nvml.env()):
            for signal, (arrive, leave) in signals.items():
                # The delays spread the arrivals over the guard's period.
                times = [time_to_die(knobs, arrive, leave, 0.3 * step / ROUNDS) for step in range(ROUNDS)]
                print(f"{signal}: median {statistics.median(times):.2f} s, worst {max(times):.2f} s of {ROUNDS}")
                worst = max(worst, *times)
    raise SystemExit(worst > LIMIT)


if __name__ == "__main__":
    main()
