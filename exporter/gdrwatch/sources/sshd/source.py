"""Finds sshd's listeners and samples them, from /proc alone: it never connects to one."""

import itertools
import time
from collections.abc import Container, Mapping

from msgspec.structs import replace

from gdrwatch.config.fields import BEAT
from gdrwatch.config.sshd import SshdConfig
from gdrwatch.formats.sshd.title import parse_listener_title
from gdrwatch.model.facts import AbsentError, Facts, Sample
from gdrwatch.model.history import Moment
from gdrwatch.model.sshd import Listener, Sshd
from gdrwatch.sources.sshd import sockets as sshd_sockets
from gdrwatch.sources.sshd.access import ListenerReader
from gdrwatch.sources.sshd.bursts import BurstTracker
from gdrwatch.sources.sshd.owner import ListenerOwner, identify, in_other_network
from gdrwatch.sources.sshd.watch import Watch
from gdrwatch.system.helper import HelperError
from gdrwatch.system.hostfs import HostFs
from gdrwatch.system.processes import Process, ProcessTable, read_process

TABLE_AGE = 5.0
_TABLE_AGE_WHEN_IDLE = BEAT + 2  # the jobs source has it read by then anyway
RECHECK = 300.0  # a process may have been turned down only because a read failed
MAX_LISTENERS = 32
MAX_GUESTS = 8
MAX_GUEST_NAMES = 32  # for the life of the source, so that guests cannot churn series
GUEST_SECONDS = 4.0
_GUEST_REST = 5  # guests then wait this many times as long as they took, so the host's sshd keeps its pace


