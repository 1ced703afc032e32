"""How `gdrwatch pause` knows that a `gdrwatch probe` is running: that holds a shared lock on the state folder."""

import contextlib
import fcntl
import os
import time
from collections.abc import Iterator

_RETRY = 0.02


@contextlib.contextmanager
def probing_by_hand(folder: str) -> Iterator[None]:
    with _locked(folder, fcntl.LOCK_SH, patience=1.0):
        yield


def probes_by_hand_end(folder: str, patience: float) -> bool:
    with _locked(folder, fcntl.LOCK_EX, patience) as unopposed:
        return unopposed


@contextlib.contextmanager
def _locked(folder: str, kind: int, patience: float) -> Iterator[bool]:
    """False if someone else's lock outlasted the patience. Nobody holds a folder that cannot be locked at all."""
    deadline = time.monotonic() + patience
    with contextlib.ExitStack() as stack:
        unopposed = True
        with contextlib.suppress(OSError):
            descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
            stack.callback(os.close, descriptor)
            while not (unopposed := _try(descriptor, kind)) and time.monotonic() < deadline:
                time.sleep(_RETRY)
        yield unopposed


def _try(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
