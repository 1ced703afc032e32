"""A network driver's statistics, through the SIOCETHTOOL ioctl. It needs no privilege."""

import errno
import fcntl
import mmap
import os
import socket
import struct
import time
from collections.abc import Callable

_SIOCETHTOOL = 0x8946
_GSTRINGS, _GSTATS, _GSSET_INFO = 0x1B, 0x1D, 0x37
_STATISTICS_SET = 1
_NAME_BYTES = 32
_IFNAMSIZ = 16
_IFREQ_BYTES = 40
_NAMES_LIFETIME = 600.0

MAX_STATISTICS = 65536


class StatisticsReader:
    """Reads the wanted few of one interface's thousands of statistics, by their cached positions."""

    def __init__(self, interface: str, wanted: Callable[[str], bool]) -> None:
        self._interface = os.fsencode(interface)
        self._wanted = wanted
        self._positions: dict[str, int] = {}
        self._count = 0
        self._named_at = 0.0

    def read(self) -> dict[str, int]:
        """Empty if the driver keeps none. Raises OSError."""
        if len(self._interface) >= _IFNAMSIZ:
            raise OSError(errno.ENODEV, os.strerror(errno.ENODEV))
        for _ in range(2):
            count = self._ask_count()
            if count == 0:
                return {}
            # Moving PFC to another priority changes the names but not their number.
            if count != self._count or time.monotonic() - self._named_at > _NAMES_LIFETIME:
                self._learn_names(count)
            if not self._positions:
                return {}
            with _reply_buffer(struct.pack("II", _GSTATS, self._count), 8) as reply:
                self._call(reply)
                if struct.unpack_from("I", reply, 4)[0] == self._count:
                    return {name: struct.unpack_from("Q", reply, 8 + 8 * at)[0] for name, at in self._positions.items()}
            self._count = 0
        raise OSError(errno.EAGAIN, "its list of statistics keeps changing")

    def _ask_count(self) -> int:
        with _reply_buffer(struct.pack("IIQ", _GSSET_INFO, 0, 1 << _STATISTICS_SET), 0) as reply:
            self._call(reply)
            supported, count = struct.unpack_from("QI", reply, 8)
        if count > MAX_STATISTICS // 2:
            raise OSError(errno.E2BIG, f"it has more than {MAX_STATISTICS // 2} statistics")
        return int(count) if supported else 0

    def _learn_names(self, count: int) -> None:
        with _reply_buffer(struct.pack("III", _GSTRINGS, _STATISTICS_SET, count), _NAME_BYTES) as reply:
            self._call(reply)
            self._count = struct.unpack_from("I", reply, 8)[0]
            names = (
                reply[start : start + _NAME_BYTES].partition(b"\0")[0].decode("ascii", "replace")
                for start in range(12, 12 + self._count * _NAME_BYTES, _NAME_BYTES)
            )
            self._positions = {name: position for position, name in enumerate(names) if self._wanted(name)}
        self._named_at = time.monotonic()

    def _call(self, request: mmap.mmap) -> None:
        import ctypes  # only a node with RoCE ports pays for it

        address = ctypes.addressof(ctypes.c_char.from_buffer(request))
        ifreq = struct.pack(f"{_IFNAMSIZ}sP", self._interface, address).ljust(_IFREQ_BYTES, b"\0")
        # Any socket will do, and this family is the one that no sandbox forbids.
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as handle:
            fcntl.ioctl(handle, _SIOCETHTOOL, ifreq)


def _reply_buffer(header: bytes, item_bytes: int) -> mmap.mmap:
    """Most kernels write as many items as there are now, whatever was asked, so leave room for the list to grow.

    Pages that the kernel does not touch cost nothing.
    """
    buffer = mmap.mmap(-1, mmap.PAGESIZE + MAX_STATISTICS * item_bytes, flags=mmap.MAP_PRIVATE)
    buffer.write(header)
    return buffer