class SshdSource:
    def __init__(self, config: SshdConfig, fs: HostFs, processes: ProcessTable) -> None:
        self._config = config
        self._fs = fs
        self._processes = processes
        self._access = ListenerReader(fs)
        self._table: Mapping[int, Process] | None = None
        self._hidden: str | None = None
        self._owners: dict[tuple[int, int], ListenerOwner | None] = {}  # None once watched or turned down
        self._recheck_due = 0.0
        self._waiting: list[tuple[Process, ListenerOwner]] = []
        self._watches: dict[str, Watch] = {}
        self._listeners: dict[str, Listener] = {}
        self._trackers: dict[str, BurstTracker] = {}  # outlive a restart of sshd
        self._guests_due = 0.0
        self._guest_trouble = ""

    def read(self, facts: Facts) -> Sample[Sshd]:
        idle = {name for name, watch in self._watches.items() if watch.is_still_idle()}
        for name, watch in list(self._watches.items()):
            if name not in idle and not self._alive(watch.process):
                del self._watches[name], self._listeners[name]
                self._owners.pop(_key(watch.process), None)
        all_idle = idle and len(idle) == len(self._watches)
        table = self._processes.current(max_age=_TABLE_AGE_WHEN_IDLE if all_idle else TABLE_AGE)
        if table is not self._table:
            self._scan(table)
        self._visit(table, guests=False, idle=idle)
        self._visit_guests(table)
        listeners = tuple(self._listeners[name] for name in sorted(self._listeners))
        gaps = self._gaps() + [gap for listener in listeners for gap in listener.gaps]
        if not listeners and not gaps:
            raise AbsentError("no sshd listener runs here; under socket activation or inetd, logins may work even so")
        return Sample(Sshd(listeners, complete=self._hidden is None), tuple(gaps))

    def close(self) -> None:
        self._access.helper.close()

    def _gaps(self) -> list[str]:
        gaps = [f"sshd may be running unseen: {self._hidden}."] if self._hidden else []
        if self._waiting and (self._guest_trouble or len(self._watches) >= MAX_GUESTS):
            why = self._guest_trouble or f"the limit is {MAX_LISTENERS} of the host's and {MAX_GUESTS} guests"
            gaps.append(f"Some sshd listeners are not being read: {why}.")
        return gaps

    def _alive(self, process: Process) -> bool:
        """Also guards against a pid that has passed to someone else."""
        now = read_process(self._fs, process.pid)
        return now is not None and now.started == process.started and now.state != "Z"

    def _scan(self, table: Mapping[int, Process]) -> None:
        named = {pid: process for pid, process in table.items() if process.name == "sshd"}
        # A child of sshd is a connection, even in the instant for which it has the listener's title.
        roots = {_key(process): process for process in named.values() if process.ppid not in named}
        if (now := time.monotonic()) >= self._recheck_due:
            self._owners = dict.fromkeys(_key(watch.process) for watch in self._watches.values())
            self._recheck_due = now + RECHECK
        # One whose owner could not be told is asked again at the next scan, since a read may have failed.
        fresh = {key: owner for key in roots if key not in self._owners and (owner := identify(self._fs, key[0]))}
        self._owners = {key: owner for key, owner in self._owners.items() if key in roots} | fresh
        self._waiting = [
            (roots[key], owner)
            for key, owner in sorted(self._owners.items())
            if owner and (self._config.guests or not owner.guest)
        ]
        self._table, self._hidden = table, self._processes.hidden()

    def _visit_guests(self, table: Mapping[int, Process]) -> None:
        began = time.monotonic()
        if began < self._guests_due:
            return
        self._access.guest_deadline = began + min(GUEST_SECONDS, self._config.timeout / 2)
        self._guest_trouble = ""
        try:
            self._visit(table, guests=True)
        except HelperError as error:
            self._guest_trouble = f"reading a user's or container's sshd failed ({error})"
            for name, watch in self._watched(guests=True).items():
                self._listeners[name] = watch.unread(name, self._guest_trouble)
        if not self._watched(guests=True):
            self._access.helper.stop()
        ended = time.monotonic()
        self._guests_due = ended + _GUEST_REST * (ended - began)

    def _watched(self, *, guests: bool) -> dict[str, Watch]:
        return {name: watch for name, watch in self._watches.items() if watch.owner.guest == guests}

    def _visit(self, table: Mapping[int, Process], *, guests: bool, idle: Container[str] = ()) -> None:
        most = MAX_GUESTS if guests else MAX_LISTENERS
        for process, owner in [entry for entry in self._waiting if entry[1].guest == guests]:
            if len(self._watched(guests=guests)) < most:
                self._admit(process, owner)
                self._waiting.remove((process, owner))
        for name, watch in self._watched(guests=guests).items():
            listener = self._listeners[name] if name in idle else watch.sample(name, table, self._config.pressure_ratio)
            now = Moment(time.monotonic(), time.time())
            activity = self._trackers[name].add(listener.startups, listener.limits, now)
            self._listeners[name] = replace(listener, activity=activity)

    def _admit(self, process: Process, owner: ListenerOwner) -> None:
        pid = process.pid
        text = self._access.titles(owner, [pid]).get(pid) if self._alive(process) else None
        if not text:
            return  # in the middle of an exec, perhaps: the next scan tries again
        title = parse_listener_title(text)
        if title and self._credible(pid, owner):
            watch = Watch(self._access, process, owner, title)
            if name := self._name(watch):
                self._watches[name], self._listeners[name] = watch, watch.unread(name, "it has not been read yet")
                self._trackers.setdefault(name, BurstTracker(self._config.interval))
        self._owners[_key(process)] = None

    def _credible(self, pid: int, owner: ListenerOwner) -> bool:
        """A guest whose program cannot be seen must at least listen on something."""
        if not owner.guest or owner.program_seen:
            return True
        return any(socket.uid == owner.uid for socket in sshd_sockets.listening(self._fs, pid))

    def _name(self, watch: Watch) -> str | None:
        """The same again after a restart, and never of a guest's choosing."""
        if watch.owner.guest:
            base = "guest-container" if watch.owner.contained else f"guest-{watch.owner.uid}"
        else:
            base = str(watch.ports[0]) if watch.ports else "sshd"
            base += "-netns" if in_other_network(self._fs, watch.process.pid) else ""
        names = itertools.chain([base], (f"{base}-{number}" for number in itertools.count(2)))
        name = next(name for name in names if name not in self._watches)
        if watch.owner.guest and name not in self._trackers:
            guest_names = [known for known in self._trackers if known.startswith("guest-")]
            if len(guest_names) >= MAX_GUEST_NAMES:
                return None
        return name


def _key(process: Process) -> tuple[int, int]:
    return process.pid, process.started
