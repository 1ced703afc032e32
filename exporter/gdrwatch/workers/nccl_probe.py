"""The NCCL worker: sets up a communicator and, if asked, times and checks a collective.

It has no deadlines of its own, since any of its calls can block: the launcher kills it.
"""

import os
import struct
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from gdrwatch.model.probes import WORKER_NAME
from gdrwatch.workers.confinement import PR_SET_NAME, HeldFile, prctl
from gdrwatch.workers.cuda_api import CallError, Cuda, Device
from gdrwatch.workers.nccl_api import Nccl
from gdrwatch.workers.probe_protocol import Message, NcclReport, NcclWork, RefusedError, Stage

T = TypeVar("T")

_DRIVER = "libcuda.so.1"
_WORD = 4
# Each stripe of a buffer holds another value, so that data in the wrong place is wrong data.
_STRIPES = 16
_NOT_A_NUMBER = 0x7FC00000
_POLL = 0.0001


class _Rank(Struct, frozen=True):
    device: Device
    communicator: int
    source: int
    destination: int


class NcclWorker:
    """Made while still privileged, when it only opens files. `run` loads them."""

    def __init__(self, work: NcclWork, send: Callable[[Message], None]) -> None:
        self._work = work
        self._send = send
        self._library = HeldFile(work.library)
        self._driver = _driver_on_library_path()
        self._stripe = max(1, work.size_bytes // _WORD // _STRIPES)  # in words
        self._report = NcclReport()

    def run(self) -> None:
        prctl(PR_SET_NAME, WORKER_NAME.encode())
        self._send(Stage("loading the libraries"))
        nccl = _load(Nccl, self._library.reach(os.R_OK), "bad_library", self._library.path)
        try:
            self._report = NcclReport(version=nccl.version())
            communicators = self._exercise(nccl)
        except CallError as error:
            self._send(replace(self._report, error=str(error)))
            return
        self._send(self._report)
        self._send(Stage("shutting down"))
        for communicator in communicators:
            nccl.destroy(communicator)

    def _exercise(self, nccl: Nccl) -> list[int]:
        # NCCL asks for the driver by its soname later, and gets this copy.
        driver = self._driver.reach(os.R_OK) if self._driver else _DRIVER
        cuda = _load(Cuda, driver, "no_driver", f"the CUDA driver for NCCL {self._report.version}")
        self._send(Stage("starting CUDA"))
        cuda.call("cuInit", 0)
        devices = [cuda.open(address) for address in self._work.gpus]
        allowed = {device.allows_gdr() for device in devices}
        self._report = replace(self._report, gpus_allow_gdr=None if None in allowed else all(allowed))
        self._send(Stage("setting up the communicator"))
        communicators = nccl.init_all([device.ordinal for device in devices])
        if self._work.collective is not None:
            self._send(Stage("the all-reduce"))
            size = self._stripe * _STRIPES * _WORD
            ranks = [
                _Rank(device, communicator, device.allocate(size), device.allocate(size))
                for device, communicator in zip(devices, communicators, strict=True)
            ]
            self._measure(nccl, ranks)
        return communicators

    def _measure(self, nccl: Nccl, ranks: Sequence[_Rank]) -> None:
        for number, rank in enumerate(ranks, 1):
            for stripe in range(_STRIPES):
                rank.device.fill(rank.source + self._offset(stripe), _bits(number * (stripe + 1)), self._stripe)
        # The first collective also makes the connections.
        self._all_reduce(nccl, ranks, 1)
        for rank in ranks:
            rank.device.fill(rank.destination, _NOT_A_NUMBER, self._stripe * _STRIPES)
        start = time.perf_counter()
        self._all_reduce(nccl, ranks, self._work.iterations)
        seconds = (time.perf_counter() - start) / self._work.iterations
        wrong = sum(self._wrong(rank, len(ranks)) for rank in ranks)
        self._report = replace(self._report, seconds=seconds, wrong=wrong)

    def _all_reduce(self, nccl: Nccl, ranks: Sequence[_Rank], times: int) -> None:
        count = self._stripe * _STRIPES
        for _ in range(times):
            with nccl.group():
                for rank in ranks:
                    nccl.sum_floats(rank.source, rank.destination, count, rank.communicator, rank.device.stream)
        while True:
            finished = all(rank.device.finished() for rank in ranks)
            for rank in ranks:
                nccl.check(rank.communicator)
            if finished:
                return
            time.sleep(_POLL)

    def _wrong(self, rank: _Rank, ranks: int) -> int:
        wrong = 0
        for stripe in range(_STRIPES):
            expected = _bits(ranks * (ranks + 1) // 2 * (stripe + 1))
            data = rank.device.read(rank.destination + self._offset(stripe), self._stripe * _WORD)
            if data != struct.pack("I", expected) * self._stripe:
                wrong += sum(word != expected for word in memoryview(data).cast("I"))
        return wrong

    def _offset(self, stripe: int) -> int:
        return stripe * self._stripe * _WORD


def _bits(value: int) -> int:
    """A small whole number as a float32, whose sums are exact in any order."""
    bits: int = struct.unpack("I", struct.pack("f", value))[0]
    return bits


def _driver_on_library_path() -> HeldFile | None:
    """Containers and driver bundles put it there; otherwise the loader finds it by its name."""
    for folder in os.environ.get("LD_LIBRARY_PATH", "").split(":"):
        if os.path.isabs(folder) and os.path.isfile(path := os.path.join(folder, _DRIVER)):
            return HeldFile(path)
    return None


def _load(kind: Callable[[str], T], path: str, reason: str, name: str) -> T:
    try:
        return kind(path)
    except (OSError, AttributeError) as error:
        raise RefusedError(reason, f"cannot load {name}: {str(error).removeprefix(path + ': ')}") from None
