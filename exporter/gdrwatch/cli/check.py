import click

from gdrwatch.cli.exits import exit_status
from gdrwatch.cli.options import json_option, node_options
from gdrwatch.daemon.session import NodeOptions, open_session
from gdrwatch.outputs.check_report import print_report
from gdrwatch.outputs.documents import report_document
from gdrwatch.outputs.terminal import make_console


@click.command()
@json_option
@node_options
def check(options: NodeOptions, as_json: bool) -> int:
    """Diagnose this node once, without running any probe.

    Exits 0 with nothing to report, 1 on a warning, 2 on a critical finding, and 3 if something that is
    there could not be read.
    """
    with open_session(options) as session:
        report = session.report(session.hub.settle())
    if as_json:
        click.echo(report_document(report), nl=False)
    else:
        print_report(make_console(), report)
    return exit_status(report.findings, failed=report.incomplete)
