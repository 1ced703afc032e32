"""Hold times: when a finding starts to be exported, and when it stops. Pure; the caller brings the time."""

from collections.abc import Iterable, Mapping

from msgspec import Struct

from gdrwatch.config.alerting import FindingConfig
from gdrwatch.model.catalogue.index import KINDS
from gdrwatch.model.findings import Blind, Finding, worst_first

MAX_TRACKED = 256

_Key = tuple[str, str, str, str | None]


class _Tracked(Struct):
    finding: Finding  # the latest sighting
    since: float  # when it reached its present severity
    exported: Finding | None = None
    gone_since: float | None = None


class Tracker:
    def __init__(self) -> None:
        self._tracked: dict[_Key, _Tracked] = {}

    @property
    def waiting(self) -> bool:
        """Whether the mere passing of time may change what is exported."""
        return any(t.exported is not t.finding or t.gone_since is not None for t in self._tracked.values())

    def update(
        self, findings: Iterable[Finding], blind: Iterable[Blind], overrides: Mapping[str, FindingConfig], now: float
    ) -> tuple[Finding, ...]:
        """The findings to export now."""
        blind = tuple(blind)
        current = {_key(finding): finding for finding in reversed(worst_first(findings))}
        for key, finding in reversed(current.items()):
            if key not in self._tracked and len(self._tracked) < MAX_TRACKED:
                self._tracked[key] = _Tracked(finding, now)
        for key, tracked in list(self._tracked.items()):
            kind, override = KINDS[key[0]], overrides.get(key[0], FindingConfig())
            unseen = any(spot.covers(tracked.finding) for spot in blind)
            if key in current:
                _sighted(tracked, current[key], unseen, kind.hold if override.hold is None else override.hold, now)
            elif _over(tracked, unseen, kind.recovery if override.recovery is None else override.recovery, now):
                del self._tracked[key]
        return worst_first(tracked.exported for tracked in self._tracked.values() if tracked.exported)


def _sighted(tracked: _Tracked, finding: Finding, partly_blind: bool, hold: float, now: float) -> None:
    if finding.severity.rank > tracked.finding.severity.rank:
        tracked.since = now  # getting worse must last as long as beginning must
    tracked.finding, tracked.gone_since = finding, None
    shown = tracked.exported
    if shown is None or finding.severity.rank > shown.severity.rank:
        if now - tracked.since >= hold:
            tracked.exported = finding
    elif finding.severity is shown.severity or not partly_blind:
        tracked.exported = finding


def _over(tracked: _Tracked, blind: bool, recovery: float, now: float) -> bool:
    if tracked.exported is None:
        return True
    tracked.finding = tracked.exported
    if blind:
        tracked.gone_since = None
        return False
    if tracked.gone_since is None:
        tracked.gone_since = now
    return now - tracked.gone_since >= recovery


def _key(finding: Finding) -> _Key:
    return finding.id, finding.scope, finding.subject, finding.cause if KINDS[finding.id].per_cause else None
