"""Runs inside a guest, and answers the host over a virtio port: one line of JSON each way. Bytes travel as hex."""

import contextlib
import json
import os
import pwd
import signal
import socket
import subprocess
import time

PORT = "/dev/vport0p1"
_PF_KTHREAD = 0x00200000
_spawned = {}


def _account(user):
    account = pwd.getpwnam(user)
    return {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}


def run(command, user, limit):
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=limit, **_account(user))
    except subprocess.TimeoutExpired:
        return None
    return [done.returncode, done.stdout.decode(errors="replace"), done.stderr.decode(errors="replace")]


def spawn(command, user, log):
    with open(log, "wb") as output:
        child = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, **_account(user))
    _spawned[child.pid] = child
    return child.pid


def poll(pid):
    return _spawned[pid].poll()


def send_signal(pid, number):
    _spawned[pid].send_signal(number)


def read(path):
    with open(path, "rb") as file:
        return file.read().hex()


def write(path, content, mode):
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, mode), "wb") as file:
        file.write(bytes.fromhex(content))


def exchange(port, request):
    """All that a server on the guest's loopback sends in reply; nothing if it is not there."""
    try:
        with socket.create_connection((b"127.0.0.1", port), timeout=30) as connection:
            connection.sendall(request.encode())
            return connection.makefile("rb").read().hex()
    except OSError:
        return ""


def processes():
    """Every live process but the kernel's, init and this one."""
    found = {}
    for pid in {int(name) for name in os.listdir("/proc") if name.isdigit()} - {1, os.getpid()}:
        with contextlib.suppress(OSError), open(f"/proc/{pid}/stat", "rb") as stat:
            fields = stat.read().rpartition(b")")[2].split()
            if fields[0] != b"Z" and not int(fields[6]) & _PF_KTHREAD:
                with open(f"/proc/{pid}/cmdline", errors="replace") as command:
                    found[pid] = command.read().rstrip("\0").split("\0")
    return found


def kill_all():
    while processes():
        with contextlib.suppress(ProcessLookupError):
            os.kill(-1, signal.SIGKILL)
        time.sleep(0.05)
    while _spawned:
        _spawned.popitem()[1].wait()


def main():
    if os.getppid() != 1 or "gdrwatch.lab" not in bytes.fromhex(read("/proc/cmdline")).decode():
        raise SystemExit("this runs only in a lab guest")
    actions = {
        each.__name__: each for each in (run, spawn, poll, send_signal, read, write, exchange, processes, kill_all)
    }
    while not os.path.exists(PORT):
        time.sleep(0.02)
    port = os.open(PORT, os.O_RDWR)
    with open(port, "rb", closefd=False) as requests, open(port, "w", closefd=False) as replies:
        # Blocks until the host is connected; a read before that would look like the end.
        print(json.dumps({"result": "ready"}), file=replies, flush=True)
        for line in requests:
            action, arguments = json.loads(line)
            try:
                reply = {"result": actions[action](**arguments)}
            except (OSError, KeyError) as error:
                reply = {"error": f"{type(error).__name__}: {error}"}
            print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    main()
