"""The first process of every probe: it gives up privilege, starts the work, and sees to its end.

Its standard input is a lifeline. When the launcher closes that, or dies, the work's whole process group is
killed. A parent-death signal alone would miss the children of a wrapper script, and a daemon without
CAP_KILL could not signal another user's process at all.
"""

import contextlib
import functools
import os
import select
import signal
import sys
import time
from collections.abc import Callable
from typing import NoReturn

import msgspec

from gdrwatch.workers.confinement import PR_SET_CHILD_SUBREAPER, PR_SET_PDEATHSIG, HeldFile, confine, prctl
from gdrwatch.workers.probe_protocol import Ended, Order, Program, RefusedError, Started, Task, send

_LIFELINE = 0


def main(channel: int) -> None:
    os.set_inheritable(channel, False)
    order = msgspec.json.decode(sys.stdin.buffer.readline(), type=Order)
    try:
        work = _prepare(order.task, channel)
        confine(order.account, order.task.cpus)
        _require_devices(order.task)
    except RefusedError as refusal:
        send(channel, refusal.message)
        return
    os.chdir("/")
    os.environ.clear()
    os.environ.update(order.task.environment)
    send(channel, Ended(_keep(work, channel, time.monotonic() + order.lifetime)))


def _prepare(task: Task, channel: int) -> Callable[[], None]:
    """Import and open all that the work needs: later, even Python's own files may be out of reach."""
    if isinstance(task.work, Program):
        return functools.partial(_execute, HeldFile(task.work.path), task.work)
    from gdrwatch.workers.nccl_probe import NcclWorker

    return NcclWorker(task.work, functools.partial(send, channel)).run


def _require_devices(task: Task) -> None:
    for device in task.devices:
        if not os.access(device, os.R_OK | os.W_OK):
            raise RefusedError("no_access", f"{device} is missing, or closed to the probes' user (uid {os.getuid()})")


def _execute(file: HeldFile, program: Program) -> None:
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execv(file.reach(os.X_OK), [program.path, *program.arguments])
    except OSError as error:
        detail = f"the probes' user (uid {os.getuid()}) cannot run {program.path}: {error.strerror}"
        raise RefusedError("no_access", detail) from None


def _keep(work: Callable[[], None], channel: int, deadline: float) -> int:
    """Run the work in a process group of its own, and leave nothing of that group behind."""
    prctl(PR_SET_CHILD_SUBREAPER, 1)
    keeper = os.getpid()
    child = os.fork()
    if child == 0:
        _become(work, channel, keeper)
    # Both sides set the group, so that it exists whichever runs first.
    with contextlib.suppress(OSError):
        os.setpgid(child, child)
    _await_end(child, deadline)
    os.killpg(child, signal.SIGKILL)
    # This blocks while a process is stuck in the kernel, which is how the launcher knows.
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    with contextlib.suppress(ChildProcessError):
        while True:
            os.waitpid(-child, 0)
    return status


def _become(work: Callable[[], None], channel: int, keeper: int) -> NoReturn:
    status = 1
    try:
        os.setpgid(0, 0)
        prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        os.dup2(os.open(os.devnull, os.O_RDONLY), _LIFELINE)
        if os.getppid() == keeper:
            send(channel, Started(os.getpid()))
            work()
            status = 0
    except RefusedError as refusal:
        send(channel, refusal.message)
    except Exception as error:
        print(f"{type(error).__name__}: {error}", file=sys.stderr)
    finally:
        # Libraries' exit handlers can hang.
        os._exit(status)


def _await_end(child: int, deadline: float) -> None:
    """Return when the child has exited, the lifeline is cut or the time is up. The child is left unreaped."""
    woken, wake = os.pipe2(os.O_NONBLOCK)
    signal.set_wakeup_fd(wake)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    while os.waitid(os.P_PID, child, os.WEXITED | os.WNOHANG | os.WNOWAIT) is None:
        ready = select.select([_LIFELINE, woken], [], [], max(0.0, deadline - time.monotonic()))[0]
        if ready != [woken]:
            return
        os.read(woken, 4096)


if __name__ == "__main__":
    with contextlib.suppress(BrokenPipeError):
        main(int(sys.argv[1]))
