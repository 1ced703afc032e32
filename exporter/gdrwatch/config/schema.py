"""The whole file. Every key is public, and documented in docs/configuration.md."""

from gdrwatch.config.fields import Duration, Interval, Section, SourceSection, Text, Url
from gdrwatch.config.probes import ProbesConfig
from gdrwatch.config.sshd import SshdConfig
from gdrwatch.model.catalogue.index import KINDS


class RdmaConfig(SourceSection, frozen=True, kw_only=True):
    exclude_devices: tuple[Text, ...] = ()
    management_devices: tuple[Text, ...] = ()


class NcclConfig(SourceSection, frozen=True, kw_only=True):
    libraries: tuple[Text, ...] = ()


class JobsConfig(SourceSection, frozen=True, kw_only=True):
    interval: Interval = 5.0
    timeout: Interval = 20.0


class GpuConfig(SourceSection, frozen=True, kw_only=True):
    timeout: Interval = 20.0


class SourcesConfig(Section, frozen=True, kw_only=True):
    rdma: RdmaConfig = RdmaConfig()
    peermem: SourceSection = SourceSection()
    gpu: GpuConfig = GpuConfig()
    sshd: SshdConfig = SshdConfig()
    nccl: NcclConfig = NcclConfig()
    jobs: JobsConfig = JobsConfig()


class FindingConfig(Section, frozen=True, kw_only=True):
    hold: Duration | None = None
    recovery: Duration | None = None


class PagerDutyConfig(Section, frozen=True, kw_only=True):
    routing_key_file: Text | None = None
    url: Url = "https://events.pagerduty.com/v2/enqueue"


class AlertmanagerConfig(Section, frozen=True, kw_only=True):
    urls: tuple[Url, ...] = ()


class Config(Section, frozen=True, kw_only=True):
    sources: SourcesConfig = SourcesConfig()
    probes: ProbesConfig = ProbesConfig()
    findings: dict[str, FindingConfig] = {}
    pagerduty: PagerDutyConfig = PagerDutyConfig()
    alertmanager: AlertmanagerConfig = AlertmanagerConfig()


# Mappings whose keys come from a fixed list rather than from a section's fields.
ALLOWED_KEYS = {"findings": tuple(KINDS)}
