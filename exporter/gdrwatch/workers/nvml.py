"""Answers each request with one reading of every GPU. It creates no CUDA context."""

import ctypes
from collections.abc import Callable
from typing import Any

from gdrwatch.model.gpu import Gpu, GpuFacts, GpuProcess, NvmlAnswer
from gdrwatch.system.helper import serve

_LIBRARY = "libnvidia-ml.so.1"


class _Nvml:
    def __init__(self) -> None:
        self._nvml: Any = None

    def answer(self, _request: None) -> NvmlAnswer:
        if self._nvml is None:
            try:
                ctypes.CDLL(_LIBRARY)
            except OSError:
                return NvmlAnswer(absent=True, error=f"{_LIBRARY} is not installed")
        import pynvml  # several MB that a node without GPUs can do without

        try:
            if self._nvml is None:
                pynvml.nvmlInit()
                self._nvml = pynvml
            gpus = tuple(_GpuReader(pynvml, index).read() for index in range(pynvml.nvmlDeviceGetCount()))
            return NvmlAnswer(GpuFacts(gpus, _text(pynvml.nvmlSystemGetDriverVersion())))
        except pynvml.NVMLError as error:
            return NvmlAnswer(absent=error.value == pynvml.NVML_ERROR_DRIVER_NOT_LOADED, error=f"NVML: {error}")


class _GpuReader:
    """A query that fails leaves its own field empty, and spoils nothing else."""

    def __init__(self, nvml: Any, index: int) -> None:
        self._nvml = nvml
        self._index = index
        self._error: str | None = None
        self._unoffered = (
            nvml.NVML_ERROR_NOT_SUPPORTED,
            nvml.NVML_ERROR_NO_PERMISSION,
            nvml.NVML_ERROR_FUNCTION_NOT_FOUND,
            nvml.NVML_ERROR_INVALID_ARGUMENT,
        )

    def read(self) -> Gpu:
        nvml = self._nvml
        handle = self._ask(nvml.nvmlDeviceGetHandleByIndex, self._index)
        if handle is None:
            return Gpu(index=self._index, error=self._error or "NVML gives no access to it")
        pci = self._ask(nvml.nvmlDeviceGetPciInfo, handle)
        memory = self._ask(nvml.nvmlDeviceGetMemoryInfo, handle, nvml.nvmlMemory_v2, optional=True)
        memory = memory or self._ask(nvml.nvmlDeviceGetMemoryInfo, handle)
        bar1 = self._ask(nvml.nvmlDeviceGetBAR1MemoryInfo, handle)
        use = self._ask(nvml.nvmlDeviceGetUtilizationRates, handle, optional=True)
        mode = self._ask(nvml.nvmlDeviceGetComputeMode, handle)
        mig = self._ask(nvml.nvmlDeviceGetMigMode, handle)
        return Gpu(
            index=self._index,
            uuid=_text(self._ask(nvml.nvmlDeviceGetUUID, handle)),
            name=_text(self._ask(nvml.nvmlDeviceGetName, handle)),
            pci_address=None if pci is None else sysfs_address(_text(pci.busId) or ""),
            memory_total_bytes=None if memory is None else memory.total,
            memory_used_bytes=None if memory is None else memory.used,
            bar1_total_bytes=None if bar1 is None else bar1.bar1Total,
            bar1_used_bytes=None if bar1 is None else bar1.bar1Used,
            utilisation=None if use is None else use.gpu / 100,
            exclusive=None if mode is None else mode != nvml.NVML_COMPUTEMODE_DEFAULT,
            # A GPU that has never heard of MIG is not in MIG mode.
            mig=bool(mig[0]) if mig is not None else None if self._error else False,
            processes=self._processes(handle),
            error=self._error,
        )

    def _processes(self, handle: object) -> tuple[GpuProcess, ...] | None:
        compute = self._ask(self._nvml.nvmlDeviceGetComputeRunningProcesses, handle)
        if compute is None:
            return None
        shared = self._ask(self._nvml.nvmlDeviceGetMPSComputeRunningProcesses, handle, optional=True) or []
        return tuple({entry.pid: GpuProcess(entry.pid, entry.usedGpuMemory) for entry in compute + shared}.values())

    def _ask(self, query: Callable[..., Any], *arguments: object, optional: bool = False) -> Any:
        try:
            return query(*arguments)
        except self._nvml.NVMLError as error:
            if not optional and error.value not in self._unoffered:
                self._error = self._error or str(error)
            return None


def _text(value: str | bytes | None) -> str | None:
    return value.decode("utf-8", "replace") if isinstance(value, bytes) else value


def sysfs_address(bus_id: str) -> str | None:
    """NVML's 00000000:1B:00.0 is sysfs's 0000:1b:00.0."""
    domain, colon, rest = bus_id.lower().partition(":")
    return f"{domain.lstrip('0').zfill(4)}:{rest}" if colon else None


if __name__ == "__main__":
    serve(None, _Nvml().answer)
