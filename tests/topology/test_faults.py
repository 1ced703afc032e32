import json

import pytest

from gdrwatch.model.facts import SourceState
from gdrwatch.model.gpu import GPU, Gpu, GpuFacts
from gdrwatch.model.topology import TOPOLOGY
from gdrwatch.outputs.metrics.topology import COLLECTORS
from gdrwatch.outputs.topology_report import matrix_rows, pcie_rows
from tests.support import layouts
from tests.support.daemon import gdrwatch
from tests.support.layouts import ACS_REDIRECT, HDR, LAYOUTS, NDR, Node, aer_text, config_space, eight_rails

GPU2 = "0000:20:00.0"
LINK, ACS, ERRORS = "pcie_link_degraded", ("acs_redirect", "host", None), "pcie_errors"


def nvml(node, **fields):
    return {GPU: GpuFacts(tuple(Gpu(index=i, pci_address=a, **fields) for i, a in enumerate(node.gpus)))}


def redirect(node, port, control=ACS_REDIRECT):
    node.set_pci(port, config=config_space("downstream", control))


def errors(node, name, kind, **counts):
    node.set_pci(name, **{f"aer_dev_{kind}": aer_text(kind, **counts)})


def series(report, name):
    families = [family for collector in COLLECTORS for family in collector.collect(report)]
    return {tuple(s.labels.values()): s.value for family in families for s in family.samples if s.name == name}


