"""Probe results, and what is remembered of them."""

from enum import StrEnum

from msgspec import Struct

from gdrwatch.model.ceiling import Collective
from gdrwatch.model.facts import Topic
from gdrwatch.model.gdr import ProbedGdr
from gdrwatch.model.history import Memory

# The kernel's name for the NCCL worker, which maps libnccl and holds a GPU but is no job.
WORKER_NAME = "gdrwatch-probe"
# The one failure that no second run can excuse.
WRONG_DATA = "wrong_data"
BYTES_PER_GIGABIT = 1e9 / 8


class ProbeName(StrEnum):
    RDMA_LOOPBACK = "rdma_loopback"
    NCCL_INIT = "nccl_init"
    NCCL_ALL_REDUCE = "nccl_all_reduce"


class Outcome(StrEnum):
    OK = "ok"
    SLOW = "slow"
    BROKEN = "broken"  # it started, and failed
    UNSUPPORTED = "unsupported"  # it cannot run here until something is installed or configured
    SKIPPED = "skipped"  # it may run later

    @property
    def completed(self) -> bool:
        return self in (Outcome.OK, Outcome.SLOW)


class Buffers(StrEnum):
    HOST = "host"
    GPU = "gpu"


class Timing(Struct, frozen=True):
    """One collective at one size, as one node saw it."""

    collective: Collective
    size_bytes: int  # of one rank's buffer
    seconds: float
    wrong: int  # elements, over the node's ranks

    def bus_bandwidth(self, ranks: int) -> float:
        """In bytes a second, as nccl-tests defines it."""
        passes = 1 if self.collective is Collective.ALL_TO_ALL else 2
        return self.size_bytes / self.seconds * passes * (ranks - 1) / ranks


class Target(Struct, frozen=True, kw_only=True):
    """What a probe exercises. Each target has its own schedule, history and series."""

    probe: ProbeName
    device: str | None = None
    port: int | None = None
    memory: Buffers | None = None
    library: str | None = None

    @property
    def name(self) -> str:
        return f"{self.device}/{self.port}" if self.device else self.library or "node"

    @property
    def key(self) -> str:
        return f"{self.probe} {self.memory or '-'} {self.name}"


class ProbeResult(Struct, frozen=True, kw_only=True):
    """A stored format."""

    target: Target
    outcome: Outcome
    reason: str | None = None  # one of the codes in docs/probes.md; None when the run completed
    detail: str = ""
    evidence: tuple[str, ...] = ()
    finished: float = 0.0  # Unix time
    hardware: str | None = None  # the adapter's GUID: a result says nothing about its replacement
    bandwidth: float | None = None  # bytes a second, as are the next three
    achievable: float | None = None  # by the hardware's own figures; None where those mean nothing
    expected: float | None = None  # the operator's figure, or else `achievable`
    first_bandwidth: float | None = None  # of the run that this one confirms
    confirmed: bool = False  # slow or broken, like the run just before it
    judged: bool = True  # False on a path that is slow by design
    nccl_version: str | None = None
    hcas: dict[str, bool] = {}  # whether NCCL gave each one GPUDirect RDMA
    gdr: ProbedGdr | None = None

    @property
    def ratio(self) -> float | None:
        return None if self.bandwidth is None or not self.expected else self.bandwidth / self.expected


class TargetHistory(Struct, frozen=True, kw_only=True):
    target: Target
    completed_at: float | None = None  # Unix time at which it last ran to its end
    settled: ProbeResult | None = None  # the latest run that was ok, or slow twice
    failure: ProbeResult | None = None  # broken twice or with wrong data, and not completed since


class ProbeHistory(Struct, frozen=True):
    targets: dict[str, TargetHistory] = {}  # by Target.key, the least recently changed first


class ProbeFacts(Struct, frozen=True, kw_only=True):
    """Cumulative, so that nothing is lost when only the latest of several is seen."""

    history: ProbeHistory = ProbeHistory()
    runs: dict[ProbeName, dict[Outcome, int]] = {}  # since the start of this process
    readings: tuple[ProbeResult, ...] = ()  # each target's latest bandwidth, while it is recent


PROBES = Topic("probes", ProbeFacts)
PROBE_HISTORY = Memory("probes", ProbeHistory)
