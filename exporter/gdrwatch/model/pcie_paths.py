"""The links and switch ports that data crosses between a GPU and a NIC. A topology file has no say here."""

from msgspec import Struct

from gdrwatch.model.topology import Endpoint, Function, LinkMode


class Link(Struct, frozen=True):
    lower: Function
    upper: Function | None  # None where sysfs shows no port above

    @property
    def ends(self) -> tuple[str, ...]:
        return (self.lower.address, self.upper.address) if self.upper else (self.lower.address,)

    @property
    def best(self) -> LinkMode | None:
        """What both ends can do."""
        lower, upper = self.lower.best, self.upper.best if self.upper else None
        return LinkMode(min(lower.speed, upper.speed), min(lower.width, upper.width)) if lower and upper else None


def links_above(endpoint: Endpoint) -> list[Link]:
    """From its own up to the CPU. Inside a switch, between its upstream and downstream ports, there is no link."""
    chain = endpoint.chain
    return [Link(chain[at], chain[at - 1] if at else None) for at in range(len(chain) - 1, -1, -2)]


def links_toward(origin: Endpoint, other: Endpoint) -> list[Link]:
    """Those that data climbs from `origin` before it turns down to `other`."""
    return [link for link in links_above(origin) if link.lower not in other.chain]


def switch_ports(gpu: Endpoint, nic: Endpoint) -> list[str]:
    """The ports at which ACS could divert their traffic; none if it goes through the CPU in any case."""
    if not any(link.lower in nic.chain for link in links_above(gpu)):
        return []
    return [link.upper.address for link in links_toward(gpu, nic) + links_toward(nic, gpu) if link.upper]
