"""The `sources.kmsg` section."""

from gdrwatch.config.fields import BEAT, Interval, SourceSection


class KmsgConfig(SourceSection, frozen=True, kw_only=True):
    interval: Interval = BEAT / 2
    """How often new lines of the kernel's log are read."""
    window: Interval = 3600.0
    """How long a line keeps its finding open, unless the device is seen to recover or to be still broken."""
