"""The table of subjects. Each module offers any of RECORDERS, RULES and AMENDMENTS; recorders run in this order."""

from typing import Any

from gdrwatch.diagnosis import changes, congestion, kernel, links, pauses, pcie, probes, silences, sshd
from gdrwatch.diagnosis.fabric import findings as fabric
from gdrwatch.diagnosis.gdr import findings as gdr
from gdrwatch.diagnosis.jobs import audit, drift, failures, stalls
from gdrwatch.diagnosis.rules import Amendment, Annotator, Recorder, Rule

_SUBJECTS = (
    links,
    congestion,
    pcie,
    kernel,
    changes,
    gdr,
    sshd,
    probes,
    fabric,
    audit,
    drift,
    failures,
    stalls,
    pauses,
    silences,
)


def _collected(name: str) -> tuple[Any, ...]:
    return tuple(entry for subject in _SUBJECTS for entry in getattr(subject, name, ()))


RECORDERS: tuple[Recorder[Any], ...] = _collected("RECORDERS")
RULES: tuple[Rule, ...] = _collected("RULES")
ANNOTATORS: tuple[Annotator, ...] = _collected("ANNOTATORS")
AMENDMENTS: tuple[Amendment[Any, Any], ...] = _collected("AMENDMENTS")
MEMORIES = tuple(dict.fromkeys([entry.memory for entry in RECORDERS] + [entry.memory for entry in AMENDMENTS]))
