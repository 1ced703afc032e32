"""What `gdrwatch diff` prints."""

from rich.console import Console

from gdrwatch.model.changes import Comparison, Difference, Item
from gdrwatch.model.text import listed
from gdrwatch.outputs.terminal import SEVERITY_STYLES, cell, print_heading, print_rows


def print_comparison(console: Console, comparison: Comparison, a: str, b: str) -> None:
    print_rows(console, [[cell("A", "bold"), a], [cell("B", "bold"), b]])
    for side, findings in (("A", comparison.only_in_a), ("B", comparison.only_in_b)):
        if findings:
            print_heading(console, f"Findings only in {side}")
            rows = [
                [cell(f.severity.upper(), SEVERITY_STYLES[f.severity]), f.id, f.subject, f.summary] for f in findings
            ]
            print_rows(console, rows)
    suspects = [difference for difference in comparison.differences if difference.bears_on]
    others = [difference for difference in comparison.differences if not difference.bears_on]
    _print_differences(console, "Differences that may explain them", suspects)
    _print_differences(console, "Other differences" if suspects else "Differences", others)
    if not comparison.differences:
        print_heading(console, "No differences in software, settings or hardware, as far as both could be read.")
    if comparison.not_compared:
        print_heading(console, "Not compared")
        print_rows(console, [[line] for line in comparison.not_compared])


def _print_differences(console: Console, title: str, differences: list[Difference]) -> None:
    if differences:
        print_heading(console, title)
        header: list[object] = [cell(word, "dim") for word in ("", "A", "B", "May explain")]
        rows: list[list[object]] = [
            [Item(d.aspect, d.name, listed(d.devices)), d.a, d.b, ", ".join(d.bears_on)] for d in differences
        ]
        print_rows(console, [row if differences[0].bears_on else row[:-1] for row in (header, *rows)])
