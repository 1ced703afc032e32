"""The `sources.sshd` section."""

from gdrwatch.config.fields import Interval, SourceSection


class SshdConfig(SourceSection, frozen=True, kw_only=True):
    interval: Interval = 1.0
