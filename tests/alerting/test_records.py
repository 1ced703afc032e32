import msgspec

from gdrwatch.alerting.records import KEEP_RESOLVED, MAX_RESOLVED, MAX_RESOLVED_BYTES, recently_resolved
from gdrwatch.model.alerts import Alert, AlertState
from tests.support.alerting import finding


def resolved(at, severity="warning", summary=None):
    seen = finding(severity=severity, summary=summary)
    return Alert(finding=seen, state=AlertState.RESOLVED, first_seen_at=0, resolved_at=at)


def size(alerts):
    return sum(len(msgspec.json.encode(alert)) for alert in alerts)


def test_resolved_findings_are_kept_a_week_and_noise_goes_first():
    page, noise = resolved(0, "critical"), [resolved(at) for at in range(300, 0, -1)]
    assert recently_resolved(noise, [page], 400) == (*noise[: MAX_RESOLVED - 1], page)
    assert recently_resolved([], [*noise, page], KEEP_RESOLVED + 298) == tuple(noise[:2])


def test_long_findings_fill_the_list_sooner():
    page, noise = resolved(0, "critical"), [resolved(at, summary="é" * 600) for at in range(150, 0, -1)]
    *kept, last = recently_resolved(noise, [page], 400)
    assert last == page
    assert kept == noise[: len(kept)]
    assert size([*kept, page]) <= MAX_RESOLVED_BYTES < size([*noise[: len(kept) + 1], page])


def test_a_stored_list_past_the_limits_opens_whole():
    stored = tuple(resolved(at, summary="x" * 600) for at in range(MAX_RESOLVED, 0, -1))
    assert size(stored) > MAX_RESOLVED_BYTES
    assert recently_resolved([], stored, 400) == stored
