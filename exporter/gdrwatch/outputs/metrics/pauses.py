"""Pauses of the probes. Holders come and go with every job, so none is a label."""

from collections.abc import Iterator

from prometheus_client.metrics_core import Metric

from gdrwatch.model.pauses import PAUSES
from gdrwatch.model.report import Report
from gdrwatch.outputs.metrics.families import Collector, gauge


def _collect(report: Report) -> Iterator[Metric]:
    facts = report.facts.get(PAUSES)
    if facts is None:
        return
    ends = [pause.ends_at for pause in facts.pauses if pause.ends_at is not None]
    yield gauge(
        "pause_holders",
        "How many holders have paused the probes. gdrwatch pause --list names them.",
        [({}, len({pause.holder for pause in facts.pauses}))],
    )
    yield gauge(
        "pause_nvml_released",
        "1 while a pause keeps gdrwatch away from NVML, so that nothing is known of the GPUs.",
        [({}, facts.release_nvml)],
    )
    yield gauge(
        "pause_start_timestamp_seconds",
        "When the oldest pause in force began.",
        [({}, min((pause.began.wall for pause in facts.pauses), default=None))],
    )
    yield gauge(
        "pause_end_timestamp_seconds",
        "When the last pause in force expires. There is no series while one has no expiry.",
        [({}, max(ends, default=None) if len(ends) == len(facts.pauses) else None)],
    )


COLLECTORS = (Collector(lambda report: report.facts.get(PAUSES), _collect),)
