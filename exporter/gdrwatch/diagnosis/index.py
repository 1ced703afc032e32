"""The table of subjects. Each module offers any of RECORDERS, RULES and AMENDMENTS; recorders run in this order."""

from typing import Any

from gdrwatch.diagnosis import changes, congestion, kernel, links, pcie, probes, silences, sshd
from gdrwatch.diagnosis.gdr import findings as gdr
from gdrwatch.diagnosis.rules import Amendment, Recorder, Rule

_SUBJECTS = (links, congestion, pcie, kernel, changes, gdr, sshd, probes, silences)


def _collected(name: str) -> tuple[Any, ...]:
    return tuple(entry for subject in _SUBJECTS for entry in getattr(subject, name, ()))


RECORDERS: tuple[Recorder[Any], ...] = _collected("RECORDERS")
RULES: tuple[Rule, ...] = _collected("RULES")
AMENDMENTS: tuple[Amendment[Any, Any], ...] = _collected("AMENDMENTS")
MEMORIES = tuple(dict.fromkeys([entry.memory for entry in RECORDERS] + [entry.memory for entry in AMENDMENTS]))
