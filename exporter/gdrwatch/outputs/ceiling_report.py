"""The readable form of a ceiling."""

from collections.abc import Iterable

from rich.console import Console

from gdrwatch.model.ceiling import Ceiling, Collective, gbs
from gdrwatch.model.job_logs import Efficiency
from gdrwatch.outputs.terminal import print_heading, print_rows

_HOW = {Collective.ALL_REDUCE: "with a tree or NVLS, which reduce inside the node first"}


def print_ceiling(console: Console, ceiling: Ceiling, results: Iterable[Efficiency] = ()) -> None:
    print_heading(console, f"Most bus bandwidth for {ceiling.hardware}")
    print_rows(
        console,
        (
            [collective.label, f"{gbs(bound)} GB/s", _HOW.get(collective, "")]
            for collective, bound in ceiling.busbw_gbs.items()
            if bound is not None
        ),
    )
    print_rows(console, ([line] for line in (*map(_result, results), *ceiling.notes)))


def _result(result: Efficiency) -> str:
    return (
        f"Measured {result.operation.label} on {result.nodes} x {result.gpus} GPUs: {result.busbw_gbs:g} GB/s is "
        f"{result.ratio:.0%} of the ceiling of {gbs(result.ceiling_gbs)}, or {gbs(result.rail_gbs)} GB/s a rail."
    )
