"""/proc/PID/maps, searched for a few libraries."""

import os
import re

from msgspec import Struct

_DELETED = b" (deleted)"
_LINE = re.compile(rb"([0-9a-f]+)-([0-9a-f]+) (\S{4}) [0-9a-f]+ (\S+) (\d+) +(.*)")
MAX_FILES = 64
_MAX_RANGES = 16


class MappedFile(Struct):
    path: str
    device: str
    inode: int
    deleted: bool
    ranges: list[tuple[int, int]] = []  # the readable ones: start and end addresses

    @property
    def name(self) -> str:
        return os.path.basename(self.path)


def mapped_files(maps: bytes, name: re.Pattern[bytes]) -> list[MappedFile]:
    """The files on whose lines `name` matches, in address order."""
    files: dict[tuple[bytes, bytes], MappedFile] = {}
    position = 0
    while (hit := name.search(maps, position)) and len(files) < MAX_FILES:
        end = maps.find(b"\n", hit.start())
        position = len(maps) if end < 0 else end + 1
        line = _LINE.match(maps, maps.rfind(b"\n", 0, hit.start()) + 1, position)
        if line is None:
            continue
        start, stop, permissions, device, inode, path = line.groups()
        mapped = files.get((inode, path))
        if mapped is None:
            text = path.removesuffix(_DELETED).decode("utf-8", "surrogateescape")
            mapped = MappedFile(text, device.decode("ascii", "replace"), int(inode[:20]), path.endswith(_DELETED))
            files[inode, path] = mapped
        if permissions.startswith(b"r") and len(mapped.ranges) < _MAX_RANGES:
            mapped.ranges.append((int(start[:16], 16), int(stop[:16], 16)))
    return list(files.values())
