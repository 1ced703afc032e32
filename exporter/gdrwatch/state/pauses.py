"""Stored pauses: one small file each in the state folder, written once and never changed.

So writers need no lock and no daemon, and resuming works on a full disk.
"""

import contextlib
import errno
import os
import re
import time
from collections.abc import Iterable

import msgspec

from gdrwatch.model.pauses import HOLDER, MAX_PAUSES, Clocks, Pause
from gdrwatch.system.hostfs import HostFs, read_all, reason

_NAME = re.compile(rf"pause\.({HOLDER})\.[0-9a-f]{{12}}\.json")
_MAX_FILE = 4096
_DAMAGED_LIFE = 86400.0


def clocks() -> Clocks:
    boot_id = HostFs().optional("/proc/sys/kernel/random/boot_id")
    return Clocks(time.time(), boot_id, time.clock_gettime(time.CLOCK_BOOTTIME))


class PauseFiles:
    """Every method raises OSError."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._known: dict[str, Pause] = {}

    def in_force(self) -> list[Pause]:
        pauses, now = self._read(), clocks()
        return [pause for pause in pauses.values() if pause.left(now) > 0]

    def add(self, pause: Pause) -> None:
        """It replaces its holder's earlier pause, with no gap between the two."""
        earlier, now = self._read(), clocks()
        over = [name for name, old in earlier.items() if old.holder == pause.holder or old.left(now) <= 0]
        if len(earlier) - len(over) >= MAX_PAUSES:
            raise OSError(errno.EDQUOT, f"there are already {MAX_PAUSES} pauses")
        os.makedirs(self._folder, exist_ok=True)
        name = f"pause.{pause.holder}.{os.urandom(6).hex()}.json"
        try:
            with open(os.path.join(self._folder, name), "xb") as file:
                os.fchmod(file.fileno(), 0o644)  # root writes it, whatever its umask, for the daemon's user to read
                file.write(msgspec.json.encode(pause) + b"\n")
        except OSError:
            with contextlib.suppress(OSError):
                self._delete([name])
            raise
        self._delete(over)

    def remove(self, holder: str | None) -> list[str]:
        """One holder's pause, or with None everyone's. Returns the holders whose pauses were in force."""
        now = clocks()
        chosen = {name: pause for name, pause in self._read().items() if holder in (None, pause.holder)}
        self._delete(chosen)
        return [pause.holder for pause in chosen.values() if pause.left(now) > 0]

    def _delete(self, names: Iterable[str]) -> None:
        for name in names:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(os.path.join(self._folder, name))

    def _read(self) -> dict[str, Pause]:
        # A file that goes before it is read may have been replaced by one that the listing missed.
        for _ in range(10):
            with contextlib.suppress(FileNotFoundError):
                return self._read_listed(skip_gone=False)
        return self._read_listed(skip_gone=True)

    def _read_listed(self, *, skip_gone: bool) -> dict[str, Pause]:
        try:
            names = os.listdir(self._folder)
        except (FileNotFoundError, NotADirectoryError):
            names = []
        self._known = {name: self._known[name] for name in self._known.keys() & names}
        pauses = {}
        for match in filter(None, map(_NAME.fullmatch, names)):
            try:
                pauses[match[0]] = self._known.get(match[0]) or self._load(match[0], holder=match[1])
            except FileNotFoundError:
                if not skip_gone:
                    raise
        return pauses

    def _load(self, name: str, holder: str) -> Pause:
        path = os.path.join(self._folder, name)
        try:
            descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY)
            try:
                pause = msgspec.json.decode(read_all(descriptor, _MAX_FILE, path), type=Pause)
            finally:
                os.close(descriptor)
        except (OSError, ValueError, RecursionError) as error:
            # Half written, or cut short by a power failure. Someone did ask for a pause.
            began = Clocks(float(min(max(0, int(os.lstat(path).st_mtime)), 10**10)), None, 0.0)
            why = f"its file cannot be read: {reason(error)[:100]}"
            return Pause(holder=holder, began=began, seconds=_DAMAGED_LIFE, reason=why)
        self._known[name] = pause
        return pause
