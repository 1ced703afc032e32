"""The logs of the jobs on this node, read by a child that runs only while there are jobs."""

import time

from msgspec import Struct
from msgspec.structs import replace

from gdrwatch.config.schema import LogsConfig
from gdrwatch.model.facts import AbsentError, Facts, Sample, SourceError, SourceState
from gdrwatch.model.gdr import Verdict
from gdrwatch.model.live_logs import Followed, FollowJob, JobLog, LiveLogs, Writer
from gdrwatch.model.nccl import JOBS, JobFacts, JobProcess
from gdrwatch.model.timeline import Phase
from gdrwatch.sources.activity import WINDOW, ActivityMeter
from gdrwatch.system.helper import Helper, HelperError
from gdrwatch.system.hostfs import HostFs
from gdrwatch.system.processes import ProcessTable, start_time

MAX_JOBS = 32
MAX_WRITERS = 16
LONGEST_STARTUP = 6 * 3600.0
_MAX_STUCK_HELPERS = 4
_REST_AFTER_FAILURE = 60.0
_REST_WHILE_STUCK = 1800.0


class _Job(Struct):
    meter: ActivityMeter
    followed: Followed = Followed()
    error: str | None = None
    failed_at: float = 0.0


class LogSource:
    def __init__(self, config: LogsConfig, fs: HostFs, processes: ProcessTable) -> None:
        self._config = config
        self._fs = fs
        self._processes = processes
        self._helper = Helper(
            "gdrwatch.workers.logs", fs.rootfs, fs.sysfs, fs.procfs, *config.globs, max_stuck=_MAX_STUCK_HELPERS
        )
        self._jobs: dict[str, _Job] = {}

    def read(self, facts: Facts) -> Sample[LiveLogs]:
        known = facts.get(JOBS)
        if known is None:
            self._helper.stop()
            if facts.reading(JOBS).faulty:
                raise SourceError("the jobs are not known")
            waiting = facts.reading(JOBS).state is SourceState.PENDING
            raise AbsentError("the jobs are not known yet" if waiting else "there are no jobs to look for")
        running = _running(known)
        self._jobs = {name: self._jobs.get(name) or _Job(ActivityMeter(self._fs)) for name in list(running)[:MAX_JOBS]}
        if not self._jobs:
            self._helper.stop()
        logs, gaps = [], []
        deadline = time.monotonic() + min(self._config.timeout / 2, max(self._config.interval, 1.5))
        for name, job in self._jobs.items():
            if time.monotonic() < deadline:
                self._follow(name, job, running[name])
            gaps += [f"{name}: {text}" for text in (job.error, *job.followed.refused) if text]
            if job.followed.files or job.error:
                logs.append(self._described(name, job, running[name], facts))
        if len(running) > MAX_JOBS:
            gaps.append(f"only the logs of {MAX_JOBS} of {len(running)} jobs are followed")
        return Sample(LiveLogs(tuple(logs)), tuple(gaps))

    def close(self) -> None:
        self._helper.close()

    def _follow(self, name: str, job: _Job, processes: list[JobProcess]) -> None:
        rest = _REST_WHILE_STUCK if self._helper.stuck else _REST_AFTER_FAILURE
        if job.error and time.monotonic() - job.failed_at < rest:
            return
        writers = tuple(_writer(process) for process in processes[:MAX_WRITERS])
        try:
            followed = self._helper.ask(
                FollowJob(name, writers, tuple(self._jobs)), Followed, min(self._config.timeout / 4, 5.0)
            )
        except HelperError as error:
            job.error, job.failed_at = (
                f"its logs cannot be read, perhaps for a hung file system ({error})",
                time.monotonic(),
            )
            return
        # A new helper starts from nothing, and the lines that gave the verdict may have been rotated away.
        earlier = job.followed.nccl
        if earlier and (
            followed.nccl is None or (followed.nccl.gdr is Verdict.UNKNOWN and earlier.gdr is not Verdict.UNKNOWN)
        ):
            followed = replace(followed, nccl=earlier)
        job.followed, job.error = followed, None

    def _described(self, name: str, job: _Job, processes: list[JobProcess], facts: Facts) -> JobLog:
        followed, now = job.followed, time.time()
        began = start_time(min(process.started for process in processes))
        silent, activity = None, None
        if followed.phase is not Phase.TRAINING and now - began < LONGEST_STARTUP and not job.error:
            silent = round(max(0.0, now - max(began, followed.written_at or began)), 1)
            table = self._processes.current(max_age=self._config.interval * 2)
            nearly_stalled = silent >= self._config.stall_after - WINDOW
            activity = job.meter.measure((p.pid for p in processes), table, facts, detailed=nearly_stalled)
        return JobLog(
            job=name,
            files=followed.files,
            nccl=followed.nccl,
            phase=followed.phase,
            network_up=followed.network_up,
            silent_seconds=silent,
            activity=activity,
            error=job.error,
        )


def _running(jobs: JobFacts) -> dict[str, list[JobProcess]]:
    """Jobs and processes that hold GPUs come first, since both are cut short."""
    running: dict[str, list[JobProcess]] = {}
    for process in (*sorted(jobs.processes, key=lambda process: not process.holds_gpu), *jobs.log_writers):
        running.setdefault(process.job.name, []).append(process)
    return running


def _writer(process: JobProcess) -> Writer:
    debug_file = process.settings.get("NCCL_DEBUG_FILE")
    return Writer(process.pid, process.started, debug_file.value if debug_file else None)
