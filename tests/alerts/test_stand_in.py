"""Other tests rely on the stand-in for PagerDuty to refuse what PagerDuty would."""

import json

import pytest

from tests.support.pagerduty import ROUTING_KEY, PagerDuty
from tests.support.prometheus import running_alertmanager

PAYLOAD = {"summary": "Off", "source": "gpu01", "severity": "critical"}


def send(pagerduty, action="trigger", **changes):
    event = {"routing_key": ROUTING_KEY, "event_action": action, "dedup_key": "a", "payload": PAYLOAD} | changes
    return pagerduty.receive(json.dumps(event).encode())[0]


@pytest.mark.parametrize(
    "changes",
    [
        {"routing_key": "short"},
        {"dedup_key": "k" * 256},
        {"event_action": "resolve", "dedup_key": ""},
        {"payload": PAYLOAD | {"summary": "s" * 1025}},
        {"payload": PAYLOAD | {"source": ""}},
        {"payload": PAYLOAD | {"severity": "none"}},
        {"payload": PAYLOAD | {"custom_details": {"text": "x" * 512_000}}},
        {"links": [{"href": "docs/runbooks"}]},
    ],
)
def test_an_invalid_event_is_refused(changes):
    pagerduty = PagerDuty("", None, 0)
    assert send(pagerduty, **changes) == 400
    assert len(pagerduty.invalid) == 1
    assert not pagerduty.events


def test_incidents_follow_their_keys_within_the_rate_limit():
    pagerduty = PagerDuty("", (4, 3600), 0)
    pagerduty.inject(500, "taken_then_reset")
    assert [send(pagerduty) for _ in range(3)] == [500, "reset", 202]
    assert send(pagerduty, "resolve", routing_key="R" * 32) == 202
    assert list(pagerduty.open_incidents()) == ["a"]
    assert [send(pagerduty, action) for action in ("resolve", "trigger", "resolve")] == [202, 202, 429]
    assert [(len(incident.triggers), incident.open) for incident in pagerduty.incidents] == [(2, False), (1, True)]


def test_alertmanager_is_not_started_with_a_receiver_beyond_loopback(tmp_path):
    config = {"receivers": [{"name": "pages", "pagerduty_configs": [{"routing_key": ROUTING_KEY}]}]}
    with pytest.raises(AssertionError, match="point pages at a stand-in"):
        running_alertmanager(tmp_path, config)
