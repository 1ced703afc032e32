"""Telling a job's ranks from its launchers, and the settings that they must share."""

import re
import zlib
from collections.abc import Sequence
from fnmatch import fnmatchcase

from gdrwatch.model.nccl import JobProcess, version_text

# These name a local device or file, or only change what is logged.
_PER_RANK = re.compile(
    r"NCCL_(?:DEBUG\w*|IB_HCA|IB_GID_INDEX|SOCKET_IFNAME|HOSTID|COMM_ID|RAS_ADDR|\w*_FILE|\w*_DIR|\w*_PATH)"
    r"|UCX_(?:NET_DEVICES|IB_GID_INDEX|LOG_\w+)|FI_(?:LOG_\w+|\w+_IFACE)|ONEFLOW_(?:DEBUG\w*|\w*_HCA|\w*_GID_INDEX)"
    r"|OMPI_MCA_(?!(?:btl|pml|mtl|osc|coll)$)\w+"
)
VERSION = "NCCL version"


def ranks_by_launch(processes: Sequence[JobProcess]) -> dict[str | None, list[JobProcess]]:
    """A launcher such as torchrun has NCCL mapped too, and rightly lacks what it sets for its children."""
    readable = [process for process in processes if process.settings_known]
    parents = {process.ppid for process in processes}
    ranks = [process for process in readable if process.is_rank]
    if not ranks:
        on_gpus = [process for process in readable if process.holds_gpu and process.library]
        ranks = on_gpus or [process for process in readable if process.library and process.pid not in parents]
    launches: dict[str | None, list[JobProcess]] = {}
    for process in ranks:
        launches.setdefault(process.job.launch, []).append(process)
    return launches


def shared_settings(process: JobProcess, per_rank: Sequence[str]) -> dict[str, str]:
    shared = {
        name: setting.value
        for name, setting in process.settings.items()
        if not _PER_RANK.fullmatch(name) and not any(fnmatchcase(name, pattern) for pattern in per_rank)
    }
    if process.library and (version := version_text(process.library.version)):
        shared[VERSION] = version
    return shared


def digest(settings: dict[str, str]) -> str:
    return f"{zlib.crc32(repr(sorted(settings.items())).encode()):08x}"


def one_of_each(processes: Sequence[JobProcess]) -> list[JobProcess]:
    """Ranks and their forks are mostly alike, and one speaks for all."""
    distinct: list[JobProcess] = []
    for process in processes:
        if not any(_setup(process) == _setup(other) for other in distinct[:16]):
            distinct.append(process)
    return distinct[:16]


def _setup(p: JobProcess) -> object:
    return p.settings, p.settings_known, p.library, p.memlock_bytes, p.mpi_libraries, p.is_rank
