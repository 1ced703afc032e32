"""Whether cost grows no faster than the node: 8 ports and 2,000 processes, then 80 and 20,000, beside node_exporter.
Then the usual node with 128 virtual functions, and with 512.

Run from the project's root, after `make test`: python -m benchmarks.scale [--seconds 60]
It needs about 8 GiB of memory for the processes. Exits 1 if any cost grows more than tenfold, or passes a bound.
"""

import argparse
import contextlib
import shutil
import sys
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks import rig
from gdrwatch.config.fields import BEAT
from tests.support.daemon import fetch
from tests.support.layouts import Node
from tests.support.nvml import FakeNvml
from tests.support.waiting import eventually

GROWTH = 10
TITLES = ("CPU with helpers, % of a core", "resident MiB", "PSS MiB with helpers", "median scrape ms")
BOUNDS = {"descriptors": 2200, "threads": 40, "series": 5000}


def node_with(root, ports):
    node = Node(root)
    for index in range(8):
        gpu_port, *nic_ports = node.switch(node.root_port(index // 4), 1 + ports // 8, index // 4)
        node.gpu(gpu_port, numa=index // 4)
        for nic_port in nic_ports:
            node.nic(nic_port, f"mlx5_{len(node.rails)}", numa=index // 4)
    return node


def costs(folder, size, seconds):
    node = node_with(folder / "node", 8 * size)
    with contextlib.ExitStack() as stack:
        stack.enter_context(rig.crowd(2000 * size, 5 * size))
        peer = stack.enter_context(rig.node_exporter(node.root / "sys"))
        daemon = stack.enter_context(rig.daemon_on(node, folder, FakeNvml(folder / "nvml", node.gpus)))
        stack.enter_context(rig.every(5, lambda: rig.move_traffic(node)))
        eventually(lambda: "not inspected yet" not in str(daemon.report()["sources"]), 300)
        time.sleep(35)  # until the processes that were there at the start are no longer new
        assert daemon.value("gdrwatch_rails") == 8 * size, daemon.report()["sources"]
        exporters = [rig.exporter(daemon), peer]
        steady = rig.steady_cost(exporters, seconds)
        scrapes = rig.median_scrapes([port for _, port in exporters], rig.AS_PROMETHEUS, rounds=50)
    return [(*cost, scrape * 1000) for cost, scrape in zip(steady, scrapes, strict=True)]


def sizes_with_functions(folder, count):
    node = node_with(folder / "node", 8)
    for index in range(count):
        adapter = Path(node.root, node.pci(node.rails[index % 8]))
        template = adapter / "infiniband" / node.rails[index % 8]
        function = folder / "node/sys/devices/functions" / str(index)
        copy = shutil.copytree(template, function / "infiniband" / f"mlx5_{8 + index}", ignore=lambda *_: ["device"])
        (copy / "node_guid").write_text("0000:0000:0000:0000\n")
        (copy / "device").symlink_to(function)
        (function / "physfn").symlink_to(adapter)
        (node.root / "sys/class/infiniband" / copy.name).symlink_to(copy)
    with (
        rig.node_exporter(node.root / "sys") as (_, peer_port),
        rig.daemon_on(node, folder, FakeNvml(folder / "nvml", node.gpus)) as daemon,
    ):
        time.sleep(BEAT + 2)  # past the second reading
        process, peer = psutil.Process(daemon.process.pid), fetch(f"http://127.0.0.1:{peer_port}/metrics")[2].decode()
        ours = (process.num_fds(), process.num_threads(), rig.series_in(daemon.metrics()))
        return dict(zip(BOUNDS, ours, strict=True)), rig.series_in(peer)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60, help="of each steady state")
    seconds = parser.parse_args().seconds
    with tempfile.TemporaryDirectory() as folder:
        (usual, peer_usual), (large, peer_large) = (costs(Path(folder, str(n)), n, seconds) for n in (1, GROWTH))
    print(f"{'':32}{'usual':>9}{'tenfold':>9}{'growth':>8}   node_exporter")
    for title, a, b, peer_a, peer_b in zip(TITLES, usual, large, peer_usual, peer_large, strict=True):
        print(f"{title:32}{a:9.2f}{b:9.2f}{b / a:7.1f}x   {peer_a:.2f} to {peer_b:.2f}")
    missed = any(b > GROWTH * a for a, b in zip(usual, large, strict=True))
    for count in (0, 128, 512):
        with tempfile.TemporaryDirectory() as folder:
            sizes, peer_series = sizes_with_functions(Path(folder), count)
        missed |= any(sizes[name] > bound for name, bound in BOUNDS.items())
        figures = ", ".join(f"{size} {name}" for name, size in sizes.items())
        print(f"{count} virtual functions: {figures}; node_exporter has {peer_series} series")
    sys.exit(missed)


if __name__ == "__main__":
    main()
