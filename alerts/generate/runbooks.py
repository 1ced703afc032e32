"""One runbook for each finding, and the list of all runbooks."""

import re
from collections.abc import Iterable

from alerts.generate.advice import fields, filled
from alerts.generate.yaml_text import NOTICE
from gdrwatch.alerting.alertmanager.notices import alert_name
from gdrwatch.alerting.origin import CHECK
from gdrwatch.model.findings import Advice, FindingKind, Scope, Severity

MARK = f"<!-- {NOTICE} -->"

_WHO_HEARS = {
    Severity.CRITICAL: "At its worst it is critical, and pages. A milder case is a warning, which makes a ticket.",
    Severity.WARNING: "It is a warning: it makes a ticket and pages nobody.",
    Severity.INFO: "It is only a note, and raises no alert unless you raise its severity.",
}
_WHOSE = {
    Scope.NODE: "The fault is the node's, unless the alert's `scope` is `job`.",
    Scope.JOB: "It concerns the job that `subject` names. Tell the job's owner; alone it is no reason to drain a node.",
}
_RESTART = "Restarting gdrwatch will not help: it reports the finding again for as long as the cause is there."


def _prose(text: str) -> str:
    """Markdown would swallow `<name>`, and take a pair of stars for emphasis."""
    return re.sub(r"([<*])", r"\\\1", filled(text))


def _heading(cause: str | None, kind: FindingKind) -> str:
    if cause is not None:
        return f"`{cause}`"
    return "Any other cause" if len(kind.advice) > 1 else "Every case"


def _diagnosis(kind: FindingKind) -> Iterable[str]:
    yield "On the node that the alert names, print the evidence and the cause. Its status page shows them too."
    yield f"```sh\n{CHECK}\n```"
    if kind.scope is Scope.JOB:
        yield "If the job has ended, give its logs to `gdrwatch explain`."
    causes_of: dict[str, list[str]] = {}
    for cause, advice in kind.advice.items():
        if advice.command and advice.command not in CHECK:
            causes_of.setdefault(advice.command, []).append(_heading(cause, kind))
    for command, causes in causes_of.items():
        yield f"{', '.join(causes)}:"
        yield f"```sh\n{filled(command)}\n```"
    if any(fields(advice.command + advice.fix) for advice in kind.advice.values()):
        yield "`gdrwatch check` fills in each `<name>` on this page."
    yield "To see where else it holds, ask Prometheus:"
    yield f'```promql\ngdrwatch_finding{{id="{kind.id}"}}\n```'


def _by_cause(kind: FindingKind, advice: dict[str | None, Advice], part: str) -> list[str]:
    return [f"- {_heading(cause, kind)}: {_prose(getattr(entry, part))}" for cause, entry in advice.items()]


def runbook(kind: FindingKind) -> str:
    tempting = {cause: advice for cause, advice in kind.advice.items() if advice.wont_help}
    blocks = [
        f"# {alert_name(kind.id)}",
        MARK,
        f"{_prose(kind.title)}.",
        "## Meaning",
        _prose(kind.meaning),
        f"The finding is `{kind.id}`. The alert ends when the daemon sees it gone, not when it loses sight of it.",
        "## Impact",
        _prose(kind.impact),
        f"{_WHOSE[kind.scope]} {_WHO_HEARS[kind.severity]}",
        "## Diagnosis",
        *_diagnosis(kind),
        "## Fix",
        "\n".join(_by_cause(kind, dict(kind.advice), "fix")),
        "## What will not help",
        "\n".join([*_by_cause(kind, tempting, "wont_help"), f"- {_RESTART}"]),
    ]
    return "\n\n".join(blocks) + "\n"


def index(pages: dict[str, str]) -> str:
    """`pages` holds each runbook by its alert's name. A page's first paragraph says what it is about."""
    rows = []
    for name, page in sorted(pages.items()):
        opening = next(block for block in page.split("\n\n") if not block.startswith(("#", "<!--")))
        rows.append(f"| [{name}]({name}.md) | {' '.join(opening.split())} |")
    return "\n".join(["# Runbooks", "", MARK, "", "| Alert | Says |", "|---|---|", *rows, ""])
