"""The daemon's state: one SQLite file of named JSON records, written off the main path."""

import contextlib
import logging
import os
import sqlite3
import threading
import time
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import quote

import msgspec

from gdrwatch.model.history import History, Memory

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
FILE_NAME = "state.sqlite3"
_RETRY_AFTER = 30.0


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
        self._unsaved: dict[str, bytes] = {}
        self._writing = False
        self.problem: str | None = None

    def open(self) -> dict[str, bytes]:
        """The stored records. A corrupt file is set aside; one from a newer release is left untouched."""
        if self._folder is None:
            return {}
        path = os.path.join(self._folder, FILE_NAME)
        records: dict[str, bytes] = {}
        try:
            os.makedirs(self._folder, exist_ok=True)
            records = _open_or_set_aside(path)
        except StateError as error:
            self._report(error)
            self._folder = None
            return {}
        except (OSError, sqlite3.Error) as error:
            self._report(f"{path}: {error}")
        threading.Thread(target=self._write_forever, args=(path,), name="state", daemon=True).start()
        return records

    def save(self, name: str, record: object) -> None:
        if self._folder is not None:
            with self._changed:
                self._unsaved[name] = msgspec.json.encode(record)
                self._changed.notify_all()

    def flush(self, timeout: float) -> bool:
        """Wait until everything saved so far is on disk."""
        with self._changed:
            return self._changed.wait_for(lambda: not self._unsaved and not self._writing, timeout)

    def _write_forever(self, path: str) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._unsaved)
                batch, self._unsaved, self._writing = self._unsaved, {}, True
            try:
                _write(path, batch)
                batch, self.problem = {}, None
            except (OSError, sqlite3.Error, StateError) as error:
                self._report(f"{path}: {error}")
            with self._changed:
                self._unsaved, self._writing = batch | self._unsaved, False
                self._changed.notify_all()
            if batch:
                time.sleep(_RETRY_AFTER)

    def _report(self, error: object) -> None:
        problem = f"history is kept in memory only, and will not survive a restart: {error}"
        if problem != self.problem:
            log.warning("%s", problem)
        self.problem = problem


def _open_or_set_aside(path: str) -> dict[str, bytes]:
    try:
        # Opened for writing, so that a write cut short by a crash is rolled back.
        with contextlib.closing(sqlite3.connect(path, timeout=2)) as database:
            return _records(database, path)
    except CorruptStateError as error:
        aside = f"{path}.corrupt-{int(time.time())}"
        os.replace(path, aside)
        log.warning("%s; it was moved to %s, and history starts afresh", error, aside)
        return {}


def _records(database: sqlite3.Connection, path: str) -> dict[str, bytes]:
    try:
        if _version(database, path) == 0:
            return {}
        return dict(database.execute("SELECT name, body FROM records"))
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR):
            raise CorruptStateError(f"{path} is corrupt ({error})") from None
        raise


def _version(database: sqlite3.Connection, path: str) -> int:
    version: int = database.execute("PRAGMA user_version").fetchone()[0]
    if version > FORMAT_VERSION:
        raise StateError(f"{path} has format {version}, from a newer gdrwatch; this one reads {FORMAT_VERSION}")
    return version


def _write(path: str, records: Mapping[str, bytes]) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with contextlib.closing(sqlite3.connect(path, timeout=5)) as database, database:
        database.execute("BEGIN IMMEDIATE")
        if _version(database, path) == 0:
            database.execute("CREATE TABLE IF NOT EXISTS records (name TEXT PRIMARY KEY, body BLOB NOT NULL)")
            database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        database.executemany("INSERT OR REPLACE INTO records VALUES (?, ?)", records.items())
