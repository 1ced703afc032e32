import re

import pytest

from docs.generate.pages import pages
from gdrwatch.config.reader import read_config
from tests.support.components import PROJECT
from tests.support.daemon import gdrwatch

MANUAL = [PROJECT / "README.md", *sorted(PROJECT.glob("docs/**/*.md"))]


def test_the_reference_pages_are_fresh():
    stale = [name for name, text in pages().items() if (PROJECT / "docs" / name).read_text() != text]
    assert not stale, "run python -m docs.generate"


def test_every_link_leads_somewhere():
    links = [(page, target) for page in MANUAL for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())]
    assert links
    assert [f"{page.name}: {target}" for page, target in links if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    readme = (PROJECT / "README.md").read_text()
    assert [page.name for page in PROJECT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []


def test_the_configuration_example_is_valid(tmp_path):
    (tmp_path / "example.yml").write_text(re.search(r"```yaml\n(.*?)```", pages()["configuration.md"], re.DOTALL)[1])
    assert read_config(str(tmp_path / "example.yml")).findings["sshd_pressure"].hold == 120


@pytest.mark.parametrize("number", [0, 1])
def test_the_readme_shows_what_the_commands_print(number):
    command, shown = re.findall(
        r"```console\n\$ gdrwatch (.*?)\n(.*?)```", (PROJECT / "README.md").read_text(), re.DOTALL
    )[number]
    printed = " ".join(gdrwatch(*command.split(), cwd=PROJECT).stdout.split())
    assert [part for part in " ".join(shown.split()).split("[...]") if part.strip() not in printed] == []
