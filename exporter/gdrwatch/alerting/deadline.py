"""A limit on a whole exchange. requests limits each read, so a receiver that drips bytes could hold it for ever."""

import contextlib
import socket
import threading
from typing import Any

from requests.adapters import HTTPAdapter


class DeadlineAdapter(HTTPAdapter):
    """Cuts a connection `seconds` after it was made. Serves one request."""

    def __init__(self, seconds: float) -> None:
        super().__init__()
        self.expired = False
        self._timer = threading.Timer(seconds, self._cut)
        self._timer.daemon = True
        self._lock = threading.Lock()
        self._socket: socket.socket | None = None

    def get_connection_with_tls_context(self, *arguments: Any, **options: Any) -> Any:
        pool: Any = super().get_connection_with_tls_context(*arguments, **options)
        make = pool.ConnectionCls

        def watched(**settings: Any) -> Any:
            connection = make(**settings)
            dial = connection._new_conn
            connection._new_conn = lambda: self._watch(dial())
            return connection

        pool.ConnectionCls = watched
        return pool

    def close(self) -> None:
        self._timer.cancel()
        with self._lock:
            if self._socket is not None:
                self._socket.close()
        super().close()

    def _watch(self, connected: socket.socket) -> socket.socket:
        self._socket = connected.dup()  # TLS takes the original over
        self._timer.start()
        return connected

    def _cut(self) -> None:
        self.expired = True
        with self._lock, contextlib.suppress(OSError):
            if self._socket is not None:
                self._socket.shutdown(socket.SHUT_RDWR)
