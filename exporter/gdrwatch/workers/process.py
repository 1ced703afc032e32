"""Looks at one process: which NCCL it has mapped, with which settings, and for which job."""

import contextlib
import os
import re

from msgspec.structs import replace

from gdrwatch.formats import launchers
from gdrwatch.formats.nccl_binary import BinaryTraits, scan_spans
from gdrwatch.formats.proc_maps import MappedFile, mapped_files
from gdrwatch.model.host import PEER_FILES
from gdrwatch.model.inspection import Inspection
from gdrwatch.model.nccl import Job, JobProcess, Library, Settings
from gdrwatch.model.text import plain
from gdrwatch.system.foreign import open_regular
from gdrwatch.system.hostfs import HostFs, reason
from gdrwatch.system.processes import Process, read_process
from gdrwatch.workers.libraries import Scanner, unreadable
from gdrwatch.workers.settings import process_settings

MAX_MAPS = 32 * 1024 * 1024
MAX_ENVIRONMENT = 4 * 1024 * 1024
_MEMORY_SCAN = 8 * 1024 * 1024  # NCCL's strings lie in its first few MB
_INTERESTING = re.compile(rb"lib(?:nccl|ibverbs|torch_cuda|oneflow)")
# Wheel repair tools add a hash to the name; `libnccl-net` and its kin are plugins.
_NCCL = re.compile(r"libnccl(?:-[0-9a-f]{8})?\.so(?:\.[\w.]+)?")
_STATIC_NCCL = re.compile(r"lib(?:torch_cuda|oneflow)(?:-[0-9a-f]{8})?\.so")
_PLUGIN = re.compile(r"libnccl-net[\w.-]*\.so[\w.]*")


def inspect_process(fs: HostFs, scanner: Scanner, pid: int) -> Inspection:
    try:
        mapped = mapped_files(fs.read_bytes(f"/proc/{pid}/maps", MAX_MAPS), _INTERESTING)
        process = read_process(fs, pid) if mapped else None
        return Inspection(_Inspector(fs, scanner, process, mapped).inspect() if process else None)
    except (FileNotFoundError, ProcessLookupError):
        return Inspection()
    except PermissionError:
        return Inspection(denied=True)
    except OSError as error:
        return Inspection(error=reason(error))


