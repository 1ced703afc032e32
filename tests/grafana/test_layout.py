import json
import re
from collections import Counter

import pytest
import yaml

from tests.grafana.boards import BOARDS, panels
from tests.support.components import PROJECT

each_board = pytest.mark.parametrize("board", BOARDS.values(), ids=BOARDS)


@pytest.mark.filterwarnings("ignore:Prefer using dashboardv2")  # older Grafanas read only the classic schema
def test_the_committed_dashboards_are_the_generated_ones():
    from grafana.generate.files import generated_files

    committed = {path: path.read_text() for path in PROJECT.glob("grafana/dashboards/*")}
    assert (committed == generated_files()) is True, "run python -m grafana.generate"


@each_board
def test_panels_fill_the_grid_without_overlapping(board):
    cells = Counter(
        (x, y)
        for place in (panel["gridPos"] for panel in board["panels"])
        for x in range(place["x"], place["x"] + place["w"])
        for y in range(place["y"], place["y"] + place["h"])
    )
    assert cells == Counter((x, y) for x in range(24) for y in range(max(y for _, y in cells) + 1))
    assert len({panel["id"] for panel in board["panels"]}) == len(board["panels"])


@each_board
def test_every_query_follows_the_variables(board):
    names = {variable["name"] for variable in board["templating"]["list"]}
    for panel in panels(board):
        for target in panel["targets"]:
            assert panel["datasource"]["uid"] == target["datasource"]["uid"] == "${datasource}"
            assert set(re.findall(r"\$([a-z]+)", target["expr"])) == names - {"datasource"}, panel["title"]
            assert not re.findall(r"\bgdrwatch[_:][\w:]+\b(?![{:])", target["expr"]), panel["title"]


@each_board
def test_links_lead_to_dashboards_that_exist(board):
    assert board["links"][0]["type"] == "dashboards"
    assert all(set(board["links"][0]["tags"]) <= set(other["tags"]) for other in BOARDS.values())
    assert set(re.findall(r"/d/([\w-]+)", json.dumps(board))) <= {other["uid"] for other in BOARDS.values()}


def test_the_docs_install_the_dashboards_where_provisioning_looks():
    (provider,) = yaml.safe_load((PROJECT / "grafana/provisioning/dashboards/gdrwatch.yml").read_text())["providers"]
    assert provider["options"]["path"] in (PROJECT / "docs/dashboards.md").read_text()
