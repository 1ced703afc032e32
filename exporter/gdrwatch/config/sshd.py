"""The `sources.sshd` section."""

from typing import Annotated

from msgspec import Meta

from gdrwatch.config.fields import Interval, Ratio, SourceSection
from gdrwatch.model.sshd import MAX_BURSTS


class SshdConfig(SourceSection, frozen=True, kw_only=True):
    interval: Annotated[Interval, Meta(description="How often each listener's title is read.")] = 1.0
    pressure_ratio: Annotated[
        Ratio, Meta(description="The share of MaxStartups' first number at which `sshd_pressure` begins.")
    ] = 0.8
    repeated_bursts: Annotated[
        int,
        Meta(ge=2, le=MAX_BURSTS, description="How many bursts of dropping in ten minutes raise `sshd_dropping`."),
    ] = 3
    guests: Annotated[
        bool, Meta(description="Also read sshd listeners that belong to users or containers. They never page.")
    ] = True
