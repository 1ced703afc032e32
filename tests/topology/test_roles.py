import pytest

from gdrwatch.model.facts import SourceState
from gdrwatch.model.topology import TOPOLOGY, nearest_gpu
from tests.support import layouts
from tests.support.layouts import EDR, HDR, NDR, Node
from tests.support.nodes import rdma_port

DOWN = {"state": "1: DOWN", "phys_state": "2: Polling", "rate": "10 Gb/sec (4X SDR)"}


def critical(seen):
    return [finding.subject for finding in seen.report.findings if finding.severity == "critical"]


def test_storage_never_pages_and_a_rail_that_is_down_stays_a_rail(tmp_path, watch):
    node = layouts.with_management(tmp_path)
    seen = watch(node)
    assert (seen.having("management"), seen.having("unused")) == (["mlx5_8", "mlx5_9"], ["mlx5_10", "mlx5_11"])
    for name in ("mlx5_2", "mlx5_8", "mlx5_9"):
        node.set_port(name, **DOWN)
    assert seen.step().step(60).having("compute") == node.rails
    assert critical(seen) == ["mlx5_2/1"]


def test_roles_outlast_a_lost_gpu_lost_nics_and_a_blind_source(tmp_path, watch):
    node = layouts.with_management(tmp_path)
    seen = watch(node)
    (node.root / "sys/bus/pci/devices" / node.gpus[7]).unlink()
    for name in node.rails[:4]:
        node.remove(name)
    assert seen.step().having("compute") == node.rails[4:]
    assert len(seen.layout.gpus) == 7
    seen.given[TOPOLOGY] = SourceState.TIMED_OUT
    assert seen.step().having("compute") == node.rails[4:]


def test_storage_does_not_stand_in_for_rails_that_never_came_up(tmp_path, watch):
    node = layouts.eight_rails(tmp_path, up=False)
    node.nic(node.root_port(), "mlx5_8")
    assert watch(node).having("compute") == []


def test_the_operator_outranks_inference(tmp_path, watch):
    node = layouts.with_management(tmp_path)
    seen = watch(node, topology={"compute_devices": ["mlx5_[018]"]}, rdma={"management_devices": ["mlx5_1"]})
    assert seen.having("compute") == ["mlx5_0", "mlx5_8"]


def test_a_slow_port_beside_a_gpu_is_told_by_its_model(tmp_path, watch):
    node = layouts.eight_rails(tmp_path)
    node.set_port("mlx5_5", rate="100 Gb/sec (1X NDR)")
    assert watch(node).having("compute") == node.rails
    node.write({"sys/class/infiniband/mlx5_5/board_id": "MT_0000000359\n"})
    assert watch(node).having("management") == ["mlx5_5"]


def test_storage_on_the_gpus_switches_is_told_by_its_model(tmp_path, watch):
    node = Node(tmp_path)
    ports = node.switch(node.root_port(), 5)
    for index in range(2):
        node.gpu(ports.pop())
        node.nic(ports.pop(), f"mlx5_{index}")
    node.nic(ports.pop(), "mlx5_2")
    node.write({"sys/class/infiniband/mlx5_2/board_id": "MT_0000000225\n"})
    seen = watch(node)
    assert seen.having("management") == ["mlx5_2"]
    assert [nearest_gpu(seen.layout, name).name for name in ("mlx5_0", "mlx5_1")] == ["GPU0", "GPU1"]


def test_an_onboard_nic_beside_a_gpu_does_not_displace_the_rails(tmp_path, watch):
    node = Node(tmp_path)
    gpu_port, nic_port = node.switch(node.root_port(), 2)
    node.gpu(gpu_port)
    node.nic(nic_port, "mlx5_0", rate="25 Gb/sec (1X EDR)", link_layer="Ethernet")
    node.nic(node.root_port(), "mlx5_1", rate=HDR)
    assert watch(node).having("compute") == ["mlx5_1"]


def test_a_far_nic_is_a_rail_where_its_gpus_have_no_other(tmp_path, watch):
    node = Node(tmp_path)
    gpu_port, nic_port = node.switch(node.root_port(), 2)
    node.gpu(gpu_port)
    node.nic(nic_port, "mlx5_0")
    node.gpu(node.root_port(1), numa=1)
    node.nic(node.root_port(1), "mlx5_1", numa=1)
    assert watch(node).having("compute") == node.rails


@pytest.mark.parametrize(
    ("rail", "other", "link_layer"),
    [(NDR, HDR, "Ethernet"), (NDR, EDR, "InfiniBand"), (EDR, NDR, "Ethernet")],
)
def test_without_a_bus_rate_and_fabric_decide(tmp_path, watch, rail, other, link_layer):
    node, rails = Node(tmp_path), [f"mlx5_{index}" for index in range(8)]
    for name in rails:
        node.write(rdma_port(name, rate=rail))
    node.write(rdma_port("mlx5_bond_0", rate=other, link_layer=link_layer))
    assert watch(node).having("compute") == rails


def test_nearest_gpu(tmp_path, watch):
    node = layouts.four_rails(tmp_path)
    layout = watch(node).layout
    assert [nearest_gpu(layout, name).address for name in node.rails] == node.gpus[1::2]
    assert nearest_gpu(layout, "mlx5_0", node.gpus[::2]).address == node.gpus[0]
    assert nearest_gpu(layout, "mlx5_0", []) is None
    assert nearest_gpu(layout, "rxe0") is None
