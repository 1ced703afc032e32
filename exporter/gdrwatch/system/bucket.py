"""A token bucket."""

import time


class Bucket:
    """Allows `burst` at once, and one more each `interval` seconds."""

    def __init__(self, interval: float, burst: int) -> None:
        self._interval = interval
        self._burst = burst
        self._full_at = 0.0

    def take(self) -> bool:
        now = time.monotonic()
        owed = max(0.0, self._full_at - now)
        if owed > (self._burst - 1) * self._interval:
            return False
        self._full_at = now + owed + self._interval
        return True
