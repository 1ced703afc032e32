"""The probes' metrics."""

from collections.abc import Iterator

from prometheus_client.metrics_core import Metric

from gdrwatch.model.probes import PROBES, Outcome, ProbeName, Target
from gdrwatch.model.report import Report
from gdrwatch.outputs.metrics.families import Collector, counter, gauge


def _labels(target: Target) -> dict[str, str]:
    return {
        "probe": target.probe,
        "device": target.device or "",
        "port": "" if target.port is None else str(target.port),
        "memory": target.memory or "",
        "library": target.library or "",
    }


def _collect(report: Report) -> Iterator[Metric]:
    probes = report.facts.get(PROBES)
    if probes is None:
        return
    yield gauge(
        "probe_bandwidth_bytes_per_second",
        "What the latest probe measured; for NCCL, bus bandwidth. Loopback tests the adapter and PCIe, not the wire.",
        ((_labels(result.target), result.bandwidth) for result in probes.readings),
    )
    yield gauge(
        "probe_bandwidth_ratio",
        "The latest probe's bandwidth as a share of the expected rate, where there is one.",
        ((_labels(result.target), result.ratio) for result in probes.readings),
    )
    yield counter(
        "probe_runs",
        "Probe runs by outcome: ok, slow, broken, unsupported or skipped.",
        (
            ({"probe": probe, "outcome": outcome}, probes.runs.get(probe, {}).get(outcome, 0))
            for probe in ProbeName
            for outcome in Outcome
        ),
    )
    completed: dict[ProbeName, float] = {}
    for record in probes.history.targets.values():
        if record.completed_at is not None:
            completed[record.target.probe] = max(record.completed_at, completed.get(record.target.probe, 0))
    yield gauge(
        "probe_last_success_timestamp_seconds",
        "When this probe last ran to its end on any target, whether fast or slow.",
        (({"probe": probe}, moment) for probe, moment in sorted(completed.items())),
    )


COLLECTORS = (Collector(lambda report: report.facts.get(PROBES), _collect),)
