import click
from click.shell_completion import BashComplete, FishComplete, ShellComplete, ZshComplete

_SHELLS: dict[str, type[ShellComplete]] = {"bash": BashComplete, "zsh": ZshComplete, "fish": FishComplete}


@click.command()
@click.argument("shell", type=click.Choice(list(_SHELLS), case_sensitive=False))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print a shell's completion script.

    \b
    bash:  eval "$(gdrwatch completion bash)"
    zsh:   eval "$(gdrwatch completion zsh)"    (after compinit)
    fish:  gdrwatch completion fish | source
    """
    click.echo(_SHELLS[shell](context.find_root().command, {}, "gdrwatch", "_GDRWATCH_COMPLETE").source())
