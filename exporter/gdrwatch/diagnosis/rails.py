"""Which ports carry training traffic."""

from fnmatch import fnmatchcase

from gdrwatch.diagnosis.rules import Context
from gdrwatch.model.rdma import PORT_HISTORY, RDMA, Port


def compute_rails(context: Context) -> tuple[Port, ...]:
    """The ports, up or down, that are not management ports.

    A management port is one that the operator listed, or one that at its best ran at less than half the
    rate of the node's fastest. A port that was never seen up has no rate, and is not a rail.
    """
    rdma = context.facts.get(RDMA)
    patterns = context.config.sources.rdma.management_devices
    was_up = context.history.get(PORT_HISTORY).was_up
    rates = []
    for port in rdma.ports if rdma else ():
        if (port.active or port.name in was_up) and not any(fnmatchcase(port.device, p) for p in patterns):
            best = was_up[port.name].rate_gbps if port.name in was_up else None
            rates.append((port, max(best or 0.0, (port.rate_gbps or 0.0) if port.active else 0.0)))
    fastest = max((rate for _, rate in rates), default=0.0)
    return tuple(port for port, rate in rates if not rate or rate >= fastest / 2)


def active_rails(context: Context) -> tuple[Port, ...]:
    return tuple(port for port in compute_rails(context) if port.active)
