"""Streams saved logs, plain or gzipped, from files or standard input."""

import gzip
import os
import stat
import sys
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import BinaryIO

from gdrwatch.formats.job_logs import JobLogsReader
from gdrwatch.formats.lines import BLOCK_BYTES, MAX_LINE, LineSplitter
from gdrwatch.model.text import plain

# Real logs shrink 10 to 100 times, and one line repeated for ever about 350 times.
MAX_EXPANSION = 500
_ALWAYS_UNPACKED = 64 << 20
_PROGRESS_FROM = 32 << 20

_GZIP = b"\x1f\x8b"
_OTHER_PACKERS = {b"\x28\xb5\x2f\xfd": "zstdcat", b"\xfd7zXZ": "xzcat", b"BZh9": "bzcat", b"PK\x03\x04": "unzip -p"}


class _UnreadableError(Exception):
    pass


class _Source:
    """A stream whose first bytes were looked at, and whose progress is counted."""

    def __init__(self, stream: BinaryIO, advance: Callable[[int], None]) -> None:
        self.head = stream.read(8)
        self.bytes_read = 0
        self._stream = stream
        self._advance = advance

    def read(self, size: int = BLOCK_BYTES, /) -> bytes:
        data = self.head[self.bytes_read :][:size] or self._stream.read(size)
        self.bytes_read += len(data)
        self._advance(len(data))
        return data

    def seek(self, _: int, /) -> None:
        raise OSError("this stream cannot be rewound")


def read_logs(paths: Sequence[str], reader: JobLogsReader) -> tuple[list[str], list[str]]:
    """Feed every file to `reader`. Returns what could not be read or recognised, and lesser remarks."""
    problems: list[str] = []
    notes: list[str] = []
    with _progress(paths) as advance:
        for path in paths:
            name = "<stdin>" if path == "-" else plain(path, 4096)
            splitter = LineSplitter(name if len(name) <= 150 else "..." + name[-147:])
            if problem := _read(path, splitter, reader, advance):
                problems.append(f"{name}: {problem}")
            if splitter.long_lines:
                notes.append(f"{name}: only the first {MAX_LINE:,} characters of a line are read, and some are longer.")
    return problems, notes


def _read(path: str, splitter: LineSplitter, reader: JobLogsReader, advance: Callable[[int], None]) -> str | None:
    recognised = False
    try:
        with ExitStack() as stack:
            source = _Source(sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb")), advance)
            for chunk in _chunks(source):
                for block in splitter.feed(chunk):
                    recognised |= reader.read(block)
    except (EOFError, zlib.error, gzip.BadGzipFile):
        return "the gzip data is damaged or cut short; what came before the damage was read"
    except OSError as error:
        return error.strerror or str(error)
    except _UnreadableError as error:
        return str(error)
    for block in splitter.close():
        recognised |= reader.read(block)
    if recognised:
        return None
    if not source.bytes_read:
        return "the file is empty"
    return "nothing was recognised: no NCCL, nccl-tests, perftest or ssh output, and no time stamps"


def _chunks(source: _Source) -> Iterator[bytes]:
    for magic, program in _OTHER_PACKERS.items():
        if source.head.startswith(magic):
            raise _UnreadableError(f"only gzip is unpacked; use {program} FILE | gdrwatch explain -")
    if not source.head.startswith(_GZIP):
        yield from iter(source.read, b"")
        return
    unpacked = 0
    with gzip.GzipFile(fileobj=source, mode="rb") as stream:
        while chunk := stream.read1(BLOCK_BYTES):
            unpacked += len(chunk)
            if unpacked > max(_ALWAYS_UNPACKED, MAX_EXPANSION * source.bytes_read):
                raise _UnreadableError(
                    f"it unpacks to over {MAX_EXPANSION} times its size, so the rest was not read; "
                    "to read it anyway, use zcat FILE | gdrwatch explain -"
                )
            yield chunk


@contextmanager
def _progress(paths: Sequence[str]) -> Iterator[Callable[[int], None]]:
    """A bar on standard error, once enough has been read to be worth one, and only at a terminal."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn

    sizes = [_size(path) for path in paths]
    columns = ("Reading", BarColumn(), DownloadColumn(), TimeRemainingColumn())
    bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    task = bar.add_task("", total=None if None in sizes else sum(filter(None, sizes)))

    def advance(count: int) -> None:
        bar.advance(task, count)
        if bar.tasks[0].completed >= _PROGRESS_FROM:
            bar.start()

    try:
        yield advance
    finally:
        if bar.live.is_started:
            bar.stop()


def _size(path: str) -> int | None:
    try:
        status = os.fstat(0) if path == "-" else os.stat(path)
    except OSError:
        return 0
    return status.st_size if stat.S_ISREG(status.st_mode) else None
