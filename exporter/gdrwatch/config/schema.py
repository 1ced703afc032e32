"""The whole file. Every key is public. The string under a field describes it in docs/configuration.md."""

from gdrwatch.config.alerting import AlertingConfig, AlertmanagerConfig, FindingConfig, PagerDutyConfig
from gdrwatch.config.fields import BEAT, FileOrFolder, Interval, Section, SourceSection, Text, Word
from gdrwatch.config.kmsg import KmsgConfig
from gdrwatch.config.rdma import EthtoolConfig, ExpectConfig, LinksConfig
from gdrwatch.config.sshd import SshdConfig
from gdrwatch.config.topology import TopologyConfig
from gdrwatch.probing.config import FabricConfig, ProbesConfig


class RdmaConfig(SourceSection, frozen=True, kw_only=True):
    exclude_devices: tuple[Word, ...] = ()
    """Devices that are never opened, as shell patterns such as `irdma*`."""
    management_devices: tuple[Word, ...] = ()
    """Devices that carry no training traffic, as shell patterns. They are exported but never page."""


class NcclConfig(SourceSection, frozen=True, kw_only=True):
    libraries: tuple[FileOrFolder, ...] = ()
    """NCCL libraries that jobs here use, in addition to each `--nccl-lib`. Probes may load them."""


class JobsConfig(SourceSection, frozen=True, kw_only=True):
    timeout: Interval = 20.0
    variables: tuple[Word, ...] = ("NCCL_*", "UCX_*", "FI_*", "OFI_NCCL_*", "OMPI_MCA_*", "ONEFLOW_*")
    """The only variables of a job that are kept, as shell patterns. Those that decide GDR are always kept."""
    per_rank_variables: tuple[Word, ...] = ()
    """More variables that may differ between ranks without raising `env_drift`, as shell patterns."""
    hang_after: Interval = 180.0
    """How long a running job may make no progress before `job_hung`. One whose own steps are long gets longer."""


class LogsConfig(SourceSection, frozen=True, kw_only=True):
    timeout: Interval = 20.0
    globs: tuple[Text, ...] = ()
    """More logs of each job. `{job}` stands for its Slurm id or pod name; a file without it must name a rank's pid."""
    stall_after: Interval = 120.0
    """How long a job that is starting may be silent before `startup_stall`."""


class QueuePairsConfig(SourceSection, frozen=True, kw_only=True):
    interval: Interval = BEAT / 2
    """How often to see whether a job has stalled. Only then are queue pairs asked for."""


class GpuConfig(SourceSection, frozen=True, kw_only=True):
    timeout: Interval = 20.0


class SourcesConfig(Section, frozen=True, kw_only=True):
    rdma: RdmaConfig = RdmaConfig()
    peermem: SourceSection = SourceSection()
    gpu: GpuConfig = GpuConfig()
    sshd: SshdConfig = SshdConfig()
    nccl: NcclConfig = NcclConfig()
    jobs: JobsConfig = JobsConfig()
    logs: LogsConfig = LogsConfig()
    queue_pairs: QueuePairsConfig = QueuePairsConfig()
    topology: TopologyConfig = TopologyConfig()
    ethtool: EthtoolConfig = EthtoolConfig()
    kmsg: KmsgConfig = KmsgConfig()


class Config(Section, frozen=True, kw_only=True):
    sources: SourcesConfig = SourcesConfig()
    probes: ProbesConfig = ProbesConfig()
    fabric: FabricConfig = FabricConfig()
    links: LinksConfig = LinksConfig()
    expect: ExpectConfig = ExpectConfig()
    alerting: AlertingConfig = AlertingConfig()
    findings: dict[str, FindingConfig] = {}
    pagerduty: PagerDutyConfig = PagerDutyConfig()
    alertmanager: AlertmanagerConfig = AlertmanagerConfig()
