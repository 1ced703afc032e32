"""The daemon's loop: facts in, diagnosis, alerts, and a finished report out."""

import logging
import os
import threading
import time
from collections.abc import Callable, Collection
from typing import Any

from msgspec.structs import replace

from gdrwatch.alerting.origin import origin_of
from gdrwatch.alerting.service import AlertService
from gdrwatch.config.fields import BEAT
from gdrwatch.config.schema import Config
from gdrwatch.diagnosis.engine import diagnose
from gdrwatch.diagnosis.index import MEMORIES
from gdrwatch.diagnosis.rules import Context, Edit
from gdrwatch.model.control import ControlError
from gdrwatch.model.facts import Facts, SourceState
from gdrwatch.model.history import History, Moment
from gdrwatch.model.owner import OWNER, Likeness, MoreAdapters, Owner, brought_up_to_date, likeness
from gdrwatch.model.rdma import RDMA
from gdrwatch.model.report import Report
from gdrwatch.node.identity import owner_of, read_board, this_node
from gdrwatch.node.pool import SourcePool
from gdrwatch.node.session import now, snapshot_notes, snapshot_records
from gdrwatch.state.store import StateStore, decode_history
from gdrwatch.system.hostfs import HostFs

log = logging.getLogger(__name__)

_QUIET_PERIOD = BEAT  # with nothing new, only ages move
_WATCH_PERIOD = BEAT / 2  # a source that hangs cannot say so itself
_HOLDING_PERIOD = 1.0
_FIRST_READING = 2.0
_ADAPTER_PATIENCE = 30.0
_UNCLAIMED = "the stored history is not used until the adapters show that it is this node's"
_STATE_PATIENCE = 30.0  # pages wait so long for a state file that cannot be used yet
_RESOLVE_PATIENCE = 600.0  # and Prometheus's resolves so long, which is when it warns of the file
_SETTLING = 0.2  # sources on one interval answer together; judge them together


