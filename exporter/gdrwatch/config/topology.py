"""The `sources.topology` section."""

from typing import Annotated, Literal

from msgspec import Meta

from gdrwatch.config.fields import BEAT, Interval, SourceSection, Word


class TopologyConfig(SourceSection, frozen=True, kw_only=True):
    interval: Interval = BEAT
    """How often the links of GPUs and NICs are read. ACS, AER and links between switches take five intervals."""
    compute_devices: tuple[Word, ...] = ()
    """The RDMA devices that carry training traffic, as shell patterns. When set, no other device is a rail."""
    platform: Literal["auto", "bare_metal", "virtual"] = "auto"
    """Whether this is a virtual machine, where ACS and IOMMU translation are expected and bridges are emulated."""
    corrected_errors: Annotated[int, Meta(ge=1)] = 100
    """How many corrected errors or replays on one PCIe link in ten minutes raise `pcie_errors`."""
