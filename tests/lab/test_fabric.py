"""Two daemons probe each other with the real ib_write_bw. The tests share them, and run in this order.

Only node0 starts probes, so that each test knows what comes next. Both directions are measured all the same.
"""

import signal

import pytest

from tests.support.daemon import samples
from tests.support.lab.daemon import running_daemons
from tests.support.lab.guest import PATIENCE
from tests.support.waiting import eventually

pytestmark = [pytest.mark.lab, pytest.mark.timeout(900)]

SECRET = "/tmp/secret"
JOB = "/tmp/root/sys/fs/cgroup/system.slice/slurmstepd.scope/job_77/cgroup.events"
DAEMONS_PORTS = {9400, 9402}
# Far below what even a starved guest carries, and far above the throttle.
EXPECTED_GBPS = 0.002
THROTTLE = ("tbf", "rate", "1mbit", "burst", "4k", "limit", "16m")
RARELY = 3600


def config(*, starts, interval=RARELY, timeout=120, duration=1):
    quiet = {name: {"enabled": False} for name in ("gpu", "jobs", "nccl", "logs", "sshd", "kmsg", "ethtool")}
    rdma = {"enabled": False, "timeout": timeout, "duration": 1, "message_bytes": 16384, "queue_pairs": 1}
    return {
        "sources": quiet | {"rdma": {"timeout": 60}},
        "probes": {
            "first_delay": 0 if starts else RARELY,
            "idle": {"traffic_window": 0.1, "max_traffic_gbps": 1},
            "nccl": {"enabled": False},
            "rdma": rdma | {"expected_gbps": {"rxe0": EXPECTED_GBPS, "rxe1": EXPECTED_GBPS}},
        },
        "fabric": {
            "secret_file": SECRET,
            "members": {"hosts": ["node[0-1]"]},
            "pairing": {"interval": interval, "slot": 1, "retry_interval": 1, "max_fleet_share": 1},
            "rdma": {"duration": duration},
            "baseline": {"min_runs": 64, "window": 64},  # an emulated guest has no steady rate
            "all_rails": {"enabled": False},
        },
    }


def reload(daemon, **settings):
    done = daemon.log().count("reloaded")
    daemon.write_config(config(**settings))
    daemon.process.send_signal(signal.SIGHUP)
    daemon.until(lambda: daemon.log().count("reloaded") > done)


@pytest.fixture(scope="module")
def daemons(lab):
    for guest in lab:
        guest.write(SECRET, "5f1c" * 16, 0o600)
        # The real /sys, but for cgroups in which a test can make a job appear.
        guest.write(JOB, "populated 0\n")
        guest.run("mount", "--bind", "/tmp/root/sys/fs/cgroup", "/sys/fs/cgroup")
    try:
        with running_daemons(lab, "--log.level=debug", config=config(starts=False)) as daemons:
            yield daemons
    finally:
        for guest in lab:
            guest.run("umount", "-l", "/sys/fs/cgroup")


def shape(guest, rail, *discipline):
    guest.run("tc", "qdisc", "replace", "dev", rail, "root", *(discipline or ["pfifo"]))


def slow_ports(daemon):
    return [finding["subject"] for finding in daemon.findings("bandwidth_drop")]


def bandwidths(daemon, device):
    found = samples(daemon.metrics(), "gdrwatch_probe_bandwidth_bytes_per_second", probe="rdma_peer", device=device)
    return [sample.value * 8 / 1e9 for sample in found]


def runs(daemon, outcome):
    return daemon.value("gdrwatch_probe_runs_total", probe="rdma_peer", outcome=outcome) or 0


def skips(daemon, reason):
    return daemon.value("gdrwatch_probe_skips_total", probe="rdma_peer", reason=reason) or 0


def perftests(guest):
    return [pid for pid, command in guest.processes().items() if "ib_write_bw" in command[0] and "-d" in command]


