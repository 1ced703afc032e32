"""`gdrwatch serve` in a guest. Under emulation it takes many seconds to start, so share one between tests."""

import contextlib
import json
import time

import yaml

from tests.support.daemon import Daemon
from tests.support.lab.guest import PATIENCE
from tests.support.waiting import eventually

PORT = 9400
CONFIG_FILE = "/tmp/gdrwatch.yml"
STATE_DIR = "/tmp/gdrwatch-state"


class GuestDaemon(Daemon):
    """Starts at once, without waiting, so that several guests can start theirs side by side."""

    def __init__(self, guest, *arguments, config=None, user="root"):
        self.guest = guest
        self.write_config(config or {})
        flags = ["--state.dir", STATE_DIR, "--config.file", CONFIG_FILE, *arguments]
        self.process = guest.spawn("gdrwatch", "serve", *flags, user=user)

    def write_config(self, config):
        """The daemon reads it on SIGHUP."""
        self.guest.write(CONFIG_FILE, yaml.safe_dump(config))

    def fetch(self, route):
        return self.guest.fetch(PORT, route)

    def log(self):
        return self.process.output()

    def metrics(self):
        return self.fetch("/metrics")[2].decode()

    def report(self):
        return json.loads(self.fetch("/api/v1/findings")[2])

    def until(self, condition, timeout=PATIENCE):
        """`eventually`, at a pace that leaves the guest's one CPU to the daemon, and failing once that has ended."""

        def holds():
            assert self.process.poll() is None, self.log()
            return condition() or time.sleep(0.5)

        return eventually(holds, timeout, lambda: f"{condition}; the daemon's log:\n{self.log()}")

    def wait_ready(self):
        self.until(lambda: self.fetch("/-/ready")[0] == 200)

    def stop(self):
        """Send SIGTERM, and return the exit status."""
        self.process.terminate()
        return self.process.wait()


@contextlib.contextmanager
def running_daemons(guests, *arguments, config=None, user="root"):
    """A ready daemon in each guest. Probes are on unless `config` says otherwise."""
    with contextlib.ExitStack() as stack:
        daemons = [GuestDaemon(guest, *arguments, config=config, user=user) for guest in guests]
        for daemon in daemons:
            stack.callback(daemon.stop)
        for daemon in daemons:
            daemon.wait_ready()
        yield daemons
