"""The shape of a collector, and short ways to build metric families."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from msgspec import Struct
from prometheus_client.metrics_core import Metric

from gdrwatch.model.facts import Topic
from gdrwatch.model.report import Report
from gdrwatch.model.text import plain

MAX_LABEL = 128

Series = Iterable[tuple[Mapping[str, str], float | None]]


class Collector(Struct, frozen=True):
    """`collect` runs again only when the value of `inputs` changes; until then its text is reused."""

    inputs: Callable[[Report], object]
    collect: Callable[[Report], Iterable[Metric]]
    topic: Topic[Any] | None = None  # if it reads one source alone, `inputs` is skipped while that is unchanged


def gauge(name: str, description: str, series: Series) -> Metric:
    """A `gdrwatch_` gauge. A value of None makes no series, and the first of two equal label sets wins."""
    return _family(name, description, "gauge", "", series)


def counter(name: str, description: str, series: Series) -> Metric:
    """Like `gauge`; `_total` is added to the name."""
    return _family(name, description, "counter", "_total", series)


def _family(name: str, description: str, kind: str, suffix: str, series: Series) -> Metric:
    family = Metric(f"gdrwatch_{name}", description, kind)
    seen = set()
    for labels, value in series:
        clean = {label: plain(str(text), MAX_LABEL) for label, text in labels.items()}
        key = tuple(clean.items())
        if value is not None and key not in seen:
            seen.add(key)
            family.add_sample(family.name + suffix, clean, float(value))
    return family
