"""RDMA devices and their ports. None always means "could not be read"."""

from collections.abc import Iterator
from functools import cached_property

from msgspec import Struct

from gdrwatch.model.facts import Topic
from gdrwatch.model.history import Memory

ACTIVE = 4
ACTIVE_DEFER = 5
STATE_NAMES = {0: "NOP", 1: "DOWN", 2: "INIT", 3: "ARMED", ACTIVE: "ACTIVE", ACTIVE_DEFER: "ACTIVE_DEFER"}

BYTES_PER_GIGABIT = 1e9 / 8
MAX_BOOT_GRACE = 1800.0
MAX_DROPS = 100


class Netdev(Struct, frozen=True, kw_only=True):
    """The Ethernet interface under a RoCE port, or one member of its bond."""

    name: str
    mtu: int | None = None
    carrier_drops: int | None = None
    up: bool | None = None  # read for a bond's members only
    members: tuple["Netdev", ...] = ()

    @property
    def physical(self) -> tuple["Netdev", ...]:
        return self.members or (self,)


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
    netdev: Netdev | None = None  # None too on InfiniBand, and when it is in another network namespace

    @property
    def name(self) -> str:
        return f"{self.device}/{self.number}"

    @property
    def active(self) -> bool:
        return self.state in (ACTIVE, ACTIVE_DEFER)

    @property
    def state_name(self) -> str:
        return "unknown" if self.state is None else STATE_NAMES.get(self.state, str(self.state))

    @property
    def bytes_sent(self) -> int | None:
        return self._bytes("port_xmit_data", "tx_bytes")

    @property
    def bytes_received(self) -> int | None:
        return self._bytes("port_rcv_data", "rx_bytes")

    @property
    def bytes_moved(self) -> int | None:
        sent, received = self.bytes_sent, self.bytes_received
        return None if sent is None or received is None else sent + received

    def _bytes(self, in_words: str, in_bytes: str) -> int | None:
        """The standard counters count four-byte words. EFA has only hw_counters, which count bytes."""
        if in_words in self.counters and in_words not in self.saturated:
            return self.counters[in_words] * 4
        return self.hw_counters.get(in_bytes)


class Device(Struct, frozen=True, kw_only=True):
    name: str
    firmware: str | None = None
    board_id: str | None = None
    hca_type: str | None = None
    node_guid: str | None = None
    pci_address: str | None = None
    ports: tuple[Port, ...] = ()
    software: bool = False  # Soft-RoCE or soft iWARP, whose rate is only a claim
    iwarp: bool = False
    virtual_function: bool = False  # as its host sees it; these come and go by design


class RdmaFacts(Struct, frozen=True, dict=True):
    devices: tuple[Device, ...] = ()
    unread: tuple[str, ...] = ()  # devices that are there but did not answer
    excluded: tuple[str, ...] = ()  # devices that the operator ruled out; never opened
    lent: tuple[str, ...] = ()  # PCI addresses of adapters that may be in a container's RDMA namespace
    uptime: float | None = None  # seconds since boot, and None once past MAX_BOOT_GRACE

    @property
    def ports(self) -> Iterator[Port]:
        return (port for device in self.devices for port in device.ports)

    @cached_property
    def by_name(self) -> dict[str, tuple[Device, Port]]:
        return {port.name: (device, port) for device in self.devices for port in device.ports}

    @cached_property
    def active(self) -> dict[str, Port]:
        return {name: port for name, (_, port) in self.by_name.items() if port.active}


class Drop(Struct, frozen=True):
    at: float  # Unix time of the reading that showed it
    count: int = 1


class Symptom(Struct, frozen=True):
    """A rate that the daemon found past its limit."""

    finding: str
    cause: str
    counter: str
    detail: str
    job: str = ""


class SeenPort(Struct, frozen=True, omit_defaults=True):
    rate_gbps: float | None = None  # the best rate at which it was seen active
    guid: str | None = None
    pci_address: str | None = None
    rail: bool = True  # kept for when the device is gone and can no longer be classed
    transient: bool = False  # a virtual function, which is forgotten when it goes
    accepted: bool = False  # its rate is right, whatever its siblings'
    drops: tuple[Drop, ...] = ()
    symptoms: tuple[Symptom, ...] = ()


class PortHistory(Struct, frozen=True):
    # By present name. A vanished port whose name another has taken is under `<PCI address or GUID>/<number>`.
    was_up: dict[str, SeenPort] = {}
    unused: tuple[str, ...] = ()  # ports that were down when the operator accepted the node
    gpus: tuple[str, ...] = ()  # PCI addresses, from when the node had the most
    measured_at: float | None = None  # Unix time, to a few minutes, at which a daemon last judged rates


RDMA = Topic("rdma", RdmaFacts)
PORT_HISTORY = Memory("rdma_ports", PortHistory)
