"""The body of /metrics, rendered and compressed ahead of the scrape."""

import logging
import time
import zlib
from collections.abc import Callable, Iterable, Sequence
from enum import Enum

from prometheus_client import exposition
from prometheus_client.metrics_core import Metric
from prometheus_client.openmetrics import exposition as openmetrics
from prometheus_client.utils import floatToGoString

from gdrwatch.model.report import Report
from gdrwatch.outputs.metrics.families import Collector

log = logging.getLogger(__name__)

_END = b"# EOF\n"
_GZIP_WINDOW = 31
_WANTED_FOR = 75.0  # a little over the minute at which Prometheus scrapes by default
_number: Callable[[float], str] = floatToGoString


class Format(Enum):
    TEXT = "text/plain; version=0.0.4; charset=utf-8"
    OPENMETRICS = "application/openmetrics-text; version=1.0.0; charset=utf-8"


class _Part:
    """One collector's families, and their text in each format that was asked for."""

    def __init__(self, inputs: object, families: Iterable[Metric]) -> None:
        self.inputs = inputs
        self._families = [family for family in families if family.samples]
        self._series = [(sample.name, sample.labels) for family in self._families for sample in family.samples]
        self._texts: dict[Format, bytes] = {}

    def reuse_labels(self, before: "_Part", forms: Iterable[Format]) -> None:
        """Mostly only the values have moved, and escaping the same labels again is what costs."""
        if before._series == self._series:
            self._texts = {form: self._with_own_values(before._texts[form]) for form in forms if form in before._texts}

    def _with_own_values(self, text: bytes) -> bytes:
        values = (_number(sample.value).encode() for family in self._families for sample in family.samples)
        lines = text.split(b"\n")[:-1]
        return b"".join(
            line + b"\n" if line.startswith(b"#") else b"%b %b\n" % (line.rpartition(b" ")[0], next(values))
            for line in lines
        )

    def collect(self) -> list[Metric]:
        return self._families

    def text(self, form: Format) -> bytes:
        if form not in self._texts:
            encode = exposition.generate_latest if form is Format.TEXT else openmetrics.generate_latest
            self._texts[form] = encode(self).removesuffix(_END)
        return self._texts[form]


class _Page:
    def __init__(self, parts: Sequence[_Part]) -> None:
        self.parts = parts
        self._bodies: dict[tuple[Format, bool], bytes] = {}

    def body(self, form: Format, compressed: bool) -> bytes:
        if (form, compressed) not in self._bodies:
            if compressed:
                packer = zlib.compressobj(1, wbits=_GZIP_WINDOW)
                body = packer.compress(self.body(form, False)) + packer.flush()
            else:
                body = b"".join(part.text(form) for part in self.parts) + (_END if form is Format.OPENMETRICS else b"")
            self._bodies[form, compressed] = body
        return self._bodies[form, compressed]


class Exposition:
    """One thread updates it, and any may read it. Only the forms that clients asked for lately are kept ready."""

    def __init__(self, collectors: Sequence[Collector]) -> None:
        self._collectors = collectors
        self._page = _Page([_Part(object(), ()) for _ in collectors])
        self._report: Report | None = None
        self._wanted_until = {(form, compressed): 0.0 for form in Format for compressed in (False, True)}
        self._failing: set[Collector] = set()

    def update(self, report: Report) -> None:
        now = time.monotonic()
        wanted = [key for key, until in self._wanted_until.items() if now < until]
        forms = {form for form, _ in wanted}
        pairs = zip(self._collectors, self._page.parts, strict=True)
        page = _Page([self._part(collector, before, report, forms) for collector, before in pairs])
        for form, compressed in wanted:
            page.body(form, compressed)
        self._page, self._report = page, report

    def body(self, form: Format, compressed: bool) -> bytes:
        self._wanted_until[form, compressed] = time.monotonic() + _WANTED_FOR
        return self._page.body(form, compressed)

    def _part(self, collector: Collector, before: _Part, report: Report, forms: Iterable[Format]) -> _Part:
        topic, last = collector.topic, self._report
        if topic and last and report.facts.reading(topic).value is last.facts.reading(topic).value:
            return before
        try:
            inputs = collector.inputs(report)
            if inputs == before.inputs:
                return before
            part = _Part(inputs, collector.collect(report))
            part.reuse_labels(before, forms)
            return part
        except Exception:
            if collector not in self._failing:
                self._failing.add(collector)
                log.exception("some metrics could not be rendered, and are left out")
            return _Part(object(), ())
