"""Follows running jobs' logs for the daemon. A hung file system stops this process, and nothing else."""

import contextlib
import errno
import re
import socket
import sys
import time
from collections.abc import Sequence

from msgspec.structs import replace

from gdrwatch.formats.nccl_log import NcclLogReader
from gdrwatch.formats.nccl_log_hosts import by_channels, by_hcas
from gdrwatch.model.gdr import Verdict
from gdrwatch.model.live_logs import Followed, FollowJob, Writer
from gdrwatch.model.nccl_log import UNNAMED_HOST, NcclLog
from gdrwatch.model.text import plain
from gdrwatch.model.timeline import Phase
from gdrwatch.system.foreign import open_regular
from gdrwatch.system.helper import serve
from gdrwatch.system.hostfs import HostFs, reason
from gdrwatch.system.processes import start_time
from gdrwatch.workers.log_follower import Budget, Follower
from gdrwatch.workers.log_places import Kind, Place, places_of
from gdrwatch.workers.process_view import ProcessView

MAX_FILES = 24
_MAX_HOSTS = 8
_FIRST_SEARCH_PAUSE = 2.0
_LAST_SEARCH_PAUSE = 120.0


class JobFollower:
    def __init__(self, fs: HostFs, job: str, globs: Sequence[str]) -> None:
        self._fs = fs
        self._job = job
        self._globs = globs
        self._writers: tuple[Writer, ...] = ()
        self._places: list[Place] = []
        self._search_at = 0.0
        self._search_pause = _FIRST_SEARCH_PAUSE
        self._own_line = re.compile(b"")
        self._followers: dict[Place, Follower] = {}
        self._budget = Budget()
        # In a file that all nodes share, only this host's lines may speak for this node.
        self._readers = {False: NcclLogReader(), True: NcclLogReader()}

    def follow(self, writers: tuple[Writer, ...]) -> Followed:
        self._search(writers)
        self._budget.begin_turn()
        refused = []
        for place in self._places:
            try:
                self._advance(place)
            except (FileNotFoundError, NotADirectoryError, ProcessLookupError):
                continue
            except OSError as error:
                if place.kind is not Kind.UNCLAIMED and (place.root is not None or error.errno != errno.EINVAL):
                    refused.append(plain(f"{place.shown}: {reason(error)}", 300))
        return self._summary(tuple(dict.fromkeys(refused))[:4])

    def close(self) -> None:
        for follower in self._followers.values():
            follower.close()

    def _search(self, writers: tuple[Writer, ...]) -> None:
        now = time.monotonic()
        if writers == self._writers and now < self._search_at:
            return
        self._writers, self._search_at = writers, now + self._search_pause
        self._search_pause = min(_LAST_SEARCH_PAUSE, self._search_pause * 1.5)
        self._places = places_of(self._fs, self._job, writers, self._globs)
        pids = "|".join(str(ProcessView(self._fs, writer.pid).inner_pid) for writer in writers)
        self._own_line = re.compile(rf":(?:{pids}):\d{{1,10}} \[".encode())

    def _advance(self, place: Place) -> None:
        with open_regular(place.path, place.root) as (descriptor, status):
            if place.owner is not None and status.st_uid != place.owner:
                raise OSError(errno.EACCES, "the job's user does not own it")
            identity = (status.st_dev, status.st_ino)
            follower = self._followers.get(place)
            if follower is None or follower.identity != identity:
                # Many places lead to one file, and a rank that ends takes its /proc links with it.
                follower = next((each for each in self._followers.values() if each.identity == identity), follower)
            if follower is None and len(self._followers) < MAX_FILES:
                began = start_time(min(writer.started for writer in self._writers))
                follower = self._followers[place] = Follower(place, began)
            if follower is not None:
                reader = self._readers[follower.place.kind is Kind.SHARED]
                follower.advance(descriptor, status, self._budget, self._own_line, reader.read)

    def _summary(self, refused: tuple[str, ...]) -> Followed:
        followers = [follower for follower in self._followers.values() if follower.claimed]
        followers.sort(key=lambda follower: follower.written_at or 0.0)
        timelines = [timeline for follower in followers if (timeline := follower.timeline.summary())]
        phases = [timeline.last_phase for timeline in timelines] or [Phase.UNNAMED]
        own, shared = (_this_node(self._readers[shared].summary(), shared) for shared in (False, True))
        nccl = max(
            filter(None, (own, shared)),
            key=lambda log: (log.failure is not None, log.gdr is not Verdict.UNKNOWN),
            default=None,
        )
        if own and shared and nccl and nccl.gdr is Verdict.UNKNOWN:
            nccl = replace(own if nccl is shared else shared, failure=nccl.failure)
        signs = [timeline.network_up for timeline in timelines] + [
            True if nccl and nccl.channel_gdr is not Verdict.UNKNOWN else None
        ]
        return Followed(
            files=tuple(plain(follower.place.shown, 256) for follower in self._followers.values() if follower.claimed),
            refused=refused,
            nccl=nccl,
            phase=Phase.TRAINING if Phase.TRAINING in phases else phases[-1],
            network_up=max((sign for sign in signs if sign is not None), default=None),
            written_at=followers[-1].written_at if followers else None,
        )


def _this_node(log: NcclLog | None, shared: bool) -> NcclLog | None:
    """The part of a log that is about this host. A container's host name is its own, so its log counts whole."""
    if log is None:
        return None
    name = socket.gethostname().partition(".")[0]
    host = next((host for host in log.hosts if host.name == name), None)
    if host is None:
        return None if shared else replace(log, hosts=log.hosts[:_MAX_HOSTS])
    return replace(
        log,
        nccl_version=host.nccl_version or log.nccl_version,
        network=host.network,
        gdr=host.gdr,
        channel_gdr=by_channels(host.signs),
        hca_gdr=by_hcas(host.signs),
        hosts=(host,),
        failure=log.failure if log.failure and log.failure.host in (name, UNNAMED_HOST) else None,
        quotes={sign: {name: quotes[name]} for sign, quotes in log.quotes.items() if name in quotes},
    )


def main(rootfs: str, sysfs: str, procfs: str, *globs: str) -> None:
    fs = HostFs(rootfs, sysfs, procfs)
    jobs: dict[str, JobFollower] = {}

    def answer(request: FollowJob) -> Followed:
        for name in jobs.keys() - set(request.running):
            with contextlib.suppress(OSError):
                jobs.pop(name).close()
        if request.job not in jobs:
            jobs[request.job] = JobFollower(fs, request.job, globs)
        return jobs[request.job].follow(request.writers)

    serve(FollowJob, answer)


if __name__ == "__main__":
    main(*sys.argv[1:])
