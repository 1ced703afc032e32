"""Real drops of a real link, which no reading sees down."""

import signal

import pytest

from tests.support.lab.daemon import running_daemons
from tests.support.waiting import eventually

pytestmark = [pytest.mark.lab, pytest.mark.timeout(600)]

CONFIG = {
    "sources": {"rdma": {"interval": 1}, "ethtool": {"interval": 2}},
    "probes": {"enabled": False},
}


def test_a_link_that_flaps_between_two_readings_is_reported(lab):
    with running_daemons(lab[:1], config=CONFIG) as (daemon,):
        guest = daemon.guest
        daemon.until(lambda: daemon.value("gdrwatch_rdma_recent_link_drops", device="rxe0") == 0)
        daemon.until(lambda: daemon.value("gdrwatch_source_present", source="ethtool") == 1)
        assert daemon.value("gdrwatch_source_up", source="ethtool") == 1

        daemon.process.send_signal(signal.SIGSTOP)  # the daemon must not see the port down
        try:
            for _ in range(3):
                guest.set_cable("rail0", plugged=False)
                guest.set_cable("rail0", plugged=True)
            eventually(lambda: "ACTIVE" in guest.read("/sys/class/infiniband/rxe0/ports/1/state"))
        finally:
            daemon.process.send_signal(signal.SIGCONT)

        (finding,) = daemon.until(lambda: daemon.findings("rdma_link_flapping"))
        assert (finding["subject"], finding["severity"]) == ("rxe0/1", "warning")
        assert daemon.value("gdrwatch_rdma_recent_link_drops", device="rxe0") == 3
        assert daemon.value("gdrwatch_rdma_recent_link_drops", device="rxe1") == 0
        assert [f["id"] for f in daemon.report()["findings"] if f["id"].startswith(("rdma", "roce"))] == [finding["id"]]
