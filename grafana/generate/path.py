"""The Node dashboard's row on what lies between the GPU and the wire."""

from collections.abc import Iterator

from grafana.generate import scales
from grafana.generate.panels import Panel, graph, listing, timeline
from grafana.generate.queries import NODE

# Several RDMA devices may share one address.
_NAMED = f"* on (job, cluster, instance, address) group_right () gdrwatch_pcie_device_info{{{NODE}}}"


def gpu_to_wire() -> Iterator[Panel]:
    yield graph(
        "PCIe lanes",
        "Of each GPU and NIC. An idle GPU slows its link by design.",
        {"{{device}}": f"gdrwatch_pcie_link_width{{{NODE}}} {_NAMED}"},
        scales.COUNT,
        8,
    )
    yield listing(
        "ACS redirection",
        "On bridges between GPUs and NICs. Unknown without CAP_SYS_ADMIN, and expected in a virtual machine.",
        f"gdrwatch_pcie_acs_redirect{{{NODE}}}",
        "address",
        "ACS",
        scales.Scale(words={"1": ("redirects", scales.BAD), "0": ("off", scales.GOOD)}),
        8,
    )
    yield listing(
        "Kernel events",
        "Xids and other faults in the kernel's log, since boot.",
        f"gdrwatch_kernel_events_total{{{NODE}}}",
        "kind pci_address code",
        "lines",
        scales.COUNT,
        8,
    )
    links = {"GPU {{gpu}}": f"gdrwatch_gpu_nvlinks_up{{{NODE}}}"}
    yield graph("NVLinks up", "Every GPU should have the same number.", links, scales.COUNT, 6)
    fabric = {"GPU {{gpu}}": f"gdrwatch_gpu_fabric_ready{{{NODE}}}"}
    yield timeline(
        "NVLink fabric", "As the fabric manager set it up.", fabric, scales.yes_or_no("ready", "not ready"), 6
    )
    members = {"{{device}} {{interface}}": f"gdrwatch_rdma_bond_member_up{{{NODE}}}"}
    yield timeline(
        "Bond members", "A bond stays active with a member down.", members, scales.yes_or_no("up", "down"), 6
    )
    mtu = f"gdrwatch_rdma_interface_mtu_bytes{{{NODE}}}"
    yield listing(
        "MTU", "RoCE needs about 4,200 for its largest packets.", mtu, "device interface", "bytes", scales.COUNT, 6
    )
