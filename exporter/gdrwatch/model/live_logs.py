"""The logs of jobs that are running, and what silent jobs are doing. Stored in snapshots."""

from msgspec import Struct

from gdrwatch.model.facts import Topic
from gdrwatch.model.history import Memory
from gdrwatch.model.nccl_log import NcclLog
from gdrwatch.model.timeline import Phase


class Writer(Struct, frozen=True):
    pid: int
    started: int
    debug_file: str | None  # NCCL_DEBUG_FILE, which a configuration file may have set


class FollowJob(Struct, frozen=True):
    """Asks the worker to read on in the logs of ranks that are alike, and to forget every group not in `running`."""

    group: str
    job: str
    writers: tuple[Writer, ...]
    running: tuple[str, ...]
    strangers: tuple[int, ...] = ()  # the job's other processes, whose lines do not speak for these


class Followed(Struct, frozen=True, kw_only=True):
    """The worker's reply. It holds only lines that NCCL wrote, never the job's other output."""

    files: tuple[str, ...] = ()
    refused: tuple[str, ...] = ()  # logs that were not read, with the reason
    nccl: NcclLog | None = None
    phase: Phase = Phase.UNNAMED
    network_up: bool | None = None
    written_at: float | None = None  # Unix time of the latest output


class Activity(Struct, frozen=True, kw_only=True):
    """Rates over the last half minute or so. None means "could not be read"."""

    cores: float | None = None  # of the busiest process
    busiest_pid: int | None = None
    read_bytes_per_second: float | None = None
    blocked: bool = False  # a process was waiting for storage in most samples
    gpu_utilisation: float | None = None
    rdma_bytes_per_second: float | None = None  # of the whole node


class JobLog(Struct, frozen=True, kw_only=True):
    job: str
    pids: tuple[int, ...] = ()  # the ranks that it speaks for
    files: tuple[str, ...] = ()
    nccl: NcclLog | None = None
    phase: Phase = Phase.UNNAMED
    network_up: bool | None = None
    silent_seconds: float | None = None  # only while it is starting
    activity: Activity | None = None  # likewise
    error: str | None = None  # the logs cannot be read now; the rest is from before


class LiveLogs(Struct, frozen=True):
    jobs: tuple[JobLog, ...] = ()


class StartedJobs(Struct, frozen=True):
    """Jobs that were seen working, whatever their logs say."""

    names: frozenset[str] = frozenset()


LOGS = Topic("logs", LiveLogs)
STARTED_JOBS = Memory("started_jobs", StartedJobs, durable=False)
