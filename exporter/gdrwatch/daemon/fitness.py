"""Answers a scheduler's health check from the daemon's latest report."""

from collections.abc import Iterator

from gdrwatch.model.alerts import AlertState
from gdrwatch.model.facts import SourceState
from gdrwatch.model.findings import Finding, Scope, Severity
from gdrwatch.model.fitness import Fitness
from gdrwatch.model.pauses import NVML_RELEASED
from gdrwatch.model.report import Report


def fitness(report: Report) -> Fitness:
    pending = (alert.finding for alert in report.alerts if alert.state is AlertState.PENDING)
    return Fitness(
        faults=tuple(filter(_may_drain, report.findings)),
        suspects=tuple(finding.id for finding in pending if _may_drain(finding)),
        doubts=tuple(_doubts(report)),
        silenced=bool(report.silences),
    )


def _may_drain(finding: Finding) -> bool:
    return finding.severity is Severity.CRITICAL and finding.scope is Scope.NODE


def _doubts(report: Report) -> Iterator[str]:
    for reading in report.facts:
        if reading.faulty or reading.state is SourceState.PENDING:
            yield f"the {reading.source} source is {reading.state}"
        elif reading.detail == NVML_RELEASED:
            yield NVML_RELEASED
    yield from (f"the rule {name} failed" for name in report.failed_rules)
    if not report.state_ok:
        yield "the daemon cannot keep its history"
