import pytest

from tests.support.daemon import gdrwatch
from tests.support.logs import EXAMPLES, SAVED_AS, explained, verdicts

THRESHOLDS = ("--threshold", "all_reduce=480", "--threshold", "all_to_all=75")


def test_gdr_off_names_the_library_and_the_remedies_that_fail():
    result = gdrwatch("explain", "gdr-off.log", cwd=EXAMPLES)
    assert result.returncode == 2
    for words in ("nccl_too_old_for_host", "node-a, node-b", "gdr-off.log:26: ", "2.23.4", "will not help", "387.16"):
        assert words in result.stdout


def test_gdr_on_shows_that_the_thresholds_are_out_of_reach():
    result = gdrwatch("explain", EXAMPLES / "gdr-on.log", *THRESHOLDS)
    assert result.returncode == 1
    for words in ("63% of the ceiling of 375", "need 6 rails", "need 7 rails", "46.9", "harmless"):
        assert words in result.stdout


def test_gdr_on_alone_raises_nothing():
    document = explained((EXAMPLES / "gdr-on.log").read_bytes())
    assert (document["status"], document["findings"]) == (0, [])


def test_sshd_gives_the_odds_and_the_culprit():
    result = gdrwatch("explain", EXAMPLES / "sshd-drops.log")
    assert result.returncode == 2
    for words in ("sshd_dropping", "62%", "203.0.113.9", "PerSourceMaxStartups"):
        assert words in result.stdout


def test_the_stall_is_not_blamed_on_the_network():
    result = gdrwatch("explain", EXAMPLES / "startup-stall.log")
    assert result.returncode == 1
    for words in ("1 h 7 min 22 s", "already up", "weights on the CPU", "Connected to peer 1", "22 s, Graph name"):
        assert words in result.stdout


@pytest.mark.parametrize("form", SAVED_AS)
def test_all_in_one_stream_however_it_was_saved(form):
    data = b"".join((EXAMPLES / name).read_bytes() for name in ("startup-stall.log", "gdr-off.log", "sshd-drops.log"))
    assert verdicts(explained(SAVED_AS[form](data))) == {
        ("gdr_disabled", "critical", "nccl_too_old_for_host"),
        ("sshd_dropping", "critical", "max_startups"),
        ("startup_stall", "warning", "network_up"),
    }


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("kex_exchange_identification: read: Connection reset by peer", {("sshd_dropping", "warning")}),
        ("sshd: /usr/sbin/sshd -D [listener] 110 of 120-240 startups", {("sshd_pressure", "warning")}),
        ("sshd: /usr/sbin/sshd -D [listener] 2 of 10-100 startups", set()),
        ("May 14 09:12:01 a sshd[1]: error: kex_exchange_identification: Connection closed by remote host", set()),
    ],
)
def test_ssh_lines_alone(line, expected):
    assert {verdict[:2] for verdict in verdicts(explained(line))} == expected
