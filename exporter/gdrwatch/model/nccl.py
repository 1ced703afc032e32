"""NCCL libraries, and the processes that have loaded them. Stored in snapshots."""

from enum import StrEnum

from msgspec import Struct

from gdrwatch.model.facts import Topic

Version = tuple[int, int, int]


def version_text(version: Version | None) -> str | None:
    return None if version is None else ".".join(map(str, version))


class Origin(StrEnum):
    GIVEN = "given"
    SYSTEM = "system"
    PROCESS = "process"


class Library(Struct, frozen=True, kw_only=True):
    """A libnccl or a net plugin, as its bytes describe it."""

    path: str
    identity: str = ""  # device, inode, size and time: the same file under any path
    version: Version | None = None
    cuda: tuple[int, int] | None = None  # the toolkit that it was built with
    peer_files: tuple[str, ...] = ()  # the sysfs paths that it tests
    dmabuf: bool = False  # it can register memory through DMA-BUF
    deleted: bool = False
    error: str | None = None


class Setting(Struct, frozen=True):
    value: str
    source: str = "environment"  # or the path of the file that set it
    from_host: bool = False  # set by the host's own /etc/nccl.conf


Settings = dict[str, Setting]


class InstalledLibrary(Struct, frozen=True):
    library: Library
    origin: Origin
    plugin: Library | None = None


class LibraryFacts(Struct, frozen=True):
    libraries: tuple[InstalledLibrary, ...] = ()
    settings: Settings = {}  # from the host's /etc/nccl.conf
    settings_error: str | None = None


class Job(Struct, frozen=True):
    name: str  # slurm:1234, pod:<name or uid> or pgid:4321
    nodes: int | None = None  # 1 only when the launcher says so; None when not known


class JobProcess(Struct, frozen=True, kw_only=True):
    pid: int
    started: int = 0  # clock ticks after boot; with the pid, it names one process
    uid: int = 0
    command: str = ""  # the kernel's 15-character name, never the arguments
    job: Job
    library: Library | None = None
    plugin: Library | None = None
    settings: Settings = {}  # effective: the environment over the user's file over /etc/nccl.conf
    settings_known: bool = True
    holds_gpu: bool = False
    container: bool = False
    has_verbs: bool | None = None  # libibverbs is loaded, or is there to be loaded
    peer_files: tuple[str, ...] | None = None  # as its own /sys shows them, where that is not the host's
    host_peer_files: tuple[str, ...] | None = None  # the host's, when it was first seen on a GPU


class JobFacts(Struct, frozen=True):
    processes: tuple[JobProcess, ...] = ()
    complete: bool = True  # False while a process that may hold NCCL could not be inspected


LIBRARIES = Topic("nccl", LibraryFacts)
JOBS = Topic("jobs", JobFacts)
