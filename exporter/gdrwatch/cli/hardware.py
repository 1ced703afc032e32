"""The flags that describe a job's hardware, shared by `ceiling` and `explain`."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import click

from gdrwatch.model.ceiling import Collective

_Command = TypeVar("_Command", bound=Callable[..., Any])

_MOST = 1_000_000
_SPELLINGS = {collective.replace("_", ""): collective for collective in Collective}


def parse_speed(text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not 0.001 <= number <= _MOST:
        raise click.BadParameter(f"{text!r} is not a number from 0.001 to {_MOST}, without a unit")
    return number


def parse_thresholds(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> dict[Collective, float]:
    thresholds = {}
    for value in values:
        name, equals, number = value.partition("=")
        collective = _SPELLINGS.get(name.strip().lower().removesuffix("_perf").replace("_", "").replace("-", ""))
        if collective is None or not equals:
            raise click.BadParameter(f"{value!r} is not OP=GBS, where OP is one of {', '.join(Collective)}")
        if collective in thresholds:
            raise click.BadParameter(f"{collective} is given twice")
        thresholds[collective] = parse_speed(number)
    return thresholds


def hardware_options(command: _Command) -> _Command:
    """Adds `thresholds`, and the fields of `Hardware` as further keywords."""
    count = click.IntRange(1, _MOST)
    options = (
        click.option("--nodes", type=count, metavar="N", help="Nodes in the job."),
        click.option("--gpus", type=count, metavar="N", help="GPUs a node."),
        click.option("--rails", type=count, metavar="N", help="RDMA ports a node that carry the job."),
        click.option("--rate", "rate_gbps", type=parse_speed, metavar="GBPS", help="One rail's rate in Gb/s."),
        click.option("--sharp", is_flag=True, help="The switches reduce (SHARP)."),
        click.option(
            "--nvlink",
            "nvlink_gbs",
            type=parse_speed,
            metavar="GBS",
            help="All-reduce bus bandwidth on one node, GB/s.",
        ),
        click.option(
            "--threshold",
            "thresholds",
            multiple=True,
            metavar="OP=GBS",
            callback=parse_thresholds,
            help=f"Bus bandwidth demanded, in GB/s; repeatable. OP is one of {', '.join(Collective)}.",
        ),
    )
    for option in reversed(options):
        command = option(command)
    return command
