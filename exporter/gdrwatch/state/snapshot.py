"""A snapshot: the host's files that the sources read, and a marker that holds what live calls answered."""

import os
from typing import Annotated, TypeVar

import msgspec
from msgspec import Meta, Raw, Struct

from gdrwatch.model.facts import AbsentError, Facts, Sample, SourceError, SourceState, Topic
from gdrwatch.system.hostfs import SMALL_FILE, HostFs, InterceptingFs, reason

T = TypeVar("T")

MARKER = "gdrwatch-snapshot.json"
FORMAT_VERSION = 1
MAX_MARKER = 32 * 1024 * 1024


class SnapshotError(Exception):
    pass


class RecordedSource(Struct, frozen=True):
    state: SourceState
    detail: str = ""
    gaps: tuple[str, ...] = ()
    facts: Raw = Raw(b"null")


class Marker(Struct, frozen=True, kw_only=True):
    version: int
    description: str = ""
    gdrwatch_version: str = ""
    taken_at: Annotated[float, Meta(ge=0, le=2**33)] | None = None  # Unix time
    sources: dict[str, RecordedSource] = {}  # those that make live calls, and any that failed
    history: dict[str, Raw] = {}
    errors: dict[str, int] = {}  # files that refused to be read, with their errno


class _Versioned(Struct):
    version: int


def read_marker(rootfs: str) -> Marker | None:
    """None when the folder is not a snapshot."""
    path = os.path.join(rootfs, MARKER)
    try:
        text = HostFs(rootfs).read_bytes(f"/{MARKER}", MAX_MARKER)
        text = text.decode("utf-16" if text[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig").encode()
        version = msgspec.json.decode(text, type=_Versioned).version
        if version > FORMAT_VERSION:
            raise SnapshotError(f"{path} has format {version}, from a newer gdrwatch; this one reads {FORMAT_VERSION}")
        return msgspec.json.decode(text, type=Marker)
    except FileNotFoundError:
        return None
    except (OSError, ValueError, RecursionError, msgspec.DecodeError) as error:
        raise SnapshotError(f"{path}: {reason(error)}") from None


class ReplayedSource:
    """Answers as a source did when the snapshot was taken."""

    def __init__(self, topic: Topic[T], marker: Marker) -> None:
        self._topic = topic
        self._recorded = marker.sources.get(topic.name)

    def read(self, facts: Facts) -> Sample[object]:
        recorded = self._recorded
        if recorded is None or recorded.state is SourceState.DISABLED:
            raise AbsentError("not in the snapshot")
        if recorded.state in (SourceState.FAILED, SourceState.TIMED_OUT, SourceState.PENDING):
            raise SourceError(recorded.detail)
        try:
            value = msgspec.json.decode(recorded.facts, type=self._topic.record | None)
        except msgspec.DecodeError as error:
            raise SourceError(f"{MARKER}: {error}") from None
        if value is None:
            raise AbsentError(recorded.detail or "not in the snapshot")
        absent = recorded.detail if recorded.state is SourceState.ABSENT else ""
        return Sample(value, recorded.gaps, degraded=recorded.state is SourceState.DEGRADED, absent=absent)

    def close(self) -> None:
        """It holds nothing."""


class ReplayFs(InterceptingFs):
    """A snapshot's files, with the refusals that the host gave."""

    def __init__(self, marker: Marker, rootfs: str, sysfs: str | None, procfs: str | None) -> None:
        super().__init__(rootfs, sysfs, procfs)
        self._errors = marker.errors

    def read_bytes(self, path: str, limit: int = SMALL_FILE) -> bytes:
        self._refuse(path)
        return super().read_bytes(path, limit)

    def attribute(self, path: str) -> str:
        self._refuse(path)
        return super().attribute(path)

    def _refuse(self, path: str) -> None:
        if code := self._errors.get(path):
            raise OSError(code, os.strerror(code & 0xFFFF), path)
