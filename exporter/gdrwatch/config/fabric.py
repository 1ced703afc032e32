"""The `fabric` section."""

import ipaddress
import re
from typing import Annotated

from msgspec import Meta

from gdrwatch.config.fabric_fleet import BaselineConfig, MembersConfig, PairingConfig
from gdrwatch.config.fields import Duration, Interval, Section, Text
from gdrwatch.model.probes import MAX_NCCL_BYTES, MAX_RAILS, MAX_TRANSFER_SECONDS, MIN_NCCL_BYTES

_MAX_LIBRARIES = 16

Name = Annotated[str, Meta(min_length=1, max_length=64)]


def _require_whole_seconds(duration: float) -> None:
    if not 1 <= duration <= MAX_TRANSFER_SECONDS or duration % 1:
        raise ValueError(f"duration must be a whole number of seconds, from 1 to {MAX_TRANSFER_SECONDS}")


class PeerRdmaConfig(Section, frozen=True, kw_only=True):
    duration: Duration = 1.0
    """How long each transfer on one rail lasts, in whole seconds. The other settings are those of `probes.rdma`."""
    first_control_port: Annotated[int, Meta(ge=1024, le=65536 - MAX_RAILS)] | None = None
    """For a firewall: `ib_write_bw` listens on this TCP port and the next ones, one a rail. By default on any."""

    def __post_init__(self) -> None:
        _require_whole_seconds(self.duration)


class AllRailsConfig(Section, frozen=True, kw_only=True):
    enabled: bool = True
    """Whether to drive all rails at once on a schedule."""
    interval: Interval = 86400.0
    """Time between two such probes."""
    duration: Duration = 8.0
    """How long all rails send together. The first and last quarter are not measured, which covers uneven starts."""

    def __post_init__(self) -> None:
        _require_whole_seconds(self.duration)


class PeerLibraryConfig(Section, frozen=True, kw_only=True):
    path: Text
    """The library's absolute path on this node."""
    variables: dict[Name, Annotated[str, Meta(max_length=4096)]] = {}
    """More environment variables, which override `/etc/nccl.conf`."""

    def __post_init__(self) -> None:
        if not self.path.startswith("/"):
            raise ValueError("path must be absolute")
        for name, value in self.variables.items():
            if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) or "\0" in value:
                raise ValueError(f"{name!r} cannot be set as an environment variable")


class PeerNcclConfig(Section, frozen=True, kw_only=True):
    enabled: bool = True
    """Whether to run the two-node all-reduce and all-to-all on a schedule."""
    interval: Interval = 21600.0
    """Time between two probes of one library."""
    size_bytes: Annotated[int, Meta(ge=MIN_NCCL_BYTES, le=MAX_NCCL_BYTES)] = 256 * 1024 * 1024
    """The size of each GPU's buffer."""
    libraries: dict[Name, PeerLibraryConfig] = {}
    """Libraries, by a name that both nodes use. By default the given and system ones, each named by its version."""

    def __post_init__(self) -> None:
        if len(self.libraries) > _MAX_LIBRARIES:
            raise ValueError(f"there may be at most {_MAX_LIBRARIES} libraries")


class FabricConfig(Section, frozen=True, kw_only=True):
    secret_file: Text | None = None
    """A file of shared keys, one a line, read again when it changes. Without it, there are no peers."""
    port: Annotated[int, Meta(ge=1, le=65535)] = 9402
    """The TCP port of the peer protocol, here and on every member that names no other."""
    listen_address: Text | None = None
    """The IP address to listen on. By default every one."""
    members: MembersConfig = MembersConfig()
    """The nodes that probe each other. With none, this node only answers."""
    rails: dict[Text, Name] = {}
    """Rail names, by device (`mlx5_0`) or port (`mlx5_0/1`). By default rails are matched by subnet or PCI position."""
    pairing: PairingConfig = PairingConfig()
    """When each rail is probed, and with whom."""
    baseline: BaselineConfig = BaselineConfig()
    """When a run counts as slow for its port."""
    rdma: PeerRdmaConfig = PeerRdmaConfig()
    """`ib_write_bw` on one rail, both ways, from host and from GPU memory."""
    all_rails: AllRailsConfig = AllRailsConfig()
    """Every rail at once, against the sum of the single rails."""
    nccl: PeerNcclConfig = PeerNcclConfig()
    """NCCL between two nodes."""

    def __post_init__(self) -> None:
        try:
            ipaddress.ip_address(self.listen_address or "::")
        except ValueError:
            raise ValueError("listen_address must be an IP address, with no port") from None
