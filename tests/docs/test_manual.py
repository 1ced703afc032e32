import re

import pytest

from docs.generate.pages import pages
from gdrwatch.config.reader import read_config
from gdrwatch.config.schema import Config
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


def test_every_link_to_a_heading_finds_it():
    def headings(page):
        titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]

    links = [(page, *link) for page in MANUAL for link in re.findall(r"\]\((?!http)([^)#]*)#([^)]+)", page.read_text())]
    assert links
    assert [link for link in links if link[2] not in headings(link[0].parent / (link[1] or link[0].name))] == []


def test_every_example_of_the_configuration_is_valid(tmp_path):
    blocks = [block for page in MANUAL for block in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL)]
    examples = [block for block in blocks if block.partition(":")[0] in Config.__struct_fields__]
    assert examples
    for example in examples:
        (tmp_path / "example.yml").write_text(example)
        read_config(str(tmp_path / "example.yml"))


@pytest.mark.parametrize("number", [0, 1])
def test_the_readme_shows_what_the_commands_print(number):
    command, shown = re.findall(
        r"```console\n\$ gdrwatch (.*?)\n(.*?)```", (PROJECT / "README.md").read_text(), re.DOTALL
    )[number]
    printed = " ".join(gdrwatch(*command.split(), cwd=PROJECT).stdout.split())
    assert [part for part in " ".join(shown.split()).split("[...]") if part.strip() not in printed] == []
