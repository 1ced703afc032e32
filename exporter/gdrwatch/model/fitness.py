"""What the daemon tells a scheduler's health check."""

from msgspec import Struct

from gdrwatch.model.findings import Finding

FITNESS_COMMAND = "fitness"


class Fitness(Struct, frozen=True):
    faults: tuple[Finding, ...] = ()  # critical, of the node, and past their hold time
    suspects: tuple[str, ...] = ()  # the ids of such findings that are still within their hold time
    doubts: tuple[str, ...] = ()  # why a lack of faults does not show that the node is well
    silenced: bool = False
