"""Opening files that users control. Any call here can hang, so only children make them."""

import contextlib
import ctypes
import errno
import os
import stat
import struct
from collections.abc import Iterator

from gdrwatch.system.hostfs import read_all

_MAX_LINKS = 40
_MAX_STEPS = 512
_PR_SET_PDEATHSIG, _PR_GET_PDEATHSIG = 1, 2
_AT_EMPTY_PATH = 0x1000
_STATX_BTIME = 0x800


@contextlib.contextmanager
def open_regular(path: str, root: str | None = None) -> Iterator[tuple[int, os.stat_result]]:
    """A read-only descriptor and its status. Raises OSError for anything but a regular file.

    The type is checked before the real open, because merely opening a device or a FIFO has effects.
    With `root`, links resolve as they do for a process whose root that is.
    """
    handle = os.open(path, os.O_PATH) if root is None else _resolve_in_root(root, path)
    try:
        if not stat.S_ISREG(os.fstat(handle).st_mode):
            raise OSError(errno.EINVAL, "not a regular file", path)
        descriptor = os.open(f"/proc/self/fd/{handle}", os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
    finally:
        os.close(handle)
    try:
        yield descriptor, os.fstat(descriptor)
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def as_user(uid: int, gid: int) -> Iterator[None]:
    """Open files as this user, if we may. NFS with root_squash lets nobody else into a home folder."""
    libc, death_signal = ctypes.CDLL(None), ctypes.c_int()
    libc.prctl(_PR_GET_PDEATHSIG, ctypes.byref(death_signal))
    own_gid, own_uid = libc.setfsgid(ctypes.c_uint(gid)), libc.setfsuid(ctypes.c_uint(uid))
    try:
        yield
    finally:
        libc.setfsuid(own_uid)
        libc.setfsgid(own_gid)
        libc.prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(death_signal.value))  # a change of identity cancels it


def read_for_user(path: str, root: str, uid: int, limit: int) -> tuple[bytes, os.stat_result]:
    """A file that this user could read anyway: their own, or one that anyone may read."""
    with open_regular(path, root) as (descriptor, status):
        if status.st_uid != uid and not status.st_mode & stat.S_IROTH:
            raise OSError(errno.EACCES, "it belongs to another user", path)
        # Kernel files report no size, and reading some of them consumes data or blocks.
        return (read_all(descriptor, limit, path) if status.st_size else b""), status


def exists_in_root(root: str, path: str) -> bool:
    """Raises OSError when it cannot tell."""
    try:
        os.close(_resolve_in_root(root, path))
    except (FileNotFoundError, NotADirectoryError):
        return False
    return True


def birth_time(descriptor: int) -> float | None:
    """When the file was created, where the file system says."""
    statx = getattr(ctypes.CDLL(None), "statx", None)
    answer = ctypes.create_string_buffer(256)
    if statx is None or statx(descriptor, b"", _AT_EMPTY_PATH, _STATX_BTIME, answer) != 0:
        return None
    mask, seconds = struct.unpack_from("=I76xq", answer)
    return float(seconds) if mask & _STATX_BTIME else None


def _resolve_in_root(root: str, path: str) -> int:
    folders = [os.open(root, os.O_PATH | os.O_DIRECTORY)]
    pending = _parts(path)
    links = 0
    try:
        while pending:
            part = pending.pop()
            if part == "..":
                _unwind(folders, max(1, len(folders) - 1))
                continue
            folders.append(os.open(part, os.O_PATH | os.O_NOFOLLOW, dir_fd=folders[-1]))
            if stat.S_ISLNK(os.fstat(folders[-1]).st_mode):
                target = os.readlink("", dir_fd=folders[-1])
                _unwind(folders, 1 if target.startswith("/") else len(folders) - 1)
                pending += _parts(target)
                links += 1
            if links > _MAX_LINKS or len(folders) + len(pending) > _MAX_STEPS:
                raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), path)
        return folders.pop()
    finally:
        _unwind(folders, 0)


def _parts(path: str) -> list[str]:
    if "\0" in path:
        raise OSError(errno.EINVAL, "the path holds a NUL", path)
    return [part for part in reversed(path.split("/")) if part not in ("", ".")]


def _unwind(folders: list[int], depth: int) -> None:
    while len(folders) > depth:
        os.close(folders.pop())