class _Inspector:
    def __init__(self, fs: HostFs, scanner: Scanner, process: Process, mapped: list[MappedFile]) -> None:
        self._fs = fs
        self._scanner = scanner
        self._process = process
        self._mapped = mapped
        self._folder = f"/proc/{process.pid}"
        self._own_root = fs.locate(f"{self._folder}/root")
        self._container = self._has_another_root()
        # The operator's --path.rootfs stands for the host, so it holds the host's configuration files.
        self._root = self._own_root if self._container or self._sees_host_root() else fs.rootfs

    def inspect(self) -> JobProcess | None:
        library = self._nccl()
        if library is None:
            return None
        uid = self._uid()
        environment: dict[str, str] = {}
        settings: Settings | None = None
        with contextlib.suppress(OSError):
            environment = self._environment()
            settings = process_settings(environment, library.version, uid, self._root, self._fs.rootfs)
        search_path = environment.get("LD_LIBRARY_PATH", "")
        return JobProcess(
            pid=self._process.pid,
            started=self._process.started,
            uid=uid,
            command=plain(self._process.name, 32),
            job=Job(self._job_name(environment), launchers.node_count(environment)),
            library=library,
            plugin=self._plugin(settings or {}, search_path),
            settings=settings or {},
            settings_known=settings is not None,
            container=self._container,
            has_verbs=self._has_verbs(search_path),
            peer_files=self._peer_files(),
        )

    def _has_another_root(self) -> bool:
        for host_root in (self._fs.locate("/proc/1/root"), "/"):
            with contextlib.suppress(OSError):
                return not os.path.samefile(self._own_root, host_root)
        return False

    def _sees_host_root(self) -> bool:
        """True on a real node, where the process's own view adds its private mounts."""
        try:
            return os.path.samefile(self._own_root, self._fs.rootfs)
        except OSError:
            return False

    def _nccl(self) -> Library | None:
        shared = [self._scan(file) for file in self._mapped if _NCCL.fullmatch(file.name)]
        if shared:
            # Which of two copies serves the job cannot be told from outside, so do not guess.
            versions = {library.version for library in shared}
            several = f"the process has loaded {len(versions)} versions of NCCL"
            return shared[0] if len(versions) == 1 else replace(shared[0], version=None, error=several)
        linked = (self._scan(file) for file in self._mapped if _STATIC_NCCL.fullmatch(file.name))
        return next((library for library in linked if library.version), None)

    def _plugin(self, settings: Settings, search_path: str) -> Library | None:
        loaded = next((file for file in self._mapped if _PLUGIN.fullmatch(file.name)), None)
        # NCCL loads its plugin only at init, long after the import that mapped NCCL itself.
        return self._scan(loaded) if loaded else self._scanner.plugin(settings, self._root, search_path)

    def _scan(self, file: MappedFile) -> Library:
        """By the mapping itself, which needs CAP_SYS_ADMIN; else by name; else from the process's memory."""
        places: list[tuple[str, str | None]] = [
            (self._fs.locate(f"{self._folder}/map_files/{start:x}-{end:x}"), None) for start, end in file.ranges[:1]
        ]
        if not file.deleted:
            places.append((file.path, self._own_root if os.path.isdir(self._own_root) else self._root))
        for path, root in places:
            with contextlib.suppress(OSError):
                return replace(self._scanner.scan(path, root, file.path), deleted=file.deleted)
        try:
            identity = f"mapped:{file.device}:{file.inode}:{sum(end - start for start, end in file.ranges)}"
            library = self._scanner.remembered(identity, file.path, lambda: self._scan_memory(file))
        except OSError as error:
            library = unreadable(file.path, error)
        return replace(library, deleted=file.deleted)

    def _scan_memory(self, file: MappedFile) -> BinaryTraits:
        with open_regular(self._fs.locate(f"{self._folder}/mem")) as (memory, _):
            spans = [(start, min(end - start, _MEMORY_SCAN)) for start, end in file.ranges[:3] if end < 2**63]
            return scan_spans(lambda size, offset: os.pread(memory, size, offset), spans)

    def _uid(self) -> int:
        match = re.search(r"^Uid:\s+(\d+)", self._fs.optional(f"{self._folder}/status") or "", re.MULTILINE)
        return int(match[1]) if match else os.stat(self._fs.locate(self._folder)).st_uid

    def _environment(self) -> dict[str, str]:
        text = self._fs.read_bytes(f"{self._folder}/environ", MAX_ENVIRONMENT).decode("utf-8", "replace")
        entries = (entry.partition("=") for entry in reversed(text.split("\0")))
        return {name: value for name, equals, value in entries if equals}

    def _job_name(self, environment: dict[str, str]) -> str:
        cgroup = self._fs.optional(f"{self._folder}/cgroup") or ""
        if job := launchers.slurm_job(cgroup, environment):
            return f"slurm:{job}"
        if uid := launchers.pod_uid(cgroup):
            return f"pod:{self._pod_name(uid)}"
        leader = self._process
        # torchrun and mpirun put each rank in a group of its own; the launcher's group is the job.
        if leader.pgid == leader.pid and leader.ppid > 1 and launchers.is_rank(environment):
            leader = read_process(self._fs, leader.ppid) or leader
        return f"pgid:{leader.pgid}"

    def _pod_name(self, uid: str) -> str:
        with contextlib.suppress(OSError):
            for folder in self._fs.listdir("/var/log/pods"):
                if folder.endswith(f"_{uid}"):
                    return folder.removesuffix(f"_{uid}").replace("_", "/", 1)
        return uid

    def _has_verbs(self, search_path: str) -> bool | None:
        if any(file.name.startswith("libibverbs") for file in self._mapped):
            return True
        if not self._container and not self._sees_host_root():
            return None
        names = ("libibverbs.so.1", "libibverbs.so")
        return any(True for name in names for _ in self._scanner.search(name, self._root, search_path))

    def _peer_files(self) -> tuple[str, ...] | None:
        """NCCL tests its own /sys, which a container may lack or mask."""
        if not self._container or not os.path.ismount(self._fs.sysfs):
            return None
        found = []
        for path in PEER_FILES:
            try:
                with open_regular(path, self._own_root):
                    found.append(path)
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError:
                return None
        host = [path for path in PEER_FILES if self._fs.exists(path)]
        return None if found == host else tuple(found)