class Monitor:
    def __init__(
        self, pool: SourcePool, store: StateStore, config: Config, show: Callable[[Report], None], served: str = ""
    ) -> None:
        """`served` is the status page's address."""
        self._served = served
        self._pool = pool
        self._store = store
        self._show = show
        self._stopped = False
        self._lock = threading.Lock()
        self.config = config
        self.reload_ok = True
        self.progress_at = self._started_at = time.monotonic()
        node = pool.host_access
        self._snapshot = node.snapshot
        self._notes = snapshot_notes(node.snapshot)
        self._booted_at = _booted_at(node.fs)
        self._board = read_board(node.fs)
        self._report = Report(facts=pool.facts(), history=decode_history(snapshot_records(node.snapshot), MEMORIES))
        self._alerts = self._alert_service()
        self._owner = Owner()
        store.sync()

    def history(self) -> History:
        return self._report.history

    def apply_edit(self, edit: Edit[Any, Any], request: object) -> str:
        """Raises ControlError."""
        with self._lock:
            if self._store.found is not None:  # it has been read since the last pass
                self.step()
            history, memory = self._report.history, edit.memory
            context = Context(self._pool.facts(), history, self.config, now())
            record, message = edit.apply(history.get(memory), request, context)
            unchanged, mergeable = record == history.get(memory), memory.merge is not None
            # A dry run, or a lift that finds no silence, would answer for a history that it has not seen.
            if self._store.withholds_history if unchanged else not (self._store.writable or mergeable):
                raise ControlError(f"nothing was changed: {self._store.error or _UNCLAIMED}")
            if unchanged:
                return message
            self._report = replace(self._report, history=history.replacing(memory, record))
            self._store.save(memory.name, record)
            self.step()
        saved = self._store.flush(2.0) and not self._store.problem
        return message if saved or not message else f"{message} (in memory only)"

    def start(self) -> None:
        if self._store.found:
            self._pool.refresh(RDMA, timeout=_FIRST_READING)  # its adapters say whose the state is
        self.step()
        threading.Thread(target=self._run, name="monitor", daemon=True).start()

    def stop(self) -> None:
        self._stopped = True
        self._pool.changed.set()
        self._alerts.stop()
        self._store.flush(2.0)

    def _run(self) -> None:
        while not self._stopped:
            if self._pool.changed.wait(_HOLDING_PERIOD if self._alerts.waiting else _WATCH_PERIOD):
                time.sleep(min(_SETTLING, self.config.sources.rdma.interval / 4))
            elif not self._alerts.waiting and self._is_current():
                continue
            self._pool.changed.clear()
            try:
                with self._lock:
                    if not self._stopped:
                        self.step()
            except Exception:
                log.exception("the report could not be brought up to date")

    def _is_current(self) -> bool:
        pairs = zip(self._pool.facts(), self._report.facts, strict=True)
        unchanged = all(new.state is old.state and new.value is old.value for new, old in pairs)
        return unchanged and time.monotonic() - self.progress_at < _QUIET_PERIOD

    def step(self) -> None:
        moment, facts = now(), self._pool.facts()
        self._claim_state(facts, moment)
        before = self._report
        diagnosis = diagnose(Context(facts, before.history, self.config, moment), before.failed_rules)
        report = diagnosis.report
        for memory in MEMORIES if report.history is not before.history else ():
            if memory.durable and report.history.get(memory) != before.history.get(memory):
                self._store.save(memory.name, report.history.get(memory))
        problem = self._store.problem or (None if self._store.writable else _UNCLAIMED)
        notes = report.notes + self._notes + ((problem,) if problem else ())
        # The stored state may hold a silence, an incident that is already open, or what shows that a fault is one.
        withheld, waited = self._store.withholds_history, moment.monotonic - self._started_at
        starting, held = withheld and waited < _RESOLVE_PATIENCE, withheld and waited < _STATE_PATIENCE
        report = replace(report, notes=notes, reload_ok=self.reload_ok, state_ok=not problem, starting=starting)
        self._report = self._alerts.update(report, diagnosis.blind, self.config, moment, held=held)
        if self._alerts.wants_readings:
            self._pool.ask_all()
        self._show(self._report)
        self.progress_at = moment.monotonic

    def _claim_state(self, facts: Facts, moment: Moment) -> None:
        """Takes up the stored state once it has been read and is known to be this node's, and signs it."""
        here = this_node(origin_of(self.config.alerting).node, self._board, facts)
        if (found := self._store.found) is not None:
            outlook = self._adapter_outlook(facts, moment)
            owner = Likeness.SAME if self._snapshot else likeness(owner_of(found), here, more_adapters=outlook)
            if owner is Likeness.SAME:
                self._resume_from(found.keys())
            elif owner is Likeness.OTHER:
                self._store.disown()
        if self._store.writable and not self._snapshot:
            before, self._owner = self._owner, brought_up_to_date(self._owner, here)
            if self._owner != before:
                self._store.save(OWNER.name, self._owner)

    def _adapter_outlook(self, facts: Facts, moment: Moment) -> MoreAdapters:
        booting = self._booted_at is not None and moment.monotonic - self._booted_at < self.config.alerting.boot_grace
        if booting or facts.reading(RDMA).state is SourceState.PENDING:
            return MoreAdapters.DUE
        rdma = facts.get(RDMA)
        unread = facts.reading(RDMA).faulty or (rdma and rdma.unread)  # which is no sign that there are none
        early = moment.monotonic - self._started_at < _ADAPTER_PATIENCE
        return MoreAdapters.POSSIBLE if unread or early else MoreAdapters.NONE

    def _resume_from(self, names: Collection[str]) -> None:
        self._alerts.stop()
        memories = [memory for memory in MEMORIES if memory.durable and memory.name in names]
        self._store.adopt(memories)
        history = self._report.history
        for memory in memories:
            history = history.replacing(memory, self._store.load(memory))
        self._report = replace(self._report, history=history)
        self._owner = self._store.load(OWNER)
        self._alerts = self._alert_service()

    def _alert_service(self) -> AlertService:
        return AlertService(
            self._store, booted_at=self._booted_at, replay=self._snapshot is not None, served=self._served
        )


def _booted_at(fs: HostFs) -> float | None:
    """The monotonic time of the node's boot. A copied /sys is not of the machine whose /proc this is."""
    if os.path.ismount(os.path.realpath(fs.procfs)) and not fs.live:
        return None
    try:
        return time.monotonic() - float(fs.attribute("/proc/uptime").split()[0])
    except (OSError, ValueError, IndexError):
        return None
