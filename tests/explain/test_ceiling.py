import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from gdrwatch.diagnosis.ceilings import ceiling_of, unreachable
from gdrwatch.model.ceiling import Collective, Hardware
from tests.support.daemon import gdrwatch
from tests.support.logs import EXAMPLES, explained, verdicts
from tests.support.nodes import incident_files, rdma_port, write_tree

INCIDENT = Hardware(nodes=2, gpus=8, rails=4, rate_gbps=400)
FLAGS = ("--nodes", 2, "--gpus", 8, "--rails", 4, "--rate", 400)


def test_the_command():
    result = gdrwatch("ceiling", "--json", *FLAGS, "--threshold", "AllReduce=480", "--threshold", "alltoall=46.875")
    document = json.loads(result.stdout)
    assert document["busbw_gbs"] == {"all_reduce": 375, "all_reduce_ring": 200, "all_to_all": 46.875}
    assert (result.returncode, [finding["subject"] for finding in document["findings"]]) == (1, ["all_reduce"])


def test_one_node_needs_no_other_flag():
    result = gdrwatch("ceiling", "--nodes", 1)
    assert (result.returncode, "NVLink" in result.stdout) == (0, True)
    assert set(ceiling_of(Hardware(nodes=1)).busbw_gbs.values()) == {None}


def test_defaults_come_from_the_nodes_rails(tmp_path):
    write_tree(tmp_path, incident_files() | rdma_port("mlx5_9", rate="25 Gb/sec (1X EDR)"))
    result = gdrwatch("ceiling", "--json", "--gpus", 8, "--path.rootfs", tmp_path)
    assert json.loads(result.stdout)["busbw_gbs"]["all_reduce"] == 375


def test_a_node_without_rails_says_which_flags_to_give(tmp_path):
    result = gdrwatch("ceiling", "--gpus", 8, "--path.rootfs", tmp_path)
    assert (result.returncode, "give --rails, --rate" in result.stderr) == (3, True)


@pytest.mark.parametrize(
    "flag", ["--rate=nan", "--rate=400G", "--nodes=0", "--threshold=480", "--threshold=alltoall=-1"]
)
def test_bad_flags(flag):
    result = gdrwatch("ceiling", *FLAGS, flag)
    assert (result.returncode, flag.partition("=")[0] in result.stderr) == (3, True)


@pytest.mark.parametrize(
    ("rails", "model", "limit"), [(4, "NVIDIA H100", "nic"), (8, "NVIDIA H100", "nvlink"), (8, None, None)]
)
def test_nvlink(rails, model, limit):
    ceiling = ceiling_of(replace(INCIDENT, rails=rails, gpu_model=model))
    assert (ceiling.limited_by, any("NVLink" in note for note in ceiling.notes)) == (limit, rails == 8)


def test_more_nodes():
    four = replace(INCIDENT, nodes=4)
    assert list(ceiling_of(four).busbw_gbs.values()) == pytest.approx([258.333, 200, 32.292], abs=1e-3)
    assert ceiling_of(replace(four, sharp=True)).busbw_gbs["all_reduce"] == 387.5


@given(st.integers(2, 5000), st.integers(1, 16), st.integers(1, 8), st.sampled_from(Collective), st.floats(1.01, 20))
def test_the_rails_asked_for_are_the_fewest_that_do(nodes, gpus, rails, collective, excess):
    def bound(rails):
        return ceiling_of(replace(hardware, rails=rails)).busbw_gbs[collective]

    hardware = replace(INCIDENT, nodes=nodes, gpus=gpus, rails=rails)
    threshold = bound(rails) * excess
    (finding,) = unreachable(ceiling_of(hardware), {collective: threshold})
    needed = int(finding.summary.split()[-2])
    assert bound(needed - 1) < threshold <= bound(needed) * (1 + 1e-6)


def test_explain_tells_a_missed_threshold_from_an_unreachable_one():
    data = (EXAMPLES / "gdr-on.log").read_bytes()
    assert verdicts(explained(data, "--threshold=all_reduce=300")) == {("threshold_missed", "warning", None)}
    assert not explained(data, "--threshold=all_reduce=200")["findings"]
    assert explained(data, "--rails=8")["efficiency"][0]["ceiling_gbs"] == 750


def test_a_threshold_that_cannot_be_judged_is_no_success():
    document = explained("NCCL version 2.27.7+cuda12.4\n", "--threshold=all_reduce=480", "--nodes=2", "--gpus=8")
    assert (document["status"], document["notes"][-1].endswith("--rails, --rate.")) == (3, True)
