"""A simulated node as time passes: its condition, its daemon, and what that daemon can be expected to know."""

from gdrwatch.model.alerts import AlertState
from gdrwatch.model.gpu import GPU
from gdrwatch.model.peermem import PEERMEM
from gdrwatch.model.rdma import RDMA
from gdrwatch.model.topology import TOPOLOGY
from tests.paging.condition import Harm, Rail, Work
from tests.paging.process import INTERVAL, Process
from tests.paging.rules import PAGES_WITHIN, RESOLVES_WITHIN, SEEN_BY, require

BOOT_GRACE = 300.0
_ALSO_NEEDS = {Harm.RAILS: {TOPOLOGY}, Harm.GDR: {RDMA}, Harm.JOB: {RDMA, PEERMEM, GPU}}


class Machine:
    def __init__(self, truth, folder, world, hardware, pager):
        self.truth, self.folder, self.world, self.hardware, self.pager = truth, folder, world, hardware, pager
        self.process = None
        self.blind = set()
        self.booted_at = world.now - 86400
        self.silenced_until = 0.0
        self.learnt = set()  # the rails that its stored history has seen well; only those can be missed
        self.outage_at = -INTERVAL * 9  # when PagerDuty was last down
        self._last_read = set()  # the harms that were true at their latest reading
        self._ever = set()
        self._due = {}  # since when a page for each harm, or a resolve, has been owed

    @property
    def uptime(self):
        return self.world.now - self.booted_at

    @property
    def knows_its_past(self):
        return self.process.store.writable

    @property
    def silenced(self):
        return self.uptime < BOOT_GRACE or (self.knows_its_past and self.world.now < self.silenced_until)

    def has_had(self, harm):
        return harm in self._ever

    def may_be_paged_for(self):
        """What is true now. A trigger that had to wait for PagerDuty goes by the latest reading."""
        return self.truth.harms() | (self._last_read if self.world.now - self.outage_at <= INTERVAL else set())

    def start(self, **options):
        self.world.receive = lambda event: self.pager.receive(self, event)
        self._due.clear()
        self.process = Process(self, **options)
        self.process.look()

    def wait(self, seconds):
        """Short ticks while anything is in motion, and long ones otherwise."""
        end, calm_from = self.world.now + seconds, self.world.now + INTERVAL
        while (now := self.world.now) < end:
            moving = self.process and (now < calm_from or self._in_motion())
            marks = (end, self.booted_at + BOOT_GRACE, self.silenced_until, now + (INTERVAL if moving else 120))
            self.world.now = min(mark for mark in marks if mark > now)
            self.truth.pass_time(self.world.now - now)
            if self.process:
                self.process.look()
                self.send()

    def send(self):
        self.process.send()
        if not self.pager.up:
            self.outage_at = self.world.now
        for harm in Harm:
            self._check_what_is_owed(harm)

    def note_reading(self, topics):
        harms, topics = self.truth.harms(), topics - self.blind
        self._ever |= harms
        for harm in (harm for harm in Harm if SEEN_BY[harm] in topics):
            self._last_read = self._last_read - {harm} | harms & {harm}
            for incident in self.pager.incidents(self, harm):
                incident.recovered |= self._looks_well(incident)
        if RDMA in topics and self.truth.network_up and self.process and self.knows_its_past:
            self.learnt |= {name for name, state in self.truth.rails.items() if state is Rail.UP}

    def _looks_well(self, incident):
        if incident.harm is Harm.JOB:
            return incident.job != self.truth.job
        if incident.harm is Harm.RAILS:
            return self.truth.network_up and not self._evident_rail_fault()
        return incident.harm not in self.truth.harms()

    def _evident_rail_fault(self):
        faults = {name: state for name, state in self.truth.rails.items() if state is not Rail.UP}
        return bool(faults.keys() & self.learnt) or list(faults.values()) == [Rail.DOWN]

    def _can_be_seen(self, harm):
        truth = self.truth
        if harm is Harm.RAILS:
            return self._evident_rail_fault() if truth.network_up else bool(self.learnt)
        if harm is Harm.JOB:
            return truth.network_up and truth.peermem and not (truth.work is Work.OLD_RAY and truth.checkpointing)
        return truth.network_up or harm is not Harm.GDR

    def _check_what_is_owed(self, harm):
        needs = {SEEN_BY[harm]} | _ALSO_NEEDS.get(harm, set())
        able = self.pager.up and self.knows_its_past and not needs & self.blind
        incidents = [i for i in self.pager.incidents(self, harm) if i.job in (None, self.truth.job)]
        true = harm in self.truth.harms()
        page = able and true and not incidents and not self.silenced and self._can_be_seen(harm)
        subject, rule = (self.truth.job, 4) if harm is Harm.JOB else (None, 3)  # each job has its own minute
        require(self._owed_for((harm, "page", subject), page) <= PAGES_WITHIN[harm], rule, f"{harm} hid")
        stale = any(not i.forgotten for i in self.pager.incidents(self, harm)) and not true
        settled = self.uptime >= BOOT_GRACE and self.truth.network_up and not self.blind
        resolve = able and stale and settled
        require(self._owed_for((harm, "resolve"), resolve) <= RESOLVES_WITHIN[harm], 2, f"{harm} was never resolved")

    def _owed_for(self, what, owed):
        if not owed:
            self._due.pop(what, None)
            return 0.0
        return self.world.now - self._due.setdefault(what, self.world.now)

    def _in_motion(self):
        critical = (a for a in self.process.report.alerts if a.finding.severity == "critical" and not a.blind)
        changing = any(alert.better_since or alert.state is AlertState.PENDING for alert in critical)
        return changing or any(self.world.now - since < 60 for since in self._due.values())
