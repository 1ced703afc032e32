"""Ports that were up and no longer are."""

from collections.abc import Iterator

from gdrwatch.diagnosis.rails import compute_rails
from gdrwatch.diagnosis.rules import Context, Recorder, Rule
from gdrwatch.model.catalogue.rdma import RDMA_PORT_DOWN
from gdrwatch.model.findings import Blind, Finding, Severity
from gdrwatch.model.rdma import PORT_HISTORY, RDMA, Port, PortHistory, SeenPort

_LINK_UP = 5
_INIT_OR_ARMED = (2, 3)


def _remember_ports(history: PortHistory, context: Context) -> PortHistory:
    rdma = context.facts.get(RDMA)
    was_up = dict(history.was_up)
    for port in rdma.ports if rdma else ():
        if port.active:
            best = was_up[port.name].rate_gbps if port.name in was_up else None
            was_up[port.name] = SeenPort(max(best or 0.0, port.rate_gbps or 0.0) or None)
    return PortHistory(was_up)


def _judge_ports(context: Context) -> Iterator[Finding | Blind]:
    rdma = context.facts.get(RDMA)
    if rdma is None:
        yield RDMA_PORT_DOWN.blind()
        return
    was_up = context.history.get(PORT_HISTORY).was_up
    rails = {port.name for port in compute_rails(context)}
    readable = {port.name: port for port in rdma.ports if port.state is not None}
    for name in was_up.keys() - readable.keys():
        if name.rpartition("/")[0] not in rdma.excluded:
            yield RDMA_PORT_DOWN.blind(name)
    for port in readable.values():
        if not port.active:
            yield _down(port, port.name in was_up, port.name in rails)


def _down(port: Port, was_up: bool, is_rail: bool) -> Finding:
    if not was_up:
        cause, severity, story = "never_up", Severity.INFO, "has not been seen up"
    else:
        unmanaged = port.state in _INIT_OR_ARMED and port.physical_state == _LINK_UP
        cause = "no_subnet_manager" if unmanaged else "no_link"
        severity = Severity.CRITICAL if is_rail else Severity.WARNING
        story = "was active before" if is_rail else "was active before, as a management port"
    return RDMA_PORT_DOWN.found(
        port.name,
        f"{port.name} is {port.state_name} and {story}.",
        [f"state {port.state_name}, physical state {port.physical_state_name or 'unknown'}"],
        cause=cause,
        severity=severity,
        port=port.name,
        device=port.device,
        number=port.number,
    )


RECORDERS = (Recorder(PORT_HISTORY, _remember_ports),)
RULES = (Rule("links", (RDMA_PORT_DOWN,), _judge_ports),)
