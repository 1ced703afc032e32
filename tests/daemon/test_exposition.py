import zlib
from types import SimpleNamespace
from unittest.mock import Mock

from hypothesis import given
from hypothesis import strategies as st

from gdrwatch.model.facts import Facts
from gdrwatch.model.history import History
from gdrwatch.model.report import Report
from gdrwatch.outputs.exposition import Exposition, Format
from gdrwatch.outputs.metrics.families import Collector, counter, gauge

LABELS = st.sampled_from(["a", "a b", '# "c"\n\\ 1', "é"])
READINGS = st.dictionaries(LABELS, st.none() | st.floats(), max_size=2)


@given(st.lists(READINGS, min_size=2, max_size=8))
def test_text_that_is_reused_is_what_a_fresh_start_gives(readings):
    def collect(_):
        series = [({"name": name}, value) for name, value in sorted(reading.items())]
        return gauge("level", "A level.", series), counter("events", "Events.", series)

    collectors, report = [Collector(lambda _: object(), collect)], Report(facts=Facts({}), history=History())
    running = Exposition(collectors)
    for reading in readings:  # noqa: B007
        fresh = Exposition(collectors)
        for exposition in (running, fresh):
            exposition.update(report)
        assert [running.body(form, False) for form in Format] == [fresh.body(form, False) for form in Format]


def test_a_form_is_kept_ready_only_while_someone_asks_for_it(monkeypatch):
    clock, packer = SimpleNamespace(monotonic=lambda: now), Mock(wraps=zlib)
    monkeypatch.setattr("gdrwatch.outputs.exposition.time", clock)
    monkeypatch.setattr("gdrwatch.outputs.exposition.zlib", packer)
    exposition = Exposition([Collector(lambda _: now, lambda _: [gauge("level", "A level.", [({}, now)])])])
    report, now = Report(facts=Facts({}), history=History()), 1000
    exposition.body(Format.TEXT, True)
    for now, prepared in ((1060, 1), (1120, 0)):  # noqa: B007
        packer.reset_mock()
        exposition.update(report)
        assert packer.compressobj.call_count == prepared
    assert b"level 1120.0" in zlib.decompress(exposition.body(Format.TEXT, True), wbits=31)
