"""Probe results, and what is remembered of them."""

from enum import StrEnum

from msgspec import Struct

from gdrwatch.model.facts import Topic
from gdrwatch.model.gdr import ProbedGdr
from gdrwatch.model.history import Memory

# The kernel's name for the NCCL worker, which maps libnccl and holds a GPU but is no job.
WORKER_NAME = "gdrwatch-probe"
# The one failure that no second run can excuse.
WRONG_DATA = "wrong_data"
# Bounds on a probe between two nodes, for the configuration and the peer protocol alike.
MAX_RAILS = 32
MAX_TRANSFER_SECONDS = 30
MAX_MESSAGE_BYTES = 64 * 1024**2
MIN_NCCL_BYTES = 1024
MAX_NCCL_BYTES = 1024**3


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
    skips: dict[str, dict[str, int]] = {}  # likewise, by probe and reason
    readings: tuple[ProbeResult, ...] = ()  # each target's latest bandwidth, while it is recent


class Refusal(StrEnum):
    """Why a connection to the peer port was not served."""

    MALFORMED = "malformed"
    VERSION = "version"
    TOO_LARGE = "too_large"
    EXPIRED = "expired"
    UNAUTHENTICATED = "unauthenticated"
    OVERLOADED = "overloaded"
    # The rest showed a key.
    RATE_LIMITED = "rate_limited"
    INVALID = "invalid"
    WRONG_RECIPIENT = "wrong_recipient"


class PeerFacts(Struct, frozen=True, kw_only=True):
    """The peer protocol's own state. Counts are since the start of this process."""

    listening: bool = False
    keys: int = 0
    requests: dict[str, int] = {}  # by Refusal, or ANSWERED
    skips: dict[str, dict[str, int]] = {}  # by probe and reason


ANSWERED = "answered"
PEERS = Topic("peers", PeerFacts)
PROBES = Topic("probes", ProbeFacts)
PROBE_HISTORY = Memory("probes", ProbeHistory)
