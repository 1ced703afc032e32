"""The `sources.sshd` section."""

from typing import Annotated

from msgspec import Meta

from gdrwatch.config.fields import Interval, Ratio, SourceSection
from gdrwatch.model.sshd import MAX_BURSTS


class SshdConfig(SourceSection, frozen=True, kw_only=True):
    interval: Interval = 1.0
    """How often each listener's title is read."""
    pressure_ratio: Ratio = 0.8
    """The share of MaxStartups' first number at which `sshd_pressure` begins."""
    repeated_bursts: Annotated[int, Meta(ge=2, le=MAX_BURSTS)] = 3
    """How many bursts of dropping in ten minutes raise `sshd_dropping`."""
    guests: bool = True
    """Also read sshd listeners that belong to users or containers. They never page."""
