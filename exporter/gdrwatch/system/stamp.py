"""Telling that a file has changed, without reading it."""

import os

Stamp = tuple[int, ...]


def file_stamp(status: os.stat_result) -> Stamp:
    """The change time, because a copy that preserves times leaves the modification time as it was."""
    return status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns
