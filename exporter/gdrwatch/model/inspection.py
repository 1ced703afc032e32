"""Requests to the worker that reads users' processes and files, and its replies."""

from msgspec import Struct

from gdrwatch.model.nccl import JobProcess


class FindLibraries(Struct, frozen=True, tag=True):
    """Answered with LibraryFacts. The paths are not re-rooted."""

    given: tuple[str, ...]


class InspectProcesses(Struct, frozen=True, tag=True):
    """Answered with one Inspection each."""

    pids: tuple[int, ...]
    hold_gpus: bool
    variables: tuple[str, ...]  # the allow-list, as shell patterns


class Inspection(Struct, frozen=True):
    process: JobProcess | None = None  # None when it is of no interest, or is gone
    denied: bool = False
    error: str | None = None