def leftovers(guest):
    """Whatever is not the daemon itself: processes, listening ports and queue pairs."""
    processes = [command for command in guest.processes().values() if "serve" not in command]
    rows = [line.split() for name in ("tcp", "tcp6") for line in guest.read(f"/proc/net/{name}").splitlines()]
    ports = {int(row[1].rpartition(":")[2], 16) for row in rows if row[3] == "0A"}
    queue_pairs = [line for line in guest.run("rdma", "resource", "show", "qp").stdout.splitlines() if " RC " in line]
    return [*processes, *(ports - DAEMONS_PORTS), *queue_pairs]


def await_a_transfer(daemons):
    daemons[0].until(lambda: all(perftests(daemon.guest) for daemon in daemons))


def await_nothing_left(daemons, timeout=PATIENCE):
    eventually(
        lambda: not any(leftovers(daemon.guest) for daemon in daemons),
        timeout,
        lambda: [leftovers(daemon.guest) for daemon in daemons],
    )


def test_a_throttled_rail_alone_raises_bandwidth_drop(daemons):
    first, second = daemons
    shape(first.guest, "rail0", *THROTTLE)
    reload(first, starts=True)
    # The log, since serving pages would take the guest's one CPU from the probes.
    first.until(lambda: all(words in first.log() for words in ("bandwidth_drop", "rxe1/1 from")), 400)
    first.until(lambda: bandwidths(first, "rxe1"))
    assert slow_ports(first) == second.until(lambda: slow_ports(second)) == ["rxe0/1"]
    assert min(bandwidths(first, "rxe0")) < 0.7 * EXPECTED_GBPS < min(bandwidths(first, "rxe1"))


def test_lifting_the_throttle_clears_it(daemons):
    first = daemons[0]
    shape(first.guest, "rail0")
    reload(first, starts=True, interval=1)
    first.until(lambda: '"resolved"' in first.log(), 400)
    for daemon in daemons:
        daemon.until(lambda daemon=daemon: not slow_ports(daemon))


def test_a_job_on_the_peer_stops_a_running_probe_at_both_ends(daemons):
    first, second = daemons
    reload(first, starts=True, interval=1, duration=30)
    await_a_transfer(daemons)
    before = runs(first, "ok"), runs(first, "slow"), runs(first, "broken")
    second.guest.write(JOB, "populated 1\n")
    # Well before the transfer would have ended by itself.
    await_nothing_left(daemons, 20)
    first.until(lambda: skips(first, "peer_busy"))
    assert (runs(first, "ok"), runs(first, "slow"), runs(first, "broken")) == before


def test_a_black_holed_rail_is_broken_not_slow_and_leaves_nothing(daemons):
    first, second = daemons
    for rail in ("rail0", "rail1"):
        shape(first.guest, rail, "netem", "loss", "100%")
    reload(first, starts=True, interval=1, timeout=12)
    before = runs(first, "broken"), runs(first, "ok"), runs(first, "slow")
    second.guest.write(JOB, "populated 0\n")
    await_a_transfer(daemons)
    running = {daemon: set(perftests(daemon.guest)) for daemon in daemons}
    first.until(lambda: runs(first, "broken") > before[0])
    assert all(pids.isdisjoint(perftests(daemon.guest)) for daemon, pids in running.items())
    assert (runs(first, "ok"), runs(first, "slow"), slow_ports(first)) == (*before[1:], [])
    reload(first, starts=False)
    await_nothing_left(daemons)


def test_a_killed_peer_leaves_nothing_on_either_node(daemons):
    """The rails stay black-holed, so a transfer that was left alone would wait for minutes."""
    first, second = daemons
    reload(first, starts=True, interval=1)
    await_a_transfer(daemons)
    second.process.kill()
    await_nothing_left(daemons, 20)
    first.until(lambda: skips(first, "peer_lost"))


def test_a_killed_daemon_leaves_nothing_on_either_node(daemons):
    first, second = daemons
    with running_daemons([second.guest], config=config(starts=False)) as (second,):
        await_a_transfer([first, second])
        first.process.kill()
        await_nothing_left([first, second], 20)
        assert first.guest.processes() == {}
        assert "Traceback" not in first.log() + second.log()
