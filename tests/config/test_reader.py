import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gdrwatch.config.document import ConfigError
from gdrwatch.config.reader import read_config
from gdrwatch.config.schema import Config
from tests.support.daemon import gdrwatch

GOOD = "sources:\n  rdma:\n    interval: 1m30s\n    exclude_devices: [irdma*]\n  gpu:\n    enabled: false\n"


def read(tmp_path, content):
    path = tmp_path / "gdrwatch.yml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_config(str(path))


@pytest.mark.parametrize(
    "content",
    [
        GOOD,
        GOOD.replace("\n", "\r\n"),
        "\ufeff" + GOOD,
        GOOD.encode("utf-16"),
        "---\n# a comment\n" + GOOD.rstrip(),
        GOOD.replace("1m30s", '"90"').replace("false", "'False'"),
        GOOD.replace("1m30s", "90.0").replace("false", "off").replace("[irdma*]", "irdma*"),
        '{"sources": {"rdma": {"interval": 90, "exclude_devices": ["irdma*"]}, "gpu": {"enabled": false}}}',
    ],
)
def test_every_ordinary_way_of_saving_reads_alike(tmp_path, content):
    sources = read(tmp_path, content).sources
    assert (sources.rdma.interval, sources.rdma.exclude_devices, sources.gpu.enabled) == (90, ("irdma*",), False)


@pytest.mark.parametrize("content", ["", "# nothing\n", "---\n", "sources:\n", "sources:\n  rdma:\n"])
def test_an_empty_file_or_section_means_the_defaults(tmp_path, content):
    assert read(tmp_path, content) == Config()


def test_anchors_and_merges(tmp_path):
    sources = read(
        tmp_path, "sources:\n  rdma: &slow {interval: 60, timeout: 5}\n  gpu: {<<: *slow, timeout: 7}\n"
    ).sources
    assert (sources.gpu.interval, sources.gpu.timeout) == (60, 7)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("sources:\n\trdma: {}\n", ":2: a tab"),
        ("sources: {}\nprobes: {}\nsources: {}\n", ":3: duplicate key 'sources', already set on line 1"),
        ("sources:\n  rdma:\n    intervall: 5\n", ":3: unknown key 'sources.rdma.intervall'; did you mean 'interval'?"),
        ("PagerDuty: {}\n", "did you mean 'pagerduty'?"),
        ("findings:\n  gdr_disable: {}\n", "did you mean 'gdr_disabled'?"),
        ("sources: {rdma: {interval: soon}}", "must be a time such as"),
        ("sources: {rdma: {interval: 0}}", "must be at least 0.01 s"),
        ("sources: {rdma: {interval: .nan}}", "must be a time"),
        ("sources: {rdma: {interval: }}", "has no value"),
        ("sources: {rdma: {enabled: maybe}}", "must be true or false"),
        ("sources: {rdma: {interval: [1]}}", "must be a single value"),
        ("sources: {rdma: {exclude_devices: [*x]}}", "must be in quotes"),
        ("- a list\n", "the file must be a mapping"),
        ("sources: {}\n---\nsources: {}\n", "a second YAML document"),
        ("sources: &a {<<: *a}\n", "must be a mapping"),
        ("[" * 5000, "nested more than 20 deep"),
        ("#" * 2_000_000, "larger than the limit"),
        (b"# caf\xe9\n", ":1: not valid UTF-8"),
        (b"\x00\x01", "not a YAML text file"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_bad_file_names_its_line_and_the_fix(tmp_path, content, message):
    with pytest.raises(ConfigError) as raised:
        read(tmp_path, content)
    assert message in str(raised.value)


def test_a_bad_url_is_not_echoed(tmp_path):
    with pytest.raises(ConfigError, match="must be a URL") as raised:
        read(tmp_path, "alertmanager: {urls: ['ftp://user:hunter2@127.0.0.1']}")
    assert "hunter2" not in str(raised.value)


def test_a_fifo_without_a_writer_does_not_hang(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert read_config(str(tmp_path / "pipe")) == Config()


@given(
    st.lists(
        st.sampled_from(
            ["sources", "rdma", "interval", ": ", "\n", "  ", "- ", "&a ", "*a", "<<", "{", "}", "!!x ", "? ", "1"]
        )
    )
)
def test_any_text_reads_or_is_refused(tmp_path_factory, pieces):
    try:
        assert isinstance(read(tmp_path_factory.getbasetemp(), "".join(pieces)), Config)
    except ConfigError as error:
        assert "gdrwatch.yml:" in str(error)


def test_config_check_exits_0_or_3(tmp_path):
    path = tmp_path / "gdrwatch.yml"
    path.write_text(GOOD)
    assert gdrwatch("config", "check", path).returncode == 0
    path.write_text("sorces: {}\n")
    result = gdrwatch("config", "check", "--config.file", path)
    assert (result.returncode, "did you mean 'sources'" in result.stderr) == (3, True)
