"""The host's handle on one guest."""

import http.client
import io
import itertools
import json
import signal
import subprocess
import types

from tests.support.waiting import eventually

# Bounds a failure only: emulation on a busy machine is very slow.
PATIENCE = 120
MANAGEMENT = "mgmt"


class GuestError(Exception):
    """The guest refused a request, or is gone."""


def networks(rails):
    """The interfaces of every guest, in PCI order. `railN` carries the device `rxeN`."""
    return [MANAGEMENT, *(f"rail{rail}" for rail in range(rails))]


class Guest:
    """For one thread at a time."""

    def __init__(self, index, rails, agent, monitor, console):
        self.name = f"node{index}"
        self.networks = networks(rails)
        self._index = index
        self._agent = agent
        self._replies = agent.makefile("rb")
        self._monitor = monitor
        self._monitor_replies = monitor.makefile("rb")
        self._console = console
        self._logs = (f"/tmp/process-{number}.log" for number in itertools.count())
        self._owes_reply = False

    def address(self, network=MANAGEMENT):
        # 198.18.0.0/15 is reserved for test networks.
        return f"198.18.{self.networks.index(network)}.{self._index + 1}"

    def console(self):
        return self._console.read_text(errors="replace")

    def run(self, *command, user="root", timeout=PATIENCE, check=True):
        """Like subprocess.run, with the output captured as text."""
        command = list(map(str, command))
        result = self.ask("run", timeout + PATIENCE, command=command, user=user, limit=timeout)
        if result is None:
            raise subprocess.TimeoutExpired(command, timeout)
        done = subprocess.CompletedProcess(command, *result)
        if check and done.returncode:
            raise GuestError(f"{self.name}: {done}")
        return done

    def spawn(self, *command, user="root"):
        log = next(self._logs)
        return Process(self, self.ask("spawn", command=list(map(str, command)), user=user, log=log), log)

    def read(self, path):
        return bytes.fromhex(self.ask("read", path=path)).decode(errors="replace")

    def write(self, path, content, mode=0o644):
        content = content.encode() if isinstance(content, str) else content
        self.ask("write", path=path, content=content.hex(), mode=mode)

    def processes(self):
        """{pid: arguments} of all that tests have started, directly or not."""
        return {int(pid): command for pid, command in self.ask("processes").items()}

    def fetch(self, port, route):
        """Status, headers and body from the guest's loopback; status 0 while nothing listens."""
        request = f"GET {route} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n"
        reply = bytes.fromhex(self.ask("exchange", port=port, request=request))
        if not reply:
            return 0, {}, b""
        response = http.client.HTTPResponse(types.SimpleNamespace(makefile=lambda mode: io.BytesIO(reply)))
        response.begin()
        return response.status, response.headers, response.read()

    def set_cable(self, network, plugged):
        """Pull or plug the cable at this end. The interface stays up, and loses or regains its carrier."""
        self._tell_qemu("set_link", name=f"eth{self.networks.index(network)}", up=plugged)
        carrier = f"/sys/class/net/{network}/operstate"
        eventually(lambda: (self.read(carrier) == "up\n") == plugged, PATIENCE, f"{network}'s carrier")

    def set_up(self, everyone):
        """Wait for the boot, then configure the network."""
        self._reply(PATIENCE)
        self._tell_qemu("qmp_capabilities")
        self.write("/proc/sys/kernel/hostname", self.name)
        self.write("/etc/hosts", "127.0.0.1 localhost\n" + "".join(f"{g.address()} {g.name}\n" for g in everyone))
        steps = ["link set lo up"]
        for number, network in enumerate(self.networks):
            steps += [f"link set eth{number} name {network} up", f"addr add {self.address(network)}/24 dev {network}"]
        self._batch("ip", steps)
        self._batch("rdma", [f"link add rxe{n} type rxe netdev {rail}" for n, rail in enumerate(self.networks[1:])])

    def reset(self):
        """End every process, empty /tmp, and restore the links and their queues."""
        self.ask("kill_all")
        self.run("find", "/tmp", "-mindepth", "1", "-maxdepth", "1", "-exec", "rm", "-rf", "{}", "+")
        self._batch("ip", [f"link set {network} up" for network in self.networks])
        self._batch("tc", [f"qdisc replace dev {network} root pfifo_fast" for network in self.networks])
        for network in self.networks:
            self.set_cable(network, plugged=True)

    def ask(self, action, timeout=PATIENCE, **arguments):
        """Call a function of agent.py."""
        if self._owes_reply:
            # A test was interrupted while it waited; that answer is not this request's.
            self._reply(PATIENCE)
        self._owes_reply = True
        self._agent.sendall(json.dumps([action, arguments]).encode() + b"\n")
        reply = self._reply(timeout)
        if "error" in reply:
            raise GuestError(f"{self.name}: {action}: {reply['error']}")
        return reply["result"]

    def _reply(self, timeout):
        self._agent.settimeout(timeout)
        try:
            reply = json.loads(self._replies.readline())
        except (OSError, ValueError) as error:
            raise GuestError(f"{self.name} does not answer ({error}). Its console:\n{self.console()}") from None
        self._owes_reply = False
        return reply

    def _batch(self, tool, steps):
        self.write("/run/batch", "".join(f"{step}\n" for step in steps))
        self.run(tool, "-b", "/run/batch")

    def _tell_qemu(self, command, **arguments):
        self._monitor.settimeout(PATIENCE)
        self._monitor.sendall(json.dumps({"execute": command, "arguments": arguments}).encode())
        for message in map(json.loads, self._monitor_replies):
            if "return" in message:
                return
            if "error" in message:
                raise GuestError(f"{self.name}: QEMU refused {command}: {message['error']}")
        raise GuestError(f"{self.name} is gone. Its console:\n{self.console()}")


class Process:
    """A command running in a guest, with the methods of subprocess.Popen."""

    def __init__(self, guest, pid, log):
        self.pid = pid
        self._guest = guest
        self._log = log

    def output(self):
        """Standard output and error so far."""
        return self._guest.read(self._log)

    def poll(self):
        return self._guest.ask("poll", pid=self.pid)

    def wait(self, timeout=PATIENCE):
        eventually(lambda: self.poll() is not None, timeout, lambda: f"the end of {self.pid}:\n{self.output()}")
        return self.poll()

    def send_signal(self, number):
        self._guest.ask("send_signal", pid=self.pid, number=number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)
