"""Pieces shared by the commands' readable reports. Outside text goes in as Text, never as markup."""

from collections.abc import Iterable

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from gdrwatch.model.findings import Finding, Severity
from gdrwatch.model.text import plain

SEVERITY_STYLES = {
    Severity.CRITICAL: "bold white on red",
    Severity.WARNING: "bold black on yellow",
    Severity.INFO: "bold",
}
_MAX_CELL = 2000
_PIPED_WIDTH = 100_000  # so that grep sees whole lines


def make_console() -> Console:
    console = Console(highlight=False, markup=False, emoji=False)
    if not console.is_terminal:
        console.width = _PIPED_WIDTH
    return console


def cell(value: object, style: str = "") -> Text:
    return Text(plain("-" if value is None else str(value), _MAX_CELL), style)


def print_heading(console: Console, title: str) -> None:
    console.print()
    console.print(Text(title, "bold"))


def print_rows(console: Console, rows: Iterable[Iterable[object]]) -> None:
    """Aligned, indented columns. The last one wraps."""
    cells = [[value if isinstance(value, Text) else cell(value) for value in row] for row in rows]
    if not cells:
        return
    table = Table.grid(padding=(0, 2))
    columns = max(map(len, cells))
    for number in range(columns):
        widest = max(len(row[number]) for row in cells if len(row) > number)
        table.add_column(overflow="fold", no_wrap=number < columns - 1 and widest <= 24)
    for row in cells:
        table.add_row(*row)
    _print_trimmed(console, Padding(table, (0, 0, 0, 2), expand=False))


def print_findings(console: Console, findings: Iterable[Finding]) -> None:
    for finding in findings:
        title = Text.assemble((f" {finding.severity.upper()} ", SEVERITY_STYLES[finding.severity]), " ")
        title.append(f"{finding.id}  {finding.subject}", "bold")
        title.append(f"  ({finding.cause})" if finding.cause else "", "dim")
        console.print()
        console.print(title)
        rows = [[cell("What", "dim"), cell(finding.summary)]]
        rows += [[cell("" if n else "Evidence", "dim"), cell(line)] for n, line in enumerate(finding.evidence)]
        fix, _, command = finding.fix.partition(" Start with: ")
        rows.append([cell("Fix", "dim"), cell(fix)])
        if command:
            rows.append([cell("Type", "dim"), cell(command, "cyan")])
        print_rows(console, rows)


def _print_trimmed(console: Console, renderable: RenderableType) -> None:
    for segments in console.render_lines(renderable, pad=False):
        line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
        line.rstrip()
        console.print(line, soft_wrap=True)
