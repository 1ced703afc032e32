"""The shape of a probe, and what a planner is given to make one from."""

from collections.abc import Callable

from msgspec import Struct

from gdrwatch.config.schema import Config
from gdrwatch.model.facts import Facts
from gdrwatch.model.gpu import GPU, Gpu
from gdrwatch.model.probes import ProbeResult, Target
from gdrwatch.model.rdma import RDMA, Device, Port
from gdrwatch.probes import hardware, idle
from gdrwatch.probes.failures import ProbeError, SkippedError, UnsupportedError
from gdrwatch.probes.launcher import Launcher, Run
from gdrwatch.system.hostfs import HostFs


class Probe(Struct, frozen=True, kw_only=True):
    target: Target
    measure: Callable[[Run], ProbeResult]  # raises ProbeError
    timeout: float
    ports: tuple[str, ...]  # that must be quiet
    gpus: tuple[str, ...] = ()  # UUIDs of those that it uses
    hardware: str | None = None


class Obstacle(Struct, frozen=True):
    """A target that cannot be probed as things are."""

    target: Target
    error: ProbeError


Plan = list[Probe | Obstacle]


class Site(Struct, frozen=True):
    facts: Facts
    config: Config
    active_rails: frozenset[str]
    fs: HostFs
    launcher: Launcher

    def rails(self) -> list[tuple[Device, Port]]:
        """The active ports that carry jobs. Raises ProbeError if there are none."""
        if self.facts.absent(RDMA):
            raise UnsupportedError("no_device", "this node has no RDMA device")
        rdma = self.facts.get(RDMA)
        if rdma is None:
            raise SkippedError("unknown", idle.unread(self.facts.reading(RDMA)))
        rails = [(device, port) for device in rdma.devices for port in device.ports if port.name in self.active_rails]
        if not rails:
            raise SkippedError("port_down", "no RDMA port is active, management and excluded ones aside")
        return rails

    def gpus(self) -> list[Gpu]:
        """The GPUs that a probe may use. Raises ProbeError if there are none."""
        if idle.has_no_gpu(self.facts):
            raise UnsupportedError("no_gpu", "this node has no NVIDIA GPU")
        found = self.facts.get(GPU)
        if found is None:
            raise SkippedError("unknown", idle.unread(self.facts.reading(GPU)))
        usable = hardware.usable_gpus(found)
        if not usable:
            raise SkippedError("gpu_mode", "every GPU is in exclusive or MIG mode, or did not say")
        return usable
