import click

from gdrwatch.cli.exits import CommandError
from gdrwatch.config.document import ConfigError
from gdrwatch.config.reader import read_config


@click.group()
def config() -> None:
    """Work with the configuration file."""


@config.command("check")
@click.argument("file", required=False, type=click.Path(readable=False))
@click.option("--config.file", "flagged", type=click.Path(readable=False), help="The file, as `serve` takes it.")
def check_file(file: str | None, flagged: str | None) -> None:
    """Validate a configuration file. Exits 3, naming the line, if it is not valid."""
    path = file or flagged
    if path is None or (file and flagged):
        raise click.UsageError("name one file: gdrwatch config check FILE")
    try:
        read_config(path)
    except ConfigError as error:
        raise CommandError(str(error)) from None
    click.echo(f"{path} is valid")
