from gdrwatch.model.findings import Advice, FindingKind, Severity

_NOT_THE_WIRE = "A new cable or switch port will not help: loopback traffic never leaves the adapter."

BANDWIDTH_DROP = FindingKind(
    id="bandwidth_drop",
    title="A port is slower than it should be",
    meaning=(
        "Two runs in a row on an idle node fell well short of the rate that the port should reach. In loopback "
        "this measures the adapter and its PCIe path, not the wire. It clears when a later run is fast again."
    ),
    severity=Severity.WARNING,
    hold=0,
    advice={
        "adapter_or_pcie": Advice(
            fix=(
                "Check the speed and width of the adapter's PCIe link, its temperature and its firmware. If this "
                "rate is normal for the device, set it under probes.rdma.expected_gbps."
            ),
            wont_help=_NOT_THE_WIRE,
            command="sudo lspci -vv -s {address:q}",
        ),
        "gpu_path": Advice(
            fix=(
                "The way between the adapter and the GPU's memory is slow. Check for ACS redirection on the PCIe "
                "switch between them, the IOMMU's mode (iommu=pt) and the GPU's PCIe link."
            ),
            wont_help=_NOT_THE_WIRE,
            command="sudo lspci -vv | grep ACSCtl",
        ),
    },
)

_AGAIN = "gdrwatch probe {kind}"

PROBE_FAILED = FindingKind(
    id="probe_failed",
    title="A probe that used to work now fails",
    meaning=(
        "A probe failed twice in a row on an idle node where it once ran to its end, or it returned wrong data. "
        "One that never worked here raises nothing: on some healthy nodes the NICs cannot reach each other."
    ),
    severity=Severity.WARNING,
    hold=0,
    advice={
        "error": Advice(
            fix="Read the error in the evidence, and look for a change of driver, firmware or network settings.",
            command=_AGAIN,
        ),
        "timeout": Advice(
            fix="Look in the kernel log for Xid and adapter errors. A hang in the transfer can also be ACS.",
            wont_help="A longer timeout will not help if the probe used to end well within it.",
            command=_AGAIN,
        ),
        "crash": Advice(
            fix="Check that the library or program is intact and suits the driver, and read the kernel log.",
            command=_AGAIN,
        ),
        "wrong_data": Advice(
            fix="Keep jobs off this node: data was corrupted between two GPUs. Check ACS, the IOMMU and ECC errors.",
            wont_help="Restarting jobs will not help, and they may not notice.",
            command=_AGAIN,
        ),
    },
)
