"""Basic authentication. A password that was right once costs a hash look-up; the others wait their turn for bcrypt."""

import asyncio
import base64
import hashlib
import os
import time
from collections import deque
from collections.abc import Mapping

from msgspec import Struct

MAX_WAITING = 256
_REMEMBERED = 1024
_BCRYPT_READS = 72  # bytes; the tools that make hashes ignore the rest too


class _Check(Struct):
    key: bytes
    password: bytes
    hashed: str
    real_user: bool
    verdict: asyncio.Future[bool | None]


class Passwords:
    """For one event loop."""

    def __init__(self) -> None:
        self._secret = os.urandom(32)
        # Apart, so that wrong passwords cannot push out right ones.
        self._right: dict[bytes, None] = {}
        self._wrong: dict[bytes, None] = {}
        self._waiting: dict[bytes, _Check] = {}
        self._lanes: dict[str, deque[_Check]] = {}  # by client address; the first is next
        self._worker: asyncio.Task[None] | None = None

    async def accepts(self, header: str, users: Mapping[str, str], source: str) -> bool | None:
        """None when too many are waiting."""
        if (credentials := _credentials(header)) is None:
            return False
        user, password = credentials
        # An unknown user takes as long as a known one.
        hashed = users.get(user) or next(iter(users.values()))
        key = hashlib.blake2b(f"{user in users}{hashed}{user}:".encode() + password, key=self._secret).digest()
        if key in self._right or key in self._wrong:
            return key in self._right
        check = self._waiting.get(key)
        if check is None:
            check = _Check(key, password, hashed, user in users, asyncio.get_running_loop().create_future())
            self._enqueue(check, source)
        # It keeps its place if the client gives up, so a scraper's next try finds the verdict.
        return await asyncio.shield(check.verdict)

    def _enqueue(self, check: _Check, source: str) -> None:
        self._waiting[check.key] = check
        self._lanes.setdefault(source, deque()).append(check)
        if len(self._waiting) > MAX_WAITING:
            greediest = max(self._lanes, key=lambda address: len(self._lanes[address]))
            self._settle(self._lanes[greediest].pop(), None)
            if not self._lanes[greediest]:
                del self._lanes[greediest]
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())

    async def _work(self) -> None:
        while self._lanes:
            source = next(iter(self._lanes))
            lane = self._lanes.pop(source)
            check = lane.popleft()
            if lane:
                self._lanes[source] = lane
            right = None
            try:
                matches, seconds = await asyncio.to_thread(_compare, check.password, check.hashed)
                right = matches and check.real_user
            finally:
                self._settle(check, right)
            if not right:
                await asyncio.sleep(seconds)  # guessing gets half a core at most

    def _settle(self, check: _Check, right: bool | None) -> None:
        del self._waiting[check.key]
        check.verdict.set_result(right)
        if right is not None:
            known = self._right if right else self._wrong
            known[check.key] = None
            if len(known) > _REMEMBERED:
                del known[next(iter(known))]


def _credentials(header: str) -> tuple[str, bytes] | None:
    scheme, _, encoded = header.partition(" ")
    try:
        user, colon, password = base64.b64decode(encoded.strip(), validate=True).partition(b":")
        valid = scheme.lower() == "basic" and colon and b"\0" not in password
        return (user.decode(), password[:_BCRYPT_READS]) if valid else None
    except ValueError:
        return None


def _compare(password: bytes, hashed: str) -> tuple[bool, float]:
    """Whether they match, and the CPU time that it took."""
    import bcrypt

    start = time.thread_time()
    return bcrypt.checkpw(password, hashed.encode()), time.thread_time() - start
