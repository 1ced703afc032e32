"""The daemon on a real /dev/kmsg: the guest's."""

import signal

import pytest

from tests.support.kmsg import xid
from tests.support.lab.daemon import running_daemons

pytestmark = [pytest.mark.lab, pytest.mark.timeout(600)]

GPU = "0000:3b:00.0"
CONFIG = {
    "sources": {"kmsg": {"interval": 1, "timeout": 60}}
    | {name: {"enabled": False} for name in ("gpu", "jobs", "nccl")},
    "probes": {"enabled": False},
}
FLOOD = "i=0; while [ $i -lt 600 ]; do echo $1 > /dev/kmsg; i=$((i + 1)); done"


def count(daemon, code):
    return daemon.value("gdrwatch_kernel_events_total", kind="xid", pci_address=GPU, code=str(code))


def test_a_line_is_detected_and_counted_once_through_a_restart_and_an_overrun(lab):
    guest = lab[0]
    try:
        with running_daemons([guest], config=CONFIG) as (daemon,):
            assert daemon.findings("gpu_error") == []
            guest.write("/dev/kmsg", xid(GPU, 79, "GPU has fallen off the bus.") + "\n")
            (finding,) = daemon.until(lambda: daemon.findings("gpu_error"))
            assert (finding["subject"], finding["severity"], finding["cause"]) == (GPU, "critical", "fell_off_bus")
            assert count(daemon, 79) == 1

        with running_daemons([guest], config=CONFIG) as (daemon,):
            assert daemon.until(lambda: count(daemon, 79)) == 1
            assert daemon.value("gdrwatch_kernel_log_lost_lines_total") == 0

            daemon.process.send_signal(signal.SIGSTOP)
            try:
                guest.run("sh", "-c", FLOOD, "flood", "<7>" + "x" * 900)
            finally:
                daemon.process.send_signal(signal.SIGCONT)
            guest.write("/dev/kmsg", xid(GPU, 13) + "\n")
            daemon.until(lambda: count(daemon, 13) == 1)
            assert daemon.value("gdrwatch_kernel_log_lost_lines_total") > 0
            assert (count(daemon, 79), len(daemon.findings("gpu_error"))) == (1, 1)
    finally:
        # The log outlives this test, and later ones expect a healthy guest.
        guest.write("/dev/kmsg", "NVRM: loading NVIDIA UNIX x86_64 Kernel Module\n")
