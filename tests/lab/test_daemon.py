"""The daemon on a real RDMA stack, with the real ib_write_bw."""

import pytest

from tests.support.daemon import samples, value
from tests.support.lab.daemon import running_daemons
from tests.support.waiting import eventually

pytestmark = [pytest.mark.lab, pytest.mark.timeout(600)]

CONFIG = {
    # Each source with a helper process costs seconds of emulated time.
    "sources": {"rdma": {"interval": 2}} | {name: {"enabled": False} for name in ("gpu", "jobs", "nccl")},
    "findings": {"rdma_port_down": {"hold": 0, "recovery": 0}},
    "probes": {
        "first_delay": 0,
        "retry_interval": 1,
        "idle": {"traffic_window": 0.2},
        "nccl": {"enabled": False},
        "rdma": {"interval": 0.5, "timeout": 120, "duration": 1, "message_bytes": 4096, "queue_pairs": 1},
    },
}
DEVICES = {"rxe0", "rxe1"}


@pytest.fixture(scope="module")
def daemon(lab):
    with running_daemons(lab[:1], config=CONFIG) as (daemon,):
        yield daemon


def runs(daemon, outcome):
    return daemon.value("gdrwatch_probe_runs_total", probe="rdma_loopback", outcome=outcome) or 0


def bandwidths(daemon):
    found = samples(daemon.metrics(), "gdrwatch_probe_bandwidth_bytes_per_second", probe="rdma_loopback")
    return {sample.labels["device"]: sample.value for sample in found}


def is_probing(guest):
    return any(command[0].endswith("ib_write_bw") and "-d" in command for command in guest.processes().values())


def test_it_reports_a_downed_port_until_it_is_back(daemon):
    assert daemon.findings("rdma_port_down") == []

    daemon.guest.run("ip", "link", "set", "rail1", "down")
    (finding,) = daemon.until(lambda: daemon.findings("rdma_port_down"))
    assert (finding["subject"], finding["severity"], finding["cause"]) == ("rxe1/1", "critical", "no_link")
    daemon.until(lambda: daemon.value("gdrwatch_finding", id="rdma_port_down", subject="rxe1/1") == 1)
    assert daemon.value("gdrwatch_rdma_state_id", device="rxe1") == 1
    assert daemon.value("gdrwatch_rdma_state_id", device="rxe0") == 4

    daemon.guest.run("ip", "link", "set", "rail1", "up")
    daemon.until(lambda: daemon.findings("rdma_port_down") == [])


def test_it_exports_the_kernels_ports_and_follows_their_counters(daemon):
    metrics = daemon.metrics()
    assert value(metrics, "gdrwatch_source_up", source="rdma") == 1
    assert {sample.labels["device"] for sample in samples(metrics, "gdrwatch_rdma_state_id")} == DEVICES
    assert value(metrics, "gdrwatch_rdma_state_id", device="rxe0", port="1") == 4
    gbps = float(daemon.guest.read("/sys/class/infiniband/rxe0/ports/1/rate").split()[0])
    assert value(metrics, "gdrwatch_rdma_rate_bytes_per_second", device="rxe0") == gbps * 1e9 / 8

    def exported():
        return daemon.value("gdrwatch_rdma_other_total", device="rxe0", counter="sent_pkts")

    def in_kernel():
        return int(daemon.guest.read("/sys/class/infiniband/rxe0/ports/1/hw_counters/sent_pkts"))

    # The daemon's own probes move this counter.
    before = in_kernel()
    daemon.until(lambda: exported() > before)
    assert exported() <= in_kernel()


def test_it_runs_ib_write_bw_on_each_port_and_then_starts_over(daemon):
    measured = daemon.until(lambda: (found := bandwidths(daemon)).keys() == DEVICES and found)
    assert all(0 < bandwidth < 10e9 / 8 for bandwidth in measured.values())
    assert runs(daemon, "ok") >= len(DEVICES)
    daemon.until(lambda: is_probing(daemon.guest))
    # Soft-RoCE carries far less than it claims, which is no fault.
    assert runs(daemon, "slow") == 0
    assert daemon.findings("bandwidth_drop") == []


def test_stopping_during_a_probe_leaves_nothing_behind(daemon):
    """Last, because it ends the shared daemon."""
    guest = daemon.guest
    daemon.until(lambda: is_probing(guest))
    assert daemon.stop() == 0, daemon.log()
    eventually(lambda: not guest.processes(), what=guest.processes)
    assert "Traceback" not in daemon.log()
