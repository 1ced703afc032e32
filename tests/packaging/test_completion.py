"""The scripts, loaded into the real shells as the help says."""

import os
import sysconfig

import pytest

from tests.packaging.tools import run
from tests.support.components import program

pytestmark = pytest.mark.real

COMPLETE = {
    "bash": """
        eval "$(gdrwatch completion bash)"
        COMP_WORDS=($LINE) && COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
        $(complete -p gdrwatch | sed 's/.*-F //; s/ .*//') gdrwatch
        printf '%s\\n' "${COMPREPLY[@]}"
    """,
    # zsh completes only in its line editor, so the two functions that would show the offers print them.
    "zsh": """
        autoload -U compinit && compinit -u -D
        eval "$(gdrwatch completion zsh)"
        _describe() { print -l ${${(P)@[-2]}%%:*} }
        compadd() { print -l ${(P)@[-1]} }
        words=(${=LINE}) && CURRENT=$#words
        $_comps[gdrwatch]
        true
    """,
    "fish": "gdrwatch completion fish | source; complete --do-complete $LINE | cut -f 1",
}


@pytest.mark.parametrize("shell", COMPLETE)
@pytest.mark.parametrize(
    ("line", "offers"),
    [("gdrwatch exp", {"explain", "export"}), ("gdrwatch export kub", {"kubernetes"})],
)
def test_a_shell_completes(tmp_path, shell, line, offers):
    environment = {"PATH": f"{sysconfig.get_path('scripts')}:{os.defpath}", "HOME": str(tmp_path), "LINE": line}
    assert set(run(program(shell, shell), "-c", COMPLETE[shell], env=environment, cwd=tmp_path).split()) == offers
