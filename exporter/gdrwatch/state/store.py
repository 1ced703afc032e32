"""The daemon's state: one SQLite file of named JSON records, written off the main path."""

import contextlib
import logging
import os
import sqlite3
import threading
import time
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar
from urllib.parse import quote

import msgspec

from gdrwatch.model.history import History, Memory

log = logging.getLogger(__name__)

T = TypeVar("T")

FORMAT_VERSION = 1
FILE_NAME = "state.sqlite3"
_RETRY_AFTER = 5.0


class StateError(Exception):
    pass


class CorruptStateError(StateError):
    pass


def read_records(folder: str) -> dict[str, bytes]:
    """Every stored record, without changing anything. Raises StateError; no file means no records."""
    path = os.path.join(folder, FILE_NAME)
    try:
        os.stat(path)
        with contextlib.closing(sqlite3.connect(f"file:{quote(path)}?mode=ro", uri=True, timeout=2)) as database:
            return _records(database, path)
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, sqlite3.Error) as error:
        raise StateError(f"{path}: {error}") from None


def decode_history(records: Mapping[str, bytes], memories: Iterable[Memory[Any]]) -> History:
    """A record that does not decode is left out, with a warning; the others are kept."""
    decoded = {}
    for memory in memories:
        if memory.durable and memory.name in records:
            try:
                decoded[memory.name] = msgspec.json.decode(records[memory.name], type=memory.record)
            except (msgspec.DecodeError, TypeError) as error:
                log.warning("the stored record %s is damaged and starts afresh: %s", memory.name, error)
    return History(decoded)


class StateStore:
    """Saving never waits for the disk, and a disk that fails costs only the memory of a restart."""

    def __init__(self, folder: str | None) -> None:
        self._folder = folder
        self._changed = threading.Condition()
        self._records: dict[str, bytes] = {}  # all of them, in case the file must be made again
        self._unsaved: set[str] = set()
        self._saves = 0
        self._written = 0  # how many of the saves are on disk
        self._failing = False
        self.problem: str | None = None

    def open(self) -> dict[str, bytes]:
        """The stored records. A corrupt file is set aside; one from a newer release is left untouched."""
        if self._folder is None:
            return {}
        path = os.path.join(self._folder, FILE_NAME)
        try:
            self._records = _open_or_set_aside(path)
        except StateError as error:
            self._report(error)
            self._folder = None
            return {}
        except (OSError, sqlite3.Error) as error:
            self._report(f"{path}: {error}")
        threading.Thread(target=self._write_forever, args=(path,), name="state", daemon=True).start()
        return dict(self._records)

    def load(self, memory: Memory[T]) -> T:
        return decode_history(self._records, [memory]).get(memory)

    def save(self, name: str, record: object) -> None:
        """Records reach the disk in the order of these calls, or together."""
        body = msgspec.json.encode(record)
        with self._changed:
            if self._folder is not None and body != self._records.get(name):
                self._unsaved.add(name)
                self._saves += 1
                self._changed.notify_all()
            self._records[name] = body

    def flush(self, timeout: float) -> bool:
        """Wait until everything saved so far is on disk. It does not wait for a disk that is known to be failing."""
        with self._changed:
            wanted = self._saves
            self._changed.wait_for(lambda: self._written >= wanted or self._failing, timeout)
            return self._written >= wanted

    def _write_forever(self, path: str) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._unsaved)
                records, names, saves = dict(self._records), self._unsaved, self._saves
                self._unsaved = set()
            try:
                _write_or_start_afresh(path, records, names)
                self.problem = None
            except (OSError, sqlite3.Error, StateError) as error:
                self._report(f"{path}: {error}")
            with self._changed:
                self._failing = self.problem is not None
                if self._failing:
                    self._unsaved |= names
                else:
                    self._written = saves
                self._changed.notify_all()
            if self._failing:
                time.sleep(_RETRY_AFTER)

    def _report(self, error: object) -> None:
        problem = f"history is kept in memory only, and will not survive a restart: {error}"
        if problem != self.problem:
            log.warning("%s", problem)
        self.problem = problem


def _create(path: str) -> None:
    """Closed to others, because whoever can read an SQLite file can lock it against every write."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with contextlib.suppress(FileExistsError):
        os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))


def _open_or_set_aside(path: str) -> dict[str, bytes]:
    _create(path)
    try:
        # Opened for writing, so that a write cut short by a crash is rolled back.
        with contextlib.closing(sqlite3.connect(path, timeout=2)) as database:
            return _records(database, path)
    except CorruptStateError as error:
        log.warning("%s; it was moved to %s, and history starts afresh", error, _set_aside(path))
        return {}


def _write_or_start_afresh(path: str, records: Mapping[str, bytes], names: Iterable[str]) -> None:
    try:
        _write(path, records, names)
    except sqlite3.DatabaseError as error:
        if not _is_corruption(error):
            raise
        log.warning("%s is corrupt (%s); it was moved to %s, and is written again", path, error, _set_aside(path))
        _write(path, records, names)


def _set_aside(path: str) -> str:
    aside = f"{path}.corrupt-{int(time.time())}"
    os.replace(path, aside)
    return aside


def _is_corruption(error: sqlite3.DatabaseError) -> bool:
    # Text that is not UTF-8 is reported by Python itself, with no code.
    code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT)
    return code & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)


def _records(database: sqlite3.Connection, path: str) -> dict[str, bytes]:
    try:
        if _version(database, path) == 0:
            return {}
        return dict(database.execute("SELECT name, body FROM records"))
    except sqlite3.DatabaseError as error:
        if _is_corruption(error):
            raise CorruptStateError(f"{path} is corrupt ({error})") from None
        raise


def _version(database: sqlite3.Connection, path: str) -> int:
    version: int = database.execute("PRAGMA user_version").fetchone()[0]
    if version > FORMAT_VERSION:
        raise StateError(f"{path} has format {version}, from a newer gdrwatch; this one reads {FORMAT_VERSION}")
    return version


def _write(path: str, records: Mapping[str, bytes], names: Iterable[str]) -> None:
    """Writes the named records, or all of them if the file is new."""
    _create(path)
    with contextlib.closing(sqlite3.connect(path, timeout=5)) as database, database:
        database.execute("BEGIN IMMEDIATE")
        if _version(database, path) == 0:
            database.execute("CREATE TABLE IF NOT EXISTS records (name TEXT PRIMARY KEY, body BLOB NOT NULL)")
            database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            names = records
        database.executemany("INSERT OR REPLACE INTO records VALUES (?, ?)", ((name, records[name]) for name in names))
