"""Runs every recorder and rule. One that raises blinds its own findings and nothing else."""

import logging

from msgspec import Struct
from msgspec.structs import replace

from gdrwatch.diagnosis.gdr.assessment import judge_libraries
from gdrwatch.diagnosis.gdr.host import assess_host
from gdrwatch.diagnosis.index import RECORDERS, RULES
from gdrwatch.diagnosis.rules import Context
from gdrwatch.model.findings import Blind, Finding, worst_first
from gdrwatch.model.host import HOST
from gdrwatch.model.report import Report

log = logging.getLogger(__name__)


class Diagnosis(Struct, frozen=True):
    report: Report  # with the history brought up to date, and no hold times applied
    blind: tuple[Blind, ...]


def diagnose(context: Context, already_failing: tuple[str, ...] = ()) -> Diagnosis:
    failed: list[str] = []

    def note_failure(name: str) -> None:
        failed.append(name)
        if name not in already_failing:
            log.exception("the rule %s failed; its findings are unknown", name)

    for recorder in RECORDERS:
        try:
            before = context.history.get(recorder.memory)
            after = recorder.update(before, context)
            if after is not before and after != before:
                context = replace(context, history=context.history.replacing(recorder.memory, after))
        except Exception:
            note_failure(f"history:{recorder.memory.name}")

    outcomes: list[Finding | Blind] = []
    for rule in RULES:
        try:
            outcomes.extend(rule.judge(context))
        except Exception:
            note_failure(rule.name)
            outcomes.extend(kind.blind() for kind in rule.kinds)

    report = Report(
        facts=context.facts,
        history=context.history,
        findings=worst_first(outcome for outcome in outcomes if isinstance(outcome, Finding)),
    )
    try:
        report = _with_verdicts(report, context)
    except Exception:
        note_failure("gdr_verdicts")
    blind = tuple(outcome for outcome in outcomes if isinstance(outcome, Blind))
    return Diagnosis(replace(report, failed_rules=tuple(failed)), blind)


def _with_verdicts(report: Report, context: Context) -> Report:
    host = context.facts.get(HOST)
    return replace(
        report,
        gdr=tuple(entry.public() for entry in judge_libraries(context)),
        host_gdr=assess_host(host) if host and host.nvidia else None,
    )
