"""The `probes` section."""

from gdrwatch.config.fields import Section


class ProbesConfig(Section, frozen=True, kw_only=True):
    enabled: bool = True
