"""How soon the daemon kills a running probe when a job arrives. Run: python -m benchmarks.probe_give_way"""

import os
import statistics
import tempfile
import time
from pathlib import Path

from tests.fabric.pair import KEY, write_keys
from tests.probes.bench import SLURM_JOB, Knobs, running
from tests.support.daemon import running_daemon
from tests.support.nodes import rdma_port, write_tree
from tests.support.nvml import FakeNvml
from tests.support.waiting import free_port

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


def slurm_job(root):
    return lambda: write_tree(root, SLURM_JOB), lambda: write_tree(root, dict.fromkeys(SLURM_JOB, "populated 0\n"))


def report(knobs, signal, arrive, leave):
    # The delays spread the arrivals over the guard's period.
    times = [time_to_die(knobs, arrive, leave, 0.3 * step / ROUNDS) for step in range(ROUNDS)]
    print(f"{signal}: median {statistics.median(times):.2f} s, worst {max(times):.2f} s of {ROUNDS}")
    return max(times)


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
            "Slurm cgroup": slurm_job(root),
            "GPU process": (lambda: nvml.set(7, processes={os.getpid(): 0}), lambda: nvml.set(7, processes={})),
        }
        flags = ("--path.rootfs", root)
        with running_daemon(folder / "daemon", *flags, config={"probes": probes}, env=nvml.env()):
            worst = [report(knobs, signal, *actions) for signal, actions in signals.items()]

        # The process that is timed is the sender, on the node where no job arrives.
        peer_root = write_tree(folder / "peer-root", rdma_port("mlx5_0"))
        names = [f"127.0.0.1:{free_port()}" for _ in range(2)]
        secret = write_keys(folder / "secret", KEY)
        fabric = {"secret_file": str(secret), "listen_address": "127.0.0.1", "rails": {"mlx5_0": "first"}}
        probes["rdma"]["enabled"] = False
        caller, peer = ({"probes": probes, "fabric": fabric | {"port": int(name.split(":")[1])}} for name in names)
        caller["fabric"] |= {"members": {"hosts": names, "this_node": names[0]}, "pairing": {"retry_interval": 1}}
        knobs.set(record="")
        with (
            running_daemon(folder / "peer", "--path.rootfs", peer_root, config=peer),
            running_daemon(folder / "caller", *flags, config=caller),
        ):
            worst.append(report(knobs, "Slurm cgroup on the peer", *slurm_job(peer_root)))
    raise SystemExit(max(worst) > LIMIT)


if __name__ == "__main__":
    main()
