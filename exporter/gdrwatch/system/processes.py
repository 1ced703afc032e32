"""The one process table that all sources share.

It reads only /proc/PID/stat, which takes no lock in the process, so a wedged job cannot stall it.
"""

import os
import threading
import time
from collections.abc import Mapping

from msgspec import Struct

from gdrwatch.system.hostfs import HostFs

TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
_KERNEL_THREAD = 0x00200000
# A process is read again at these ages, to catch its exec and its imports, and then once every SWEEP.
_YOUNG_AGES = (4.0, 9.0, 19.0, 29.0, 44.0)
SWEEP = 60.0


class Process(Struct, frozen=True, gc=False):
    pid: int
    name: str  # the kernel's `comm`; the process can choose it
    state: str
    ppid: int
    pgid: int
    kernel_thread: bool
    cpu_ticks: int  # its own, and those of the children that it has reaped
    started: int  # clock ticks after boot
    virtual_bytes: int


def read_process(fs: HostFs, pid: int) -> Process | None:
    """One process as it is now, or None if it is gone or hidden."""
    try:
        head, _, tail = fs.attribute(f"/proc/{pid}/stat").rpartition(")")
        fields = tail.split(None, 21)
        fields += ["0"] * (21 - len(fields))
        return Process(
            pid=pid,
            name=head.partition("(")[2],
            state=fields[0],
            ppid=int(fields[1]),
            pgid=int(fields[2]),
            kernel_thread=bool(int(fields[6]) & _KERNEL_THREAD),
            cpu_ticks=sum(map(int, fields[11:15])),
            started=int(fields[19]),
            virtual_bytes=int(fields[20]),
        )
    except (OSError, ValueError):
        return None


def start_time(started: int) -> float:
    """The Unix time for a process's `started`."""
    return time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) + started / TICKS_PER_SECOND


class ProcessTable:
    """Lists /proc on demand, reads new processes at once and old ones with back-off. Thread-safe."""

    def __init__(self, fs: HostFs) -> None:
        self._fs = fs
        self._lock = threading.Lock()
        self._listed_at = float("-inf")
        self._names: set[str] = set()
        self._processes: dict[int, Process] = {}
        self._young: dict[int, tuple[float, int]] = {}  # pid -> first seen, and the next of _YOUNG_AGES
        self._sweep: list[int] = []

    def current(self, max_age: float) -> Mapping[int, Process]:
        """The processes that existed at most `max_age` seconds ago. Never changed once returned.

        An old process's entry may be SWEEP seconds old: call `read_process` for one that matters.
        """
        with self._lock:
            now = time.monotonic()
            if now - self._listed_at > max_age:
                self._update(now)
            return self._processes

    def hidden(self) -> str | None:
        """Why other users' processes cannot be seen, if they cannot."""
        if not self._fs.is_dir("/proc/self") or read_process(self._fs, 1) is not None:
            return None
        return "other users' processes are hidden (hidepid or ProtectProc)"

    def _update(self, now: float) -> None:
        names = set(self._fs.listdir("/proc"))
        processes = dict(self._processes)
        for pid in _pids(self._names - names):
            processes.pop(pid, None)
            self._young.pop(pid, None)
        new = _pids(names - self._names)
        due = self._due(now, processes)
        for pid in new + due:
            if (process := read_process(self._fs, pid)) is None:
                processes.pop(pid, None)
                names.discard(str(pid))
            else:
                processes[pid] = process
        if self._names:
            self._young.update(dict.fromkeys(new, (now, 0)))
        else:
            self._young.update(dict.fromkeys(self._started_lately(processes), (now, 0)))
        self._names, self._processes, self._listed_at = names, processes, now

    def _started_lately(self, processes: Mapping[int, Process]) -> list[int]:
        since = (time.clock_gettime(time.CLOCK_BOOTTIME) - _YOUNG_AGES[-1]) * TICKS_PER_SECOND
        return [pid for pid, process in processes.items() if process.started >= since]

    def _due(self, now: float, processes: Mapping[int, Process]) -> list[int]:
        due = [pid for pid, (seen, step) in self._young.items() if now - seen >= _YOUNG_AGES[step]]
        for pid in due:
            seen, step = self._young.pop(pid)
            if step + 1 < len(_YOUNG_AGES):
                self._young[pid] = (seen, step + 1)
        if not self._sweep:
            self._sweep = list(processes)
        share = int(len(processes) * min(1.0, (now - self._listed_at) / SWEEP)) + 1
        due += self._sweep[-share:]
        del self._sweep[-share:]
        return [pid for pid in due if pid in processes]


def _pids(names: set[str]) -> list[int]:
    return [int(name) for name in names if name.isdecimal()]
