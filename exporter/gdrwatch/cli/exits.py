"""Exit statuses, shared by `check`, `explain` and `probe`."""

from collections.abc import Iterable

import click

from gdrwatch.model.findings import Finding

COULD_NOT_WORK = 3


class CommandError(click.ClickException):
    exit_code = COULD_NOT_WORK


def exit_status(findings: Iterable[Finding], *, failed: bool = False) -> int:
    """0 when all is well, 1 for a warning, 2 for a critical finding; 3 if `failed` and nothing worse."""
    worst = max((finding.severity.rank for finding in findings), default=0)
    return worst or (COULD_NOT_WORK if failed else 0)
