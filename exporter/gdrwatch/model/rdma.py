"""RDMA devices and their ports. None always means "could not be read"."""

from collections.abc import Iterator

from msgspec import Struct

from gdrwatch.model.facts import Topic
from gdrwatch.model.history import Memory

ACTIVE = 4
ACTIVE_DEFER = 5
STATE_NAMES = {0: "NOP", 1: "DOWN", 2: "INIT", 3: "ARMED", ACTIVE: "ACTIVE", ACTIVE_DEFER: "ACTIVE_DEFER"}


class Port(Struct, frozen=True, kw_only=True):
    device: str
    number: int
    state: int | None = None
    physical_state: int | None = None
    physical_state_name: str | None = None
    rate_gbps: float | None = None  # means nothing unless the port is active
    link_layer: str | None = None
    counters: dict[str, int] = {}  # `counters/` and `counters_ext/`, in sysfs names and units
    hw_counters: dict[str, int] = {}
    saturated: frozenset[str] = frozenset()  # counters stuck at their maximum

    @property
    def name(self) -> str:
        return f"{self.device}/{self.number}"

    @property
    def active(self) -> bool:
        return self.state in (ACTIVE, ACTIVE_DEFER)

    @property
    def state_name(self) -> str:
        return "unknown" if self.state is None else STATE_NAMES.get(self.state, str(self.state))


class Device(Struct, frozen=True, kw_only=True):
    name: str
    firmware: str | None = None
    board_id: str | None = None
    hca_type: str | None = None
    node_guid: str | None = None
    pci_address: str | None = None
    ports: tuple[Port, ...] = ()


class RdmaFacts(Struct, frozen=True):
    devices: tuple[Device, ...] = ()
    unread: tuple[str, ...] = ()  # devices that are there but did not answer
    excluded: tuple[str, ...] = ()  # devices that the operator ruled out; never opened

    @property
    def ports(self) -> Iterator[Port]:
        return (port for device in self.devices for port in device.ports)


class SeenPort(Struct, frozen=True):
    rate_gbps: float | None = None  # the best rate at which it was seen active


class PortHistory(Struct, frozen=True):
    was_up: dict[str, SeenPort] = {}


RDMA = Topic("rdma", RdmaFacts)
PORT_HISTORY = Memory("rdma_ports", PortHistory)
