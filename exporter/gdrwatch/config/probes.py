"""The `probes` section."""

from typing import Annotated

from msgspec import Meta

from gdrwatch.config.fields import Duration, Interval, Ratio, Section, Text

_MIB = 1024 * 1024

Gbps = Annotated[float, Meta(gt=0, le=100_000)]


class IdleConfig(Section, frozen=True, kw_only=True):
    max_gpu_memory_bytes: Annotated[int, Meta(ge=0)] = 256 * _MIB
    """A GPU with more memory in use is busy, even if it shows no process."""
    max_traffic_gbps: Gbps = 0.01
    """A port that sends and receives more than this, in Gb/s, is busy."""
    traffic_window: Interval = 1.0
    """How long a port's traffic is watched before a probe."""
    gpu_timeout: Interval = 2.0
    """A running probe is killed when NVML gives no answer for this long."""


class RdmaProbeConfig(Section, frozen=True, kw_only=True):
    enabled: bool = True
    """Whether to run `ib_write_bw` in loopback on a schedule."""
    interval: Interval = 1800.0
    """Time between two probes of one port."""
    timeout: Interval = 60.0
    """The deadline for one run, start-up included."""
    program: Text = "ib_write_bw"
    """A name to find on `PATH`, or a path."""
    duration: Duration = 2.0
    """How long data is sent, in whole seconds."""
    message_bytes: Annotated[int, Meta(ge=1, le=64 * _MIB)] = _MIB
    """The size of one RDMA write."""
    queue_pairs: Annotated[int, Meta(ge=1, le=16)] = 2
    """How many queue pairs send at once. One may not fill a 400 Gb/s port."""
    gid_index: Annotated[int, Meta(ge=0, le=255)] | None = None
    """The GID for RoCE ports. By default each port's first RoCE v2 one, IPv4 before IPv6."""
    gpu_memory: bool = True
    """Also probe from GPU memory, where the program was built with CUDA."""
    min_ratio: Ratio = 0.7
    """A run below this share of the expected rate is slow."""
    expected_gbps: dict[str, Gbps] = {}
    """The expected rate in Gb/s, by device (`mlx5_0`) or port (`mlx5_0/1`). By default, what the link allows."""

    def __post_init__(self) -> None:
        if self.duration < 1 or self.duration % 1:
            raise ValueError("duration must be a whole number of seconds, at least 1")
        if self.timeout <= self.duration:
            raise ValueError("timeout must be longer than duration")


class NcclProbeConfig(Section, frozen=True, kw_only=True):
    enabled: bool = True
    """Whether to run the NCCL probes on a schedule."""
    interval: Interval = 3600.0
    """Time between two probes of one library."""
    timeout: Interval = 120.0
    """The deadline for one run, start-up included."""
    all_reduce: bool = True
    """Also run an all-reduce between two GPUs, through the NICs."""
    all_reduce_bytes: Annotated[int, Meta(ge=1024, le=256 * _MIB, multiple_of=1024)] = 32 * _MIB
    """The size of each GPU's buffer in the all-reduce: a multiple of 1024."""
    tests_program: Text | None = None
    """Your own `all_reduce_perf` from nccl-tests, by name or path, to run the all-reduce in place of the worker."""


class ProbesConfig(Section, frozen=True, kw_only=True):
    enabled: bool = True
    """Whether to run any probe on a schedule. `gdrwatch probe` works regardless."""
    user: Text = "nobody"
    """The user, by name or number, that probes run as when gdrwatch is root or may change user."""
    first_delay: Duration = 60.0
    """The wait between the daemon's start and its first probe."""
    retry_interval: Interval = 300.0
    """The wait after a skipped probe, if that is shorter than its interval."""
    jitter: Annotated[float, Meta(ge=0, le=0.9)] = 0.2
    """Every wait is made longer or shorter at random, by up to this share."""
    max_duty: Ratio = 0.005
    """The most of any 24 hours that scheduled probes may send on one port, those of peers included."""
    idle: IdleConfig = IdleConfig()
    """What counts as an idle node."""
    rdma: RdmaProbeConfig = RdmaProbeConfig()
    """`ib_write_bw` from each active port to itself."""
    nccl: NcclProbeConfig = NcclProbeConfig()
    """NCCL's own verdict on GPUDirect RDMA, and an all-reduce, for each given or system library."""

    def __post_init__(self) -> None:
        if self.user == "root" or not self.user.strip("0"):
            raise ValueError("user must not be root")
