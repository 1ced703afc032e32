import socket
import time


def eventually(condition, timeout=30, what=None):
    """Poll until `condition()` is true, and return that value. The timeout only bounds a failure."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(
                f"still waiting after {timeout} s for {what() if callable(what) else what or condition}"
            )
        time.sleep(0.05)
    return value


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
