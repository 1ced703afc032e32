"""Variables that turn RDMA off, are obsolete, or do not do what they seem to."""

import re
from collections.abc import Callable, Iterator

from gdrwatch.formats.nccl_settings import LEVELS, as_integer
from gdrwatch.model.nccl import JobProcess, Settings, Version, version_text

# The first version that no longer reads it, and what took its place.
_OBSOLETE: dict[str, tuple[Version, str]] = {
    "NCCL_IB_CUDA_SUPPORT": ((2, 4, 0), "NCCL_NET_GDR_LEVEL"),
    "NCCL_IB_GDR_LEVEL": ((2, 4, 0), "NCCL_NET_GDR_LEVEL"),
    "NCCL_SINGLE_RING_THRESHOLD": ((2, 3, 0), "NCCL_MIN_NCHANNELS"),
    "NCCL_LL_THRESHOLD": ((2, 5, 0), "NCCL_PROTO"),
    "NCCL_TREE_THRESHOLD": ((2, 5, 0), "NCCL_ALGO"),
    "NCCL_RINGS": ((2, 5, 0), "NCCL_GRAPH_FILE"),
}
_READ_SINCE: dict[str, Version] = {
    "NCCL_DMABUF_ENABLE": (2, 13, 4),
    "NCCL_CONF_FILE": (2, 23, 4),
    "NCCL_NET_GDR_C2C": (2, 26, 2),
}
_SWITCH = re.compile(r"NCCL_(?:\w+_(?:ENABLE|DISABLE)|NET_GDR_READ|NET_GDR_C2C)")
_WORDS_FOR_ON = ("true", "yes", "on", "y")
_WORDS_FOR_OFF = ("0", "n", "no", "off", "false")
_UCX_RDMA = re.compile(r"all|ib|(?:rc|dc|ud)(?:_\w+)?")


def _ucx_without_rdma(value: str) -> bool:
    names = value.lower().removeprefix("^").split(",")
    return "ib" in names if value.startswith("^") else not any(_UCX_RDMA.fullmatch(name) for name in names)


# NCCL's own switches for sockets and GDR levels are not here: they change the GDR verdict itself.
_TURNS_OFF: dict[str, tuple[Callable[[str], bool], str]] = {
    "NCCL_NET_GDR_READ": (lambda value: as_integer(value) == 0, "sends go through host memory"),
    "UCX_IB_GPU_DIRECT_RDMA": (lambda value: value.lower() in _WORDS_FOR_OFF, "UCX does not use GPUDirect RDMA"),
    "UCX_TLS": (_ucx_without_rdma, "UCX uses no RDMA transport"),
    "FI_EFA_USE_DEVICE_RDMA": (lambda value: value.lower() in _WORDS_FOR_OFF, "EFA does not use device RDMA"),
    "FI_PROVIDER": (lambda value: value.lower() in ("tcp", "sockets", "udp"), "libfabric uses no RDMA provider"),
    "FI_HMEM_DISABLE_P2P": (lambda value: value.lower() in ("1", *_WORDS_FOR_ON), "libfabric stages GPU memory"),
}


def described(settings: Settings, name: str) -> str:
    setting = settings[name]
    return f"{name}={setting.value}" + ("" if setting.source == "environment" else f" (in {setting.source})")


def turning_off(process: JobProcess) -> Iterator[str]:
    for name, (applies, effect) in _TURNS_OFF.items():
        # MPI beside NCCL often carries only control messages, and is then rightly kept on TCP.
        beside_nccl = name == "UCX_TLS" and process.library is not None
        if (
            name in process.settings
            and process.settings[name].value
            and applies(process.settings[name].value)
            and not beside_nccl
        ):
            yield f"{described(process.settings, name)}: {effect}"


def obsolete(process: JobProcess) -> Iterator[str]:
    version = process.library.version if process.library else None
    for name, (since, successor) in _OBSOLETE.items():
        if version is not None and version >= since and name in process.settings:
            yield f"{described(process.settings, name)}: unread since NCCL {since[0]}.{since[1]}; see {successor}"


def ineffective(process: JobProcess, *, no_gpu_memory_route: bool) -> Iterator[str]:
    settings = process.settings
    version = process.library.version if process.library else None
    for name, setting in settings.items():
        if version is not None and (why := _why_ineffective(name, setting.value, version, no_gpu_memory_route)):
            yield f"{described(settings, name)}: {why}"


def _why_ineffective(name: str, value: str, version: Version, no_gpu_memory_route: bool) -> str | None:
    if name in _READ_SINCE and version < _READ_SINCE[name]:
        return f"NCCL reads it only from {version_text(_READ_SINCE[name])}"
    if name.startswith("NCCL_") and value[:1] in ("'", '"'):
        return "NCCL takes the quotes as part of the value"
    if _SWITCH.fullmatch(name) and value.lower() in _WORDS_FOR_ON:
        return "NCCL reads any word as 0; write 1"
    if name in ("NCCL_NET_GDR_LEVEL", "NCCL_P2P_LEVEL") and value and value not in LEVELS and not value[0].isdecimal():
        return "NCCL ignores it; write a level in capitals, such as PXB or SYS"
    if no_gpu_memory_route and name in ("NCCL_NET_GDR_LEVEL", "NCCL_NET_GDR_READ"):
        return "it applies only once NCCL has found peer memory or DMA-BUF"
    return None
