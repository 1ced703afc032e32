"""Trees built to real machines' layouts must give those machines' distances."""

import re
from xml.etree import ElementTree

import pytest

from gdrwatch.model.topology import DEFAULT_TOPOLOGY_FILE
from tests.support.components import corpus_cases
from tests.support.layouts import HDR, Node, config_space

NAMES = ("PIX", "PXB", "PHB", "NODE", "SYS")


def cases(prefix):
    return [case for case in corpus_cases("topology") if case.id.startswith(prefix)]


def distances(layout):
    return {(gpu.name, nic.name): gpu.distance(nic).name for gpu in layout.gpus for nic in layout.nics}


def groups(devices, table, farthest):
    """Sets of devices joined by paths no longer than `farthest`."""
    found = []
    for device in devices:
        near = [g for g in found if any(table.get((device, d)) in NAMES[: NAMES.index(farthest) + 1] for d in g)]
        found = [group for group in found if group not in near] + [[device, *(d for group in near for d in group)]]
    return found


@pytest.mark.parametrize("case", cases("smi"))
def test_nvidia_smi_tables(tmp_path, watch, case):
    header, *rows = (line.split() for line in (case / "input.txt").read_text().splitlines() if line.strip())
    devices = [word for word in header if re.fullmatch(r"(GPU|NIC)\d+", word)]
    table = {(row[0], d): path for row in rows if row[0] in devices for d, path in zip(devices, row[1:], strict=False)}
    expected = {pair: path for pair, path in table.items() if (pair[0][:3], pair[1][:3]) == ("GPU", "NIC")}
    table = expected | {(nic, gpu): path for (gpu, nic), path in expected.items()}
    node = Node(tmp_path)
    for numa, local in enumerate(groups(devices, table, "NODE")):
        for switched in groups(local, table, "PXB"):
            top, inner = node.root_port(numa), groups(switched, table, "PIX")
            ports = node.switch(top, len(inner), numa) if len(inner) > 1 else [top]
            for port, group in zip(ports, inner, strict=True):
                slots = node.switch(port, len(group), numa) if len(switched) > 1 else [port]
                for slot, name in zip(slots, group, strict=True):
                    if name.startswith("GPU"):
                        node.gpu(slot, numa=numa, address=f"0001:{int(name[3:]):02x}:00.0")
                    else:
                        node.nic(slot, name, numa=numa)
    seen = watch(node)
    assert expected
    assert distances(seen.layout) == expected
    assert seen.warnings == set()
    beside = {nic for (_, nic), path in expected.items() if path in NAMES[:2]}
    assert set(seen.having("compute")) == (beside or set(node.rails))


@pytest.mark.parametrize("case", cases("nccl-xml"))
def test_topology_files(tmp_path, watch, case):
    text = (case / "input.txt").read_text()
    node, seats = Node(tmp_path, virtual=True), {}
    for cpu in ElementTree.fromstring(text):
        for switch in cpu:
            for device in switch:
                address, net = device.get("busid"), device.find("nic/net")
                seats[address] = (cpu, switch)
                if device.get("class").startswith("0x03"):
                    node.gpu("pci0000:00", address=address, numa=-1)
                else:
                    node.nic("pci0000:00", f"ib{len(seats)}" if net is None else net.get("name"), address=address)
    node.write({DEFAULT_TOPOLOGY_FILE.lstrip("/"): text})
    layout = watch(node).layout
    assert len(layout.gpus) == len(layout.nics) == 8
    for gpu in layout.gpus:
        for nic in layout.nics:
            ours, theirs = seats[gpu.address], seats[nic.address]
            assert gpu.distance(nic).name == ("PIX" if ours == theirs else "PHB" if ours[0] is theirs[0] else "SYS")


@pytest.mark.parametrize("case", cases("lspci-h100"))
def test_a_healthy_host_with_acs_and_slow_links_off_the_path(tmp_path, watch, case):
    node, bridges = Node(tmp_path), {}
    for block in (case / "input.txt").read_text().strip().split("\n\n"):
        address, title = f"0000:{block[:7]}", block.partition("\n")[0]
        parent = bridges.get(block[:2], f"pci0000:{block[:2]}")
        best, now = re.findall(r"Lnk(?:Cap|Sta):.*?Speed ([\d.]+)GT/s.*?Width x(\d+)", block)
        link = {"address": address, "speed": float(best[0]), "width": best[1]}
        if "3D controller" in title:
            node.gpu(parent, **link)
        elif "ConnectX-7" in title:
            node.nic(parent, "mlx5_0", link_layer="Ethernet", **link)
        elif "ConnectX-6" in title:
            node.nic(parent, "mlx5_1", rate=HDR, link_layer="Ethernet", **link)
        else:
            node.function(parent, ("0x060400", "0x1000", "0xc030"), **link)
        acs = 0x1D if re.search(r"ACSCtl:.*ReqRedir\+", block) else 0
        node.set_pci(address, current_link_speed=f"{now[0]} GT/s", current_link_width=now[1])
        node.set_pci(address, config=config_space("downstream", acs))
        bridges |= dict.fromkeys(re.findall(r"secondary=(\w\w)", block), address)
    seen = watch(node)
    assert distances(seen.layout) == {("GPU0", "mlx5_0"): "PIX", ("GPU0", "mlx5_1"): "PIX"}
    assert not [warning for warning in seen.warnings if warning[0].startswith(("pcie", "acs"))]
