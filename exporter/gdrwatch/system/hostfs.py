"""Bounded reads of the host's own files, wherever they are mounted."""

import errno
import os
import stat

SMALL_FILE = 64 * 1024


class HostFs:
    """Takes the host's absolute paths (`/sys/...`, `/etc/...`) and reads them under the given roots.

    For files that root controls. Users' files go through `foreign`, in a child.
    """

    def __init__(self, rootfs: str = "/", sysfs: str | None = None, procfs: str | None = None) -> None:
        self.rootfs = os.path.abspath(rootfs)
        self.sysfs = os.path.abspath(sysfs or os.path.join(rootfs, "sys"))
        self.procfs = os.path.abspath(procfs or os.path.join(rootfs, "proc"))

    @property
    def live(self) -> bool:
        """Whether its sysfs is a running kernel's, and not a copy."""
        return os.path.ismount(self.sysfs)

    def locate(self, path: str) -> str:
        """Where a host path is in this process's view."""
        if path.startswith("/sys/") or path == "/sys":
            return self.sysfs + path[4:]
        if path.startswith("/proc/") or path == "/proc":
            return self.procfs + path[5:]
        return self.rootfs.rstrip("/") + path

    def read_bytes(self, path: str, limit: int = SMALL_FILE) -> bytes:
        """The whole file. Raises OSError, with EFBIG past `limit`."""
        descriptor = os.open(self.locate(path), os.O_RDONLY | os.O_NOCTTY | os.O_NONBLOCK)
        try:
            return read_all(descriptor, limit, path)
        finally:
            os.close(descriptor)

    def read_text(self, path: str, limit: int = SMALL_FILE) -> str:
        return self.read_bytes(path, limit).decode("utf-8-sig", "replace")

    def attribute(self, path: str) -> str:
        """A sysfs value, stripped. One system call reads it: a second could mean another firmware command."""
        descriptor = os.open(self.locate(path), os.O_RDONLY | os.O_NOCTTY)
        try:
            return attribute_text(os.read(descriptor, 4096))
        finally:
            os.close(descriptor)

    def optional(self, path: str) -> str | None:
        """A sysfs value, or None if it is missing, refused or empty."""
        try:
            return self.attribute(path) or None
        except OSError:
            return None

    def listdir(self, path: str) -> list[str]:
        """The names in a folder, unsorted; none if there is no such folder. Other errors are raised."""
        try:
            return os.listdir(self.locate(path))
        except (FileNotFoundError, NotADirectoryError):
            return []

    def exists(self, path: str) -> bool:
        """Raises OSError when it cannot tell, so that "refused" is never taken for "missing"."""
        return self._mode(path) is not None

    def is_dir(self, path: str) -> bool:
        return stat.S_ISDIR(self._mode(path) or 0)

    def resolve(self, path: str) -> str:
        """A path under /sys with its symbolic links followed, again as a host path."""
        real = os.path.realpath(self.locate(path))
        return os.path.normpath("/sys/" + os.path.relpath(real, os.path.realpath(self.sysfs)))

    def _mode(self, path: str) -> int | None:
        try:
            return os.stat(self.locate(path)).st_mode
        except (FileNotFoundError, NotADirectoryError):
            return None


class InterceptingFs(HostFs):
    """A base for those that must see every read."""


def attribute_text(data: bytes) -> str:
    return data.decode("utf-8", "replace").strip("\ufeff \t\r\n\0")


def read_all(descriptor: int, limit: int, name: str) -> bytes:
    chunks = []
    size = 0
    while chunk := os.read(descriptor, SMALL_FILE):
        size += len(chunk)
        if size > limit:
            raise OSError(errno.EFBIG, f"larger than {limit} bytes", name)
        chunks.append(chunk)
    return b"".join(chunks)


def reason(error: BaseException) -> str:
    """An error's words without Python's decoration."""
    return error.strerror if isinstance(error, OSError) and error.strerror else str(error)
