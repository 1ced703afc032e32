"""Ranks of one launch that disagree. Across nodes, a Prometheus rule compares the digests."""

from collections.abc import Iterator

from gdrwatch.diagnosis.jobs.ranks import one_of_each, ranks_by_launch, shared_settings
from gdrwatch.diagnosis.rules import Context, Rule
from gdrwatch.model.catalogue.jobs import ENV_DRIFT
from gdrwatch.model.findings import Blind, Finding
from gdrwatch.model.nccl import JOBS, JobProcess
from gdrwatch.model.text import listed


def _judge(context: Context) -> Iterator[Finding | Blind]:
    jobs = context.facts.get(JOBS)
    if not context.facts.known(JOBS) or (jobs and not jobs.complete):
        yield ENV_DRIFT.blind()
    if jobs is None:
        return
    for name, processes in jobs.by_job().items():
        if not all(process.settings_known for process in processes):
            yield ENV_DRIFT.blind(name)
        for ranks in ranks_by_launch(processes).values():
            if differences := _differences(one_of_each(ranks), jobs.per_rank_variables):
                summary = f"The ranks of {name} on this node disagree on {listed(differences, 4)}."
                yield ENV_DRIFT.found(name, summary, differences.values(), pid=ranks[0].pid)
                break


def _differences(ranks: list[JobProcess], per_rank: tuple[str, ...]) -> dict[str, str]:
    # A rank that has yet to load NCCL differs in nothing by that.
    loaded = [rank for rank in ranks if rank.library] or ranks
    settings = {rank.pid: shared_settings(rank, per_rank) for rank in loaded} if len(loaded) > 1 else {}
    differences = {}
    for name in sorted({name for shared in settings.values() for name in shared}):
        values = {shared.get(name): pid for pid, shared in settings.items()}
        if len(values) > 1:
            sides = (f"{'unset' if value is None else repr(value)} in pid {pid}" for value, pid in values.items())
            differences[name] = f"{name} is {listed(sides, 4)}"
    return differences


RULES = (Rule("env_drift", (ENV_DRIFT,), _judge),)
