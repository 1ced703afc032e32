"""What cannot be seen, and what cannot be sent."""

from typing import Any

from gdrwatch.model.alerts import Delivery
from gdrwatch.model.facts import Reading, SourceState
from gdrwatch.model.report import Report
from gdrwatch.model.text import listed
from gdrwatch.outputs.page.markup import Content, Element, tag
from gdrwatch.outputs.page.widgets import State, ago, aside, badge, nothing, section, some, span, table

_MAX_GAPS = 12
_WORDS = {
    SourceState.PENDING: (State.UNKNOWN, "no answer yet"),
    SourceState.OK: (State.UNKNOWN, "seen in part"),
    SourceState.DEGRADED: (State.WARNING, "failed in part"),
    SourceState.ABSENT: (State.NEUTRAL, "absent"),
    SourceState.FAILED: (State.WARNING, "failed"),
    SourceState.TIMED_OUT: (State.WARNING, "timed out"),
    SourceState.DISABLED: (State.NEUTRAL, "turned off"),
}


def unseen_sources(report: Report) -> list[Reading[Any]]:
    unseen = [reading for reading in report.facts if reading.state is not SourceState.OK or reading.gaps]
    return sorted(unseen, key=lambda reading: -list(State).index(_WORDS[reading.state][0]))


def unseen_section(report: Report, now: float) -> Element:
    unseen = unseen_sources(report)
    whole = [reading.source for reading in report.facts if reading.state is SourceState.OK and not reading.gaps]
    return section(
        "unseen",
        "What cannot be seen",
        table(("State", "Source", "Why"), (_source(reading, now) for reading in unseen))
        or nothing("Every source was read in full.", State.GOOD),
        tag("p.lead", f"Read in full: {listed(whole, 32)}.") if whole and unseen else None,
    )


def _source(reading: Reading[Any], now: float) -> list[Content]:
    lines = [line for line in (reading.detail, *reading.gaps) if line]
    last = reading.last_success if reading.faulty and not reading.usable else None
    return [
        badge(*_WORDS[reading.state]),
        tag("code", reading.source),
        [
            some(lines, _MAX_GAPS, lambda line: tag("p", line)),
            tag("span.aside", "last read ", ago(last, now)) if last else None,
        ],
    ]


def delivery_section(report: Report, now: float) -> Content:
    rows = [_delivery(delivery, now) for delivery in report.deliveries]
    return section("delivery", "Paging", table(("State", "Receiver", "Waiting", "Last sent"), rows)) if rows else None


def _delivery(delivery: Delivery, now: float) -> list[Content]:
    state = {True: (State.GOOD, "delivering"), False: (State.CRITICAL, "failing"), None: (State.UNKNOWN, "not tried")}
    return [
        badge(*state[delivery.up]),
        [f"{delivery.sink} ", tag("code", delivery.target), aside(delivery.error)],
        f"{delivery.queued}, the oldest for {span(delivery.oldest_seconds)}" if delivery.queued else "nothing",
        ago(delivery.last_success_at, now) if delivery.last_success_at else "never",
    ]
