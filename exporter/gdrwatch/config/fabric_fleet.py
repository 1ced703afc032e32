"""The parts of the `fabric` section that concern the fleet, under the keys `members`, `pairing` and `baseline`."""

from typing import Annotated

from msgspec import Meta

from gdrwatch.config.fields import Interval, Ratio, Section, Text
from gdrwatch.model.hostlist import MAX_MEMBERS, count_hosts, parse_member

Hostlist = Annotated[str, Meta(min_length=1, max_length=65536, extra={"several": True})]
Leaf = Annotated[str, Meta(min_length=1, max_length=64)]


class MembersConfig(Section, frozen=True, kw_only=True):
    hosts: tuple[Hostlist, ...] = ()
    """Members as Slurm hostlists, such as `gpu[001-128]`. A name may end in the `:port` of its peer protocol."""
    leaves: dict[Leaf, tuple[Hostlist, ...]] = {}
    """More members, as hostlists by the name of their leaf switch or rack."""
    files: tuple[Text, ...] = ()
    """Prometheus `file_sd` files, in JSON or YAML, as paths or shell patterns."""
    leaf_labels: tuple[Text, ...] = ("leaf", "rack")
    """The labels in those files that name a member's leaf. The first that is set counts."""
    use_file_ports: bool = False
    """Whether the ports in those files are the peer protocol's. By default they are Prometheus's, and ignored."""
    dns: tuple[Text, ...] = ()
    """Names whose every address is a member, such as a headless Kubernetes service."""
    refresh_interval: Interval = 60.0
    """Time between two readings of the files and DNS names."""
    this_node: Text | None = None
    """This node as the list names it. By default it is found by its host name or one of its addresses."""

    def __post_init__(self) -> None:
        hostlists = [*self.hosts, *(hostlist for several in self.leaves.values() for hostlist in several)]
        if sum(count_hosts(hostlist) for hostlist in hostlists) > 2 * MAX_MEMBERS:
            raise ValueError(f"there may be at most {MAX_MEMBERS} members")
        for name in (*self.dns, *filter(None, [self.this_node])):
            parse_member(name)

    @property
    def configured(self) -> bool:
        return bool(self.hosts or self.leaves or self.files or self.dns)


class PairingConfig(Section, frozen=True, kw_only=True):
    interval: Interval = 7200.0
    """Time between two probes of one rail. Being another node's peer counts as one."""
    slot: Interval = 120.0
    """How long one set of nodes has its turn. It should hold a probe of every rail."""
    max_fleet_share: Ratio = 0.2
    """The most of the fleet that starts probes in one slot, rounded up to a whole pair."""
    retry_interval: Interval = 15.0
    """The wait before asking more peers, when none was free."""
    candidates: Annotated[int, Meta(ge=1, le=64)] = 8
    """How many peers are asked in one attempt."""


class BaselineConfig(Section, frozen=True, kw_only=True):
    min_runs: Annotated[int, Meta(ge=2, le=64)] = 8
    """How many good runs make a baseline. Until then a port is judged by its expected rate alone."""
    window: Annotated[int, Meta(ge=2, le=256)] = 48
    """How many good runs a baseline is the median of."""
    min_drop: Annotated[float, Meta(gt=0, lt=1)] = 0.15
    """A run is slow only if it is at least this share below the baseline."""
    deviations: Annotated[float, Meta(ge=0, le=100)] = 4.0
    """It must also be this many of the baseline's standard deviations below it."""
    max_drop: Annotated[float, Meta(gt=0, lt=1)] = 0.7
    """A run this share below the baseline is slow however noisy the port is."""
    all_rails_ratio: Ratio = 0.8
    """All rails at once are slow below this share of the sum of their single rates."""

    def __post_init__(self) -> None:
        if self.window < self.min_runs:
            raise ValueError("window must be at least min_runs")
        if self.max_drop < self.min_drop:
            raise ValueError("max_drop must be at least min_drop")
