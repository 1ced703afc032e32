"""What sysfs says about a port and its place among the GPUs. Read once for each run."""

import os
import re
from collections.abc import Iterable

from gdrwatch.model.gpu import Gpu, GpuFacts
from gdrwatch.model.rdma import Device, Port
from gdrwatch.system.hostfs import HostFs

_DEVICES = "/sys/class/infiniband"
_VERBS = "/sys/class/infiniband_verbs"
_IPV4_GID = "0000:0000:0000:0000:0000:ffff:"
_MAX_GIDS = 256
_ROCE_MTUS = (4096, 2048, 1024, 512, 256)
_ROCE_HEADERS = 96
_PCI_ADDRESS = re.compile(r"[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]")
# A root port and a switch's upstream port: traffic between two devices below both never passes the CPU.
SAME_SWITCH = 2


def is_software(fs: HostFs, device: str) -> bool:
    """Soft-RoCE and Soft-iWARP claim their network interface's rate, whatever the CPU can do."""
    return (
        device.startswith(("rxe", "siw"))
        or fs.optional(f"{_DEVICES}/{device}/parent") is not None
        or fs.resolve(f"{_DEVICES}/{device}").startswith("/sys/devices/virtual/")
    )


def is_iwarp(fs: HostFs, device: str) -> bool:
    return "RNIC" in (fs.optional(f"{_DEVICES}/{device}/node_type") or "")


def verbs_files(fs: HostFs, devices: Iterable[str]) -> tuple[str, ...]:
    """The device files through which these adapters are used."""
    wanted = set(devices)
    names = [name for name in fs.listdir(_VERBS) if fs.optional(f"{_VERBS}/{name}/ibdev") in wanted]
    return tuple(f"/dev/infiniband/{name}" for name in sorted(names))


def local_cpus(fs: HostFs, device: str) -> tuple[int, ...]:
    """Those on the adapter's NUMA node; from another, a healthy port measures slow."""
    ranges = re.findall(r"(\d{1,4})(?:-(\d{1,4}))?", fs.optional(f"{_DEVICES}/{device}/device/local_cpulist") or "")
    return tuple(cpu for first, last in ranges for cpu in range(int(first), int(last or first) + 1))


def pcie_gbps(fs: HostFs, device: str) -> float | None:
    """The most that the adapter's PCIe interface is built for. A link that trained lower is a fault."""
    speed = re.match(r"\d+(\.\d+)?", fs.optional(f"{_DEVICES}/{device}/device/max_link_speed") or "")
    width = fs.optional(f"{_DEVICES}/{device}/device/max_link_width") or ""
    return float(speed[0]) * int(width) if speed and width.isdecimal() else None


def roce_gid(fs: HostFs, port: Port) -> int | None:
    """The first RoCE v2 GID with an IPv4 address, or else with any. The table has holes."""
    base = f"{_DEVICES}/{port.device}/ports/{port.number}"
    fallback = None
    for index in sorted(int(name) for name in fs.listdir(f"{base}/gids") if name.isdecimal())[:_MAX_GIDS]:
        if fs.optional(f"{base}/gid_attrs/types/{index}") == "RoCE v2":
            if (fs.optional(f"{base}/gids/{index}") or "").startswith(_IPV4_GID):
                return index
            fallback = index if fallback is None else fallback
    return fallback


def roce_mtu(fs: HostFs, port: Port, gid: int | None) -> int:
    """Where the interface cannot be read, Ethernet's default, which expects the least."""
    interface = fs.optional(f"{_DEVICES}/{port.device}/ports/{port.number}/gid_attrs/ndevs/{gid or 0}")
    text = fs.optional(f"/sys/class/net/{interface}/mtu") if interface else None
    room = (int(text) if text and text.isdecimal() else 1500) - _ROCE_HEADERS
    return next((mtu for mtu in _ROCE_MTUS if mtu <= room), _ROCE_MTUS[-1])


def usable_gpus(facts: GpuFacts) -> list[Gpu]:
    """On an exclusive-mode GPU a probe would lock an arriving job out, and a MIG instance belongs to someone."""
    return [gpu for gpu in facts.gpus if gpu.uuid and gpu.pci_address and gpu.exclusive is False and gpu.mig is False]


def shared_bridges(fs: HostFs, gpu: Gpu, device: Device) -> int:
    """How many PCI bridges lie above both."""
    paths = (fs.resolve(f"/sys/bus/pci/devices/{gpu.pci_address}"), fs.resolve(f"{_DEVICES}/{device.name}"))
    return len(_PCI_ADDRESS.findall(os.path.commonpath(paths)))
