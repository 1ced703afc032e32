"""One complete view of the node: everything that an output may show."""

from msgspec import Struct

from gdrwatch.model.facts import Facts
from gdrwatch.model.findings import Finding
from gdrwatch.model.gdr import GdrAssessment, HostGdr
from gdrwatch.model.history import History


class Report(Struct, frozen=True, kw_only=True):
    facts: Facts
    history: History
    findings: tuple[Finding, ...] = ()
    gdr: tuple[GdrAssessment, ...] = ()
    host_gdr: HostGdr | None = None
    failed_rules: tuple[str, ...] = ()  # rules that raised; their findings are not known
    notes: tuple[str, ...] = ()  # limits of this report as a whole
    reload_ok: bool = True

    @property
    def all_notes(self) -> tuple[str, ...]:
        return self.notes + tuple(f"the rule {name} failed, so its findings are unknown" for name in self.failed_rules)

    @property
    def incomplete(self) -> bool:
        """Whether something that is there could not be read or judged."""
        return bool(self.failed_rules) or any(reading.faulty for reading in self.facts)
