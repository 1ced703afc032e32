"""One daemon thread for each device, so that one that blocks in the kernel holds up no other."""

import queue
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait
from typing import Generic, TypeVar

T = TypeVar("T")


class Fanout(Generic[T]):
    """Calls `read(key)` for many keys at once, with at most one call in flight for a key."""

    def __init__(self, name: str, read: Callable[[str], T]) -> None:
        self._name = name
        self._read = read
        self._inboxes: dict[str, queue.SimpleQueue[Future[T] | None]] = {}
        self._calls: dict[str, Future[T]] = {}

    def gather(self, keys: Iterable[str], timeout: float) -> dict[str, T | BaseException]:
        """Each key's result or error. A key that is still stuck is neither asked again nor waited for."""
        deadline = time.monotonic() + timeout
        keys = list(keys)
        for key in self._inboxes.keys() - keys:
            if self._calls[key].done():
                self._inboxes.pop(key).put(None)
                del self._calls[key]
        asked = []
        for key in keys:
            if key not in self._calls or self._calls[key].done():
                asked.append(self._ask(key))
                # In turn, while they answer quickly: threads that run at once only fight over the interpreter.
                wait(asked[-1:], min(0.05, timeout / (2 * len(keys))))
        wait(asked, max(0.0, deadline - time.monotonic()))
        return {key: _outcome(self._calls[key]) for key in keys}

    def close(self) -> None:
        for inbox in list(self._inboxes.values()):
            inbox.put(None)

    def _ask(self, key: str) -> Future[T]:
        if key not in self._inboxes:
            self._inboxes[key] = queue.SimpleQueue()
            arguments = (key, self._inboxes[key])
            threading.Thread(target=self._serve, args=arguments, name=f"{self._name}-{key}", daemon=True).start()
        call: Future[T] = Future()
        self._calls[key] = call
        self._inboxes[key].put(call)
        return call

    def _serve(self, key: str, inbox: "queue.SimpleQueue[Future[T] | None]") -> None:
        while call := inbox.get():
            try:
                call.set_result(self._read(key))
            except Exception as error:
                call.set_exception(error)


def _outcome(call: Future[T]) -> T | BaseException:
    if not call.done():
        return TimeoutError("it does not answer")
    return call.exception() or call.result()
