"""One life of the daemon on a simulated clock: the real monitor, rules, alerting, PagerDuty sink and SQLite file.

Only its threads are left out. Their work is done in turn, so that a history depends on its seed alone.
"""

import contextlib
import logging
import threading
from time import sleep
from types import SimpleNamespace
from unittest import mock

import msgspec

from gdrwatch.alerting.pagerduty import sink
from gdrwatch.alerting.sender import Sender
from gdrwatch.alerting.transport import Answer
from gdrwatch.config.schema import Config
from gdrwatch.daemon.monitor import Monitor
from gdrwatch.model.alerts import DeliveryOutcome
from gdrwatch.model.facts import Facts, Reading, SourceState
from gdrwatch.model.gpu import GPU
from gdrwatch.model.history import Moment
from gdrwatch.model.nccl import JOBS, LIBRARIES, LibraryFacts
from gdrwatch.model.peermem import PEERMEM
from gdrwatch.model.rdma import RDMA
from gdrwatch.model.sshd import SSHD, Limits, Listener, Sshd
from gdrwatch.model.topology import TOPOLOGY
from gdrwatch.sources.sshd.bursts import BurstTracker
from gdrwatch.state.store import StateStore
from gdrwatch.system.hostfs import HostFs
from tests.paging.condition import jobs
from tests.support.pagerduty import ROUTING_KEY

INTERVAL = Config().sources.rdma.interval
TOPICS = (RDMA, PEERMEM, TOPOLOGY, GPU, SSHD, LIBRARIES, JOBS)
_MAX_STARTUPS = Limits(10, 30, 100)


class World:
    """The clock and the network of every simulated process."""

    def __init__(self):
        self.now = 0.0
        self.receive = None  # takes an event, and says whether PagerDuty accepted it
        self.senders = []

    def monotonic(self):
        return self.now

    def time(self):
        return 1_800_000_000 + self.now

    @contextlib.contextmanager
    def installed(self):
        def post(url, event, *_):
            return Answer(DeliveryOutcome.DELIVERED) if self.receive(event) else Answer(DeliveryOutcome.FAILED, "503")

        modules = ("daemon.monitor", "node.session", "alerting.pagerduty.sink", "alerting.sender")
        with contextlib.ExitStack() as stack:
            for module in modules:
                stack.enter_context(mock.patch(f"gdrwatch.{module}.time", self))
            # Only the clock: other tests' stores have threads that still sleep.
            stack.enter_context(mock.patch("gdrwatch.state.store.time", SimpleNamespace(time=self.time, sleep=sleep)))
            stack.enter_context(mock.patch("gdrwatch.state.store._LOCK_PATIENCE", 0))
            stack.enter_context(mock.patch.object(sink, "post", post))
            stack.enter_context(mock.patch.object(sink, "read_keys", lambda _: [ROUTING_KEY]))
            stack.enter_context(mock.patch.object(Sender, "start", lambda sender: self.senders.append(sender)))
            logging.disable(logging.WARNING)
            stack.callback(logging.disable, logging.NOTSET)
            yield self


class _Boot(HostFs):
    def __init__(self, uptime, board):
        super().__init__("/nonexistent")
        self._files = {"/proc/uptime": str(uptime), "/sys/class/dmi/id/product_uuid": board}

    def attribute(self, path):
        return self._files[path]


class Process:
    """It is also the pool of sources that its monitor sees."""

    def __init__(self, machine, *, misread=False):
        self._machine, self._world, self._misread = machine, machine.world, misread
        self.changed = threading.Event()
        self.host_access = SimpleNamespace(fs=_Boot(machine.uptime, machine.truth.board), snapshot=None)
        self._readings = {topic.name: Reading(topic.name, SourceState.PENDING) for topic in TOPICS}
        self._bursts, self._reads, self._asked, self._senders = BurstTracker(1.0), 0, False, []
        self.read_at = self._sampled_at = self._world.now
        paging = {"url": "http://127.0.0.1:1/", "routing_key_file": "key"}
        config = msgspec.convert({"alerting": {"node_name": machine.truth.name}, "pagerduty": paging}, Config)
        self.store = StateStore(str(machine.folder))
        self.monitor = Monitor(self, self.store, config, self._show)
        self._read(only=RDMA)  # the monitor waits for that one before its first step
        self.judge()
        self._read()

    def facts(self):
        return Facts(dict(self._readings))

    def ask_all(self):
        self._asked = True

    def judge(self):
        self.monitor.step()
        self._senders += self._world.senders
        self._world.senders.clear()
        assert not self.report.failed_rules

    def look(self):
        if self._world.now - self.read_at >= INTERVAL:
            self._read()
        else:
            self._read(only=SSHD)
        self.judge()
        if self._asked:
            self._read()
            self.judge()

    def send(self):
        self.store.sync()
        for sender in self._senders[-1:]:
            while sender._work(sender) == 0 and not sender.failing:
                pass
        self.store.sync()

    def _show(self, report):
        self.report = report

    def _read(self, only=None):
        machine, now = self._machine, self._world.now
        truth, hardware = machine.truth, machine.hardware
        while self._sampled_at + 5 < now:  # sshd is sampled between the ticks too
            self._sampled_at += 5
            moment = Moment(self._sampled_at, self._world.time() - now + self._sampled_at)
            self._bursts.add(truth.startups, _MAX_STARTUPS, moment)
        self._sampled_at = now
        activity = self._bursts.add(truth.startups, _MAX_STARTUPS, Moment(now, self._world.time()))
        listener = Listener(name="22", ports=(22,), startups=truth.startups, limits=_MAX_STARTUPS, activity=activity)
        values = {SSHD: Sshd((listener,))}
        if only is not SSHD:
            values[RDMA], values[TOPOLOGY] = hardware.rdma_and_topology(truth, machine.uptime)
        if only is None:
            values[PEERMEM] = hardware.host(truth, self._misread, self._reads)
            values |= {GPU: hardware.gpus(truth), LIBRARIES: LibraryFacts(), JOBS: jobs(truth)}
            self._reads, self._asked, self.read_at = self._reads + 1, False, now
        for topic in [only] if only else values:
            seen = Reading(topic.name, SourceState.OK, values[topic], taken_at=now)
            self._readings[topic.name] = Reading(topic.name, SourceState.TIMED_OUT) if topic in machine.blind else seen
        machine.note_reading(set(values) if only is None else {only})
