"""Keeps COUNT sleeping processes, and replaces the oldest RATE times a second, until its input ends.

It answers each line of input with the number replaced so far. It is a process of its own so that the benchmark's
threads cannot hold it back.
"""

import collections
import os
import select
import shutil
import signal
import sys
import time

_DETACHED = [(os.POSIX_SPAWN_CLOSE, 0), (os.POSIX_SPAWN_CLOSE, 1)]


def main(count, rate):
    program, sleepers = shutil.which("sleep"), collections.deque()
    environment = dict(os.environb)

    def spawn():
        sleepers.append(os.posix_spawn(program, ["sleep", "7200"], environment, file_actions=_DETACHED))

    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    try:
        for _ in range(count):
            spawn()
        began, replaced = time.monotonic(), 0
        while True:
            if select.select([0], [], [], max(0.0, began + replaced / rate - time.monotonic()))[0]:
                if not os.read(0, 1):
                    return
                print(replaced, flush=True)
            else:
                os.kill(sleepers.popleft(), signal.SIGKILL)
                spawn()
                replaced += 1
    finally:
        for sleeper in sleepers:
            os.kill(sleeper, signal.SIGKILL)


if __name__ == "__main__":
    main(int(sys.argv[1]), float(sys.argv[2]))
