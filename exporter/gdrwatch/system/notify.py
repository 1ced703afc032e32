"""Telling systemd how the daemon fares, as sd_notify(3) describes. Outside systemd nothing is sent."""

import asyncio
import logging
import os
import socket
import time
from collections.abc import Callable

from gdrwatch.system.hostfs import reason

log = logging.getLogger(__name__)

_CHECKS_PER_DEADLINE = 4


def notify_ready(status: str) -> None:
    """Ends the start, or a reload. `systemctl status` shows the status."""
    _send("READY=1", "STATUS=" + " ".join(status.split()))


def notify_reloading() -> None:
    _send("RELOADING=1", f"MONOTONIC_USEC={time.monotonic_ns() // 1000}")


def notify_stopping() -> None:
    _send("STOPPING=1")


async def feed_watchdog(progress: Callable[[], float]) -> None:
    """Ping only while this event loop runs and `progress` keeps changing, so that a stall of either ends the pings."""
    deadline = _watchdog_deadline()
    last = None
    while deadline:
        if (latest := progress()) != last:
            last = latest
            _send("WATCHDOG=1")
        await asyncio.sleep(deadline / _CHECKS_PER_DEADLINE)


def _watchdog_deadline() -> float:
    """In seconds; 0 if there is no watchdog, or it is another process's."""
    microseconds, me = os.environ.get("WATCHDOG_USEC", ""), str(os.getpid())
    return int(microseconds) / 1e6 if microseconds.isdecimal() and os.environ.get("WATCHDOG_PID", me) == me else 0.0


def _send(*fields: str) -> None:
    address = os.environ.get("NOTIFY_SOCKET")
    if not address:
        return
    message = "\n".join(fields).encode("utf-8", "replace")
    try:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
            # A busy systemd gets a moment, since it needs READY; a stuck one must not hold up scrapes for long.
            sender.settimeout(1.0)
            sender.connect("\0" + address[1:] if address.startswith("@") else address)
            sender.send(message)
    except OSError as error:
        log.warning("systemd could not be told %s: %s", fields[0], reason(error))
