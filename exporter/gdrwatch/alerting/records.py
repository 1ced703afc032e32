"""What is kept of a finding's life: a log line for each transition, and the last week's resolved findings."""

import logging
from collections.abc import Sequence

import msgspec

from gdrwatch.alerting.tracker import Transition
from gdrwatch.model.alerts import Alert
from gdrwatch.model.findings import Severity
from gdrwatch.model.times import rfc3339

KEEP_RESOLVED = 7 * 24 * 3600.0
MAX_RESOLVED = 200
MAX_RESOLVED_BYTES = 128 * 1024  # the whole list is written again each time a finding ends

# Its own handler leaves the usual prefix out, so that the whole line is JSON.
_log = logging.getLogger(__name__)
_log.addHandler(logging.StreamHandler())
_log.propagate = False


def log_transition(transition: Transition, node: str, silenced: bool, now: float) -> None:
    alert = transition.alert
    loud = transition.event in ("firing", "severity_changed") and alert.finding.severity is not Severity.INFO
    line = {
        "time": rfc3339(now),
        "event": transition.event,
        "state": alert.state,
        "node": node,
        **msgspec.structs.asdict(alert.finding),
        "first_seen": rfc3339(alert.first_seen_at),
        "ending": alert.ending,
        "silenced": silenced,
    }
    _log.log(logging.WARNING if loud else logging.INFO, "%s", msgspec.json.encode(line).decode())


def recently_resolved(ended: Sequence[Alert], earlier: Sequence[Alert], now: float) -> tuple[Alert, ...]:
    """The newest first. Past either limit the mildest go first, so noise cannot bury a page."""
    kept = [alert for alert in (*ended, *earlier) if now - (alert.resolved_at or 0.0) < KEEP_RESOLVED]
    if ended:
        sizes = [len(msgspec.json.encode(alert)) for alert in kept]
        while len(kept) > MAX_RESOLVED or sum(sizes) > MAX_RESOLVED_BYTES:
            oldest_mildest = min(reversed(range(len(kept))), key=lambda index: kept[index].finding.severity.rank)
            del kept[oldest_mildest], sizes[oldest_mildest]
    return tuple(kept)
