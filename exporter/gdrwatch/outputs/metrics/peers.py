"""The peer protocol's own metrics, and why probes were skipped."""

from collections.abc import Iterator

from prometheus_client.metrics_core import Metric

from gdrwatch.model.probes import ANSWERED, PEERS, PROBES, Refusal
from gdrwatch.model.report import Report
from gdrwatch.outputs.metrics.families import Collector, counter, gauge


def _skips(report: Report) -> dict[str, dict[str, int]]:
    local, peers = report.facts.get(PROBES), report.facts.get(PEERS)
    return (local.skips if local else {}) | (peers.skips if peers else {})


def _collect_skips(report: Report) -> Iterator[Metric]:
    yield counter(
        "probe_skips",
        "Probe runs that were skipped or gave way, by reason. A series starts with its first skip.",
        (
            ({"probe": probe, "reason": reason}, count)
            for probe, reasons in sorted(_skips(report).items())
            for reason, count in sorted(reasons.items())
        ),
    )


def _collect_port(report: Report) -> Iterator[Metric]:
    peers = report.facts.get(PEERS)
    if peers is None:
        return
    yield gauge("peer_listening", "1 while the peer protocol's port is open.", [({}, peers.listening)])
    yield gauge("peer_keys", "Keys in fabric.secret_file; 0 while it cannot be used.", [({}, peers.keys)])
    yield counter(
        "peer_requests",
        "Requests on the peer port: answered, or else why they were refused.",
        (({"result": result}, peers.requests.get(result, 0)) for result in (ANSWERED, *Refusal)),
    )


COLLECTORS = (Collector(_skips, _collect_skips), Collector(lambda report: report.facts.get(PEERS), _collect_port))
