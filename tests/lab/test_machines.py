"""The lab itself: what other tests rely on it to do."""

import subprocess

import pytest

from tests.support.lab.guest import GuestError

pytestmark = [pytest.mark.lab, pytest.mark.timeout(600)]


def port_state(guest, rail):
    folder = f"/sys/class/infiniband/rxe{rail}/ports/1"
    return guest.read(f"{folder}/state").strip(), guest.read(f"{folder}/phys_state").strip()


def test_a_black_holed_rail_leaves_the_others_working(lab):
    first, second = lab
    first.run("tc", "qdisc", "replace", "dev", "rail0", "root", "netem", "loss", "100%")
    assert first.run("ping", "-c1", "-W1", second.address("rail0"), check=False).returncode == 1
    for network in ("rail1", "mgmt"):
        first.run("ping", "-c1", second.address(network))


def test_a_pulled_cable_and_a_downed_interface_differ_and_reset_undoes_all(lab):
    first, second = lab
    first.set_cable("rail0", plugged=False)
    first.run("ip", "link", "set", "rail1", "down")
    first.run("tc", "qdisc", "replace", "dev", "mgmt", "root", "netem", "loss", "100%")
    first.write("/tmp/left/over", "text")
    first.spawn("sh", "-c", "setsid sleep 600 &").wait()
    assert port_state(first, 0) == ("1: DOWN", "2: Polling")
    assert port_state(first, 1) == ("1: DOWN", "3: Disabled")
    assert len(first.processes()) == 1

    first.reset()
    assert port_state(first, 0) == port_state(first, 1) == ("4: ACTIVE", "5: LinkUp")
    assert first.processes() == {}
    assert first.run("ls", "/tmp").stdout == ""
    for network in first.networks:
        first.run("ping", "-c1", second.address(network))


def test_there_is_no_route_out(lab):
    for guest in lab:
        routes = [line.split()[0] for line in guest.run("ip", "route").stdout.splitlines()]
        assert routes == ["198.18.0.0/24", "198.18.1.0/24", "198.18.2.0/24"]


def test_the_kernel_log_takes_a_line(lab):
    lab[0].write("/dev/kmsg", "<3>a line from a test\n")
    assert "a line from a test" in lab[0].run("dmesg").stdout


def test_failures_in_a_guest_reach_the_test(lab):
    guest = lab[0]
    with pytest.raises(GuestError, match="Permission denied"):
        guest.run("touch", "/etc/passwd", user="nobody")
    with pytest.raises(GuestError, match="FileNotFoundError"):
        guest.run("no-such-program")
    with pytest.raises(subprocess.TimeoutExpired):
        guest.run("sleep", "600", timeout=0.2)
    assert guest.fetch(9400, "/")[0] == 0
