from collections.abc import Iterator, Sequence

import click
from msgspec.structs import replace

from gdrwatch.cli.exits import CommandError, exit_status
from gdrwatch.cli.options import json_option, node_options
from gdrwatch.daemon.session import NodeOptions, Session, open_session
from gdrwatch.diagnosis import probes as probe_rules
from gdrwatch.diagnosis.gdr import findings as gdr_rules
from gdrwatch.diagnosis.probes_history import with_result, without_verdicts
from gdrwatch.model.findings import Finding, worst_first
from gdrwatch.model.probes import PROBE_HISTORY, Outcome, ProbeResult
from gdrwatch.outputs.probe_report import print_conclusion, print_result, probe_document
from gdrwatch.outputs.terminal import make_console
from gdrwatch.probes.launcher import Launcher
from gdrwatch.probes.prober import PLANNERS, Prober


@click.command()
@click.argument("kind", type=click.Choice(list(PLANNERS)))
@json_option
@node_options
def probe(options: NodeOptions, kind: str, as_json: bool) -> int:
    """Run one probe now, if the node is idle.

    rdma runs ib_write_bw from each active port to itself. nccl asks each given or system NCCL library for
    its own verdict on GPUDirect RDMA, and runs an all-reduce through the NICs.

    Exits 0 when all passed, 1 on a warning, 2 on a critical finding, and 3 if nothing worse was found but
    a probe was skipped, unsupported or broken.
    """
    surroundings = options.surroundings()
    if surroundings.snapshot is not None:
        raise CommandError(f"{options.rootfs} is a snapshot, and probes need a live node")
    console = make_console()
    results = []
    with open_session(options, surroundings) as session:
        for result in _run(session, kind):
            results.append(result)
            if not as_json:
                print_result(console, result)
        findings = _findings(session, results)
    if as_json:
        click.echo(probe_document(results, findings), nl=False)
    else:
        print_conclusion(console, results, findings)
    last_runs = {result.target: result for result in results}.values()
    return exit_status(findings, failed=any(result.outcome is not Outcome.OK for result in last_runs))


def _run(session: Session, kind: str) -> Iterator[ProbeResult]:
    node = session.hub.surroundings
    prober = Prober(session.hub, node.fs, node.processes, Launcher())
    session.hub.settle()
    for planned in prober.plan(kind, session.config, session.history):
        yield from prober.run(planned, session.config)


def _findings(session: Session, results: Sequence[ProbeResult]) -> tuple[Finding, ...]:
    """Of these runs alone. The daemon's history only tells what has worked here before."""
    history = without_verdicts(session.history.get(PROBE_HISTORY))
    for result in results:
        history = with_result(history, result)
    probes = session.config.probes
    probes = replace(
        probes, enabled=True, rdma=replace(probes.rdma, enabled=True), nccl=replace(probes.nccl, enabled=True)
    )
    context = replace(
        session.context(session.hub.facts()),
        history=session.history.replacing(PROBE_HISTORY, history),
        config=replace(session.config, probes=probes),
    )
    rules = [*probe_rules.RULES, *(gdr_rules.RULES if any(result.gdr for result in results) else ())]
    return worst_first(found for rule in rules for found in rule.judge(context) if isinstance(found, Finding))