FAULTS = {
    "a NIC at half width": (lambda n: n.train("mlx5_3", width=8), {(LINK, "mlx5_3", "reduced_width")}),
    "a NIC a generation down": (lambda n: n.train("mlx5_3", speed=16), {(LINK, "mlx5_3", "reduced_speed")}),
    "a GPU at half width": (lambda n: n.train(GPU2, width=8), {(LINK, GPU2, "reduced_width")}),
    "an idle GPU": (lambda n: n.train(GPU2, speed=2.5, width=8), set()),
    "a slow uplink, off the path": (lambda n: n.train(n.above(GPU2, 2), width=4), set()),
    "a link that cannot be read": (lambda n: n.train("mlx5_3", width=255), set()),
    "ACS above a NIC": (lambda n: redirect(n, n.above("mlx5_3")), {ACS}),
    "ACS above a GPU": (lambda n: redirect(n, n.above(GPU2)), {ACS}),
    "ACS that only validates": (lambda n: redirect(n, n.above(GPU2), 0x01), set()),
    "ACS on a root port, off the path": (lambda n: redirect(n, n.above(GPU2, 3)), set()),
    "corrected errors": (lambda n: errors(n, "mlx5_3", "correctable", BadTLP=150), {(ERRORS, "mlx5_3", "corrected")}),
    "a few corrected errors": (lambda n: errors(n, "mlx5_3", "correctable", BadTLP=5), set()),
    "an error above a GPU": (lambda n: errors(n, n.above(GPU2), "fatal", DLP=1), {(ERRORS, GPU2, "uncorrectable")}),
    "unsupported requests": (lambda n: errors(n, GPU2, "nonfatal", UnsupReq=900), set()),
    "errors off the path": (lambda n: errors(n, n.above(GPU2, 3), "fatal", DLP=1), set()),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_one_fault_gives_exactly_its_findings(tmp_path, watch, fault):
    inject, expected = FAULTS[fault]
    node = eight_rails(tmp_path)
    assert node.gpus[2] == GPU2
    seen = watch(node)
    assert not seen.report.findings
    inject(node)
    assert {(f.id, f.subject, f.cause) for f in seen.minute().report.findings} == expected


@pytest.mark.parametrize("layout", LAYOUTS)
def test_healthy_nodes_raise_no_warning(tmp_path, watch, layout):
    node = layout(tmp_path)
    seen = watch(node, nvml(node, utilisation=1.0, pcie_replays=7)).minute().step(3600)
    assert seen.warnings == set()
    assert seen.having("compute") == node.rails
    assert series(seen.report, "gdrwatch_rails") == {(): len(node.rails)}
    assert not seen.sample.gaps


def test_a_gpu_is_judged_under_load_and_stays_unresolved_when_idle(tmp_path, watch):
    node = eight_rails(tmp_path)
    node.train(GPU2, speed=8)
    seen = watch(node, nvml(node, utilisation=0.9))
    assert seen.warnings == {(LINK, GPU2, "reduced_speed")}
    (finding,) = seen.report.findings
    seen.given = nvml(node, utilisation=0.0)
    assert seen.step().warnings == set()
    assert any(spot.covers(finding) for spot in seen.blind)
    seen.given = nvml(node, utilisation=0.9, pcie_generation=5, pcie_width=16)  # it woke after sysfs was read
    assert seen.step().warnings == set()
    assert not any(spot.covers(finding) for spot in seen.blind)


def test_links_between_switches_and_to_the_cpu_count_where_traffic_crosses_them(tmp_path, watch):
    nested, flat = layouts.four_rails(tmp_path / "a"), layouts.pcie_only(tmp_path / "b")
    switch = nested.above("mlx5_6", 2)
    nested.train(switch, width=8)
    flat.train("mlx5_1", speed=8)
    redirect(flat, flat.above("mlx5_1"))  # the traffic goes through the CPU in any case
    assert watch(nested).warnings == {(LINK, switch, "reduced_width")}
    assert watch(flat).warnings == {(LINK, "mlx5_1", "reduced_speed")}


@pytest.mark.parametrize(("rate", "expected"), [(NDR, {(LINK, "mlx5_3", "below_port_rate")}), (HDR, set())])
def test_an_older_slot_is_a_fault_only_if_it_cannot_carry_the_port(tmp_path, watch, rate, expected):
    node = eight_rails(tmp_path, rate=rate)
    node.set_pci(node.above("mlx5_3"), max_link_speed="16.0 GT/s PCIe")
    node.train("mlx5_3", speed=16)
    assert watch(node).warnings == expected


def test_a_storage_adapter_is_not_judged(tmp_path, watch):
    node = layouts.with_management(tmp_path)
    node.train("mlx5_8", width=4)
    assert watch(node).warnings == set()


def test_socket_direct_shares_its_port_between_two_slots(tmp_path, watch):
    node = Node(tmp_path)
    for numa in range(2):
        node.gpu(node.root_port(numa), numa=numa)
        node.nic(node.root_port(numa, speed=8), f"mlx5_{numa}", rate=HDR, numa=numa, speed=8)
    assert {cause for _, _, cause in watch(node).warnings} == {"below_port_rate"}
    node.write({f"sys/class/infiniband/{name}/sys_image_guid": "a088:c203:0000:0001\n" for name in node.rails})
    assert watch(node).warnings == set()


def test_a_guest_believes_only_plausible_links(tmp_path, watch):
    node = layouts.virtual_machine(tmp_path)
    node.set_pci("mlx5_1", max_link_width=1, current_link_width=1)
    node.set_pci("mlx5_2", current_link_width=8)
    assert watch(node).warnings == {(LINK, "mlx5_2", "reduced_width")}
    assert ACS in watch(node, topology={"platform": "bare_metal"}).warnings


@pytest.mark.parametrize(("virtual", "expected"), [(False, {("iommu_translation", "host", None)}), (True, set())])
def test_iommu_translation(tmp_path, watch, virtual, expected):
    node = eight_rails(tmp_path, virtual=virtual)
    node.set_pci("mlx5_3", **{"iommu_group/type": "DMA-FQ"})
    assert watch(node).warnings == expected


def test_acs_that_cannot_be_read_is_unknown(tmp_path, watch):
    node = eight_rails(tmp_path)
    port = node.above("mlx5_3")
    node.set_pci(port, config=config_space("downstream", ACS_REDIRECT)[:64])
    seen = watch(node)
    assert seen.warnings == set()
    assert any(spot.id == "acs_redirect" for spot in seen.blind)
    assert "CAP_SYS_ADMIN" in seen.sample.gaps[0]
    assert not seen.sample.degraded
    assert (port,) not in series(seen.report, "gdrwatch_pcie_acs_redirect")


def test_turning_acs_off_is_seen(tmp_path, watch):
    node = eight_rails(tmp_path)
    redirect(node, node.above(GPU2))
    seen = watch(node)
    assert seen.warnings == {ACS}
    assert series(seen.report, "gdrwatch_pcie_acs_redirect")[node.above(GPU2),] == 1
    redirect(node, node.above(GPU2), 0)
    assert seen.minute().warnings == set()
    assert not any(spot.id == "acs_redirect" for spot in seen.blind)


def test_errors_count_only_while_recent(tmp_path, watch):
    node = eight_rails(tmp_path)
    errors(node, "mlx5_3", "correctable", RxErr=10**6)
    seen = watch(node, nvml(node, pcie_replays=500))
    assert seen.minute().warnings == set()
    errors(node, "mlx5_3", "correctable", RxErr=3)  # reset
    seen.given = nvml(node, pcie_replays=560)
    assert seen.minute().warnings == set()
    seen.given = nvml(node, pcie_replays=620)
    assert seen.minute().warnings == {(ERRORS, address, "replays") for address in node.gpus}
    assert seen.step(600).warnings == set()
    assert not any(spot.id == ERRORS for spot in seen.blind)


def test_a_sleeping_device_is_not_woken(tmp_path, watch):
    node = eight_rails(tmp_path)
    node.set_pci(GPU2, **{"power/control": "auto", "power/runtime_status": "suspended"})
    widths = series(watch(node).report, "gdrwatch_pcie_link_width")
    assert (GPU2,) not in widths
    assert widths[node.gpus[0],] == 16


def test_a_failed_source_resolves_nothing(tmp_path, watch):
    seen = watch(eight_rails(tmp_path), {TOPOLOGY: SourceState.TIMED_OUT})
    assert {LINK, ERRORS, "acs_redirect", "iommu_translation"} <= {s.id for s in seen.blind if s.subject is None}


def test_the_report_shows_the_matrix_and_the_links(tmp_path, watch):
    node = layouts.four_rails(tmp_path)
    node.train("mlx5_7", width=8)
    report = watch(node).report
    rows = [" ".join(map(str, row)).strip() for row in (*matrix_rows(report), *pcie_rows(report))]
    assert rows[0] == "GPU0 GPU1 GPU2 GPU3 GPU4 GPU5 GPU6 GPU7 NUMA role"
    assert rows[1] == "mlx5_0 PXB PIX NODE NODE SYS SYS SYS SYS 0 compute"
    assert "NIC links mlx5_7: 32 GT/s x8" in rows


def test_findings_replay_from_a_snapshot(tmp_path):
    node = eight_rails(tmp_path / "node")
    node.train("mlx5_3", width=8)
    redirect(node, node.above(GPU2))
    node.set_pci(GPU2, **{"iommu_group/type": "DMA"})
    gdrwatch("snapshot", tmp_path / "copy", "--path.rootfs", node.root, check=True)
    live, replayed = (gdrwatch("check", "--json", "--path.rootfs", root) for root in (node.root, tmp_path / "copy"))
    findings = json.loads(live.stdout)["findings"]
    assert [finding["id"] for finding in findings] == ["acs_redirect", "iommu_translation", LINK]
    assert json.loads(replayed.stdout)["findings"] == findings
    assert live.returncode == replayed.returncode == 1
