"""Copies what the sources read into a snapshot's tree."""

import os
import threading
from collections.abc import Callable, Iterator

from gdrwatch.system.hostfs import SMALL_FILE, HostFs, InterceptingFs


class RecordingFs(InterceptingFs):
    """Remembers what is read through it, to write it out as a tree with the same links."""

    def __init__(self, host: HostFs) -> None:
        super().__init__(host.rootfs, host.sysfs, host.procfs)
        self._host = host
        self._lock = threading.Lock()
        self._files: dict[str, bytes] = {}
        self._touched: set[str] = set()
        self.errors: dict[str, int] = {}

    def read_bytes(self, path: str, limit: int = SMALL_FILE) -> bytes:
        return self._record(path, lambda: self._host.read_bytes(path, limit))

    def attribute(self, path: str) -> str:
        return self._record(path, lambda: f"{self._host.attribute(path)}\n".encode()).decode()[:-1]

    def listdir(self, path: str) -> list[str]:
        names = self._host.listdir(path)
        with self._lock:
            self._touched.update(f"{path}/{name}" for name in names if self._host.is_dir(f"{path}/{name}"))
        return names

    def exists(self, path: str) -> bool:
        return self._touch(path, self._host.exists(path))

    def is_dir(self, path: str) -> bool:
        return self._touch(path, self._host.is_dir(path))

    def resolve(self, path: str) -> str:
        self._touch(path, os.path.exists(self.locate(path)))
        return self._host.resolve(path)

    def write(self, folder: str) -> None:
        with self._lock:
            files = dict.fromkeys(self.errors, b"") | self._files
            touched = self._touched - files.keys()
        for path in sorted(touched):
            real = self._mirror_links(path, folder)
            if self._host.is_dir(path):
                os.makedirs(real, exist_ok=True)
            else:
                _write_file(real, b"", "ab")
        for path, data in sorted(files.items()):
            _write_file(self._mirror_links(path, folder), data, "wb")

    def _touch(self, path: str, found: bool) -> bool:
        if found:
            with self._lock:
                self._touched.add(path)
        return found

    def _record(self, path: str, read: Callable[[], bytes]) -> bytes:
        try:
            data = read()
        except (FileNotFoundError, NotADirectoryError):
            raise
        except OSError as error:
            with self._lock:
                self.errors[path] = error.errno or 0
            raise
        with self._lock:
            self._files[path] = data
        return data

    def _mirror_links(self, path: str, folder: str) -> str:
        """Recreate the sysfs links on the way to `path`, all inside `folder`; return where it really lies."""
        real = ""
        for step in _steps(path):
            real = f"{real}/{step}"
            if real.startswith("/sys/") and os.path.islink(self.locate(real)):
                target = self._host.resolve(real)
                if not target.startswith("/sys/"):
                    continue
                if not os.path.lexists(folder + real):
                    os.makedirs(os.path.dirname(folder + real), exist_ok=True)
                    os.symlink(os.path.relpath(target, os.path.dirname(real)), folder + real)
                real = target
        return folder + real


def _steps(path: str) -> Iterator[str]:
    return (step for step in os.path.normpath(path).split("/") if step)


def _write_file(path: str, data: bytes, mode: str) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, mode) as file:
        file.write(data)
