"""The `findings`, `alerting`, `pagerduty` and `alertmanager` sections."""

from gdrwatch.config.fields import Duration, Section, Text, Url


class FindingConfig(Section, frozen=True, kw_only=True):
    hold: Duration | None = None
    """How long the finding must last before the daemon exports it."""
    recovery: Duration | None = None
    """How long it must be seen gone before the daemon drops it."""


class PagerDutyConfig(Section, frozen=True, kw_only=True):
    routing_key_file: Text | None = None
    """A file that holds the Events v2 routing key."""
    url: Url = "https://events.pagerduty.com/v2/enqueue"
    """Where events go."""


class AlertmanagerConfig(Section, frozen=True, kw_only=True):
    urls: tuple[Url, ...] = ()
    """Every Alertmanager replica."""


class AlertingConfig(Section, frozen=True, kw_only=True):
    pass
