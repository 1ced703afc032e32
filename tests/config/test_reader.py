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


RDMA = "sources:\n  rdma:\n    "


@pytest.mark.parametrize(
    ("content", "message"),
    [
        # YAML itself takes these, as a value that nobody meant.
        (RDMA + "exclude_devices: mlx5_0, mlx5_1\n", ":3: sources.rdma.exclude_devices has several entries"),
        (RDMA + "exclude_devices: [mlx5_0 mlx5_1]\n", "several entries"),
        (RDMA + "exclude_devices:\n      - mlx5_0\n        - mlx5_1\n", ":4: sources.rdma.exclude_devices has several"),
        ("sources: {nccl: {libraries: /a.so /b.so}}", "several entries"),
        (RDMA + "exclude_devices: [\u201cmlx5_0\u201d]\n", ":3: curly quotes"),
        (RDMA + "exclude_devices: mlx5_0\u200b\n", ":3: a no-break space or another unseen"),
        ("alerting:\n  cluster: !ENV CLUSTER\n", ":2: tags such as"),
        ("probes: {nccl: {all_reduce_bytes: 1025}}", "must be a multiple of 1024"),
        # YAML refuses these, in words or at a line that would not help.
        ("```yaml\nprobes: {}\n```\n", ":1: a Markdown fence"),
        (RDMA + "interval:\xa05\n    timeout: 4\n", ":3: a no-break space"),
        ("sources:\n\xa0\xa0rdma: {}\n", ":2: a no-break space"),
        ("alerting:\n  cluster: {{ cluster }}\n", ":2: a {{ template }}"),
        (RDMA + "interval:5\n\n    timeout: 4\n", ":3: a key must end in a colon and a space"),
        (RDMA + "interval: 5\n     timeout: 4\n", ":4: a colon where none can stand"),
        (RDMA + "interval: 5\n   timeout: 4\n", ":4: this does not line up"),
        (RDMA + "timeout: 4\n    interval 5\nprobes: {}\n", ":4: neither 'key: value' nor a comment"),
        (RDMA + "exclude_devices: [mlx5_0\n    interval: 5\n", ":3: a [ that is never closed"),
        ('alerting:\n  cluster: "east\nprobes: {}\n', ":2: a quote that is never closed"),
        ("fabric:\n  members:\n    hosts: [gpu[001-016]]\n", ":3: an entry of a [list] that has brackets"),
        ("probes: {}\n\x1b[0m\n", ":2: a control character"),
        ("probes: {}\n".encode("utf-16-le"), "save it as UTF-8"),
        # The schema refuses these.
        ("pagerduty:\nrouting_key_file: /k\n", ":2: unknown key 'routing_key_file'; it belongs under 'pagerduty'"),
        ("sources:\n  expect: {}\n", "it belongs at the top level"),
        ("pagerduty: {urls: x}", "did you mean 'url'?"),
        ("sources.rdma.interval: 5\n", "stand for nesting"),
        ("probes: {enabled:false}", "put a space after the colon"),
        ("probes: false\n", "indent 'enabled: false' below it"),
        ("probes: {rdma: {min_ratio: 70}}", "70% is 0.7"),
        ("expect:\n  rate: 2,5\n", "the decimal mark is a point"),
        ("expect: {gpus: 7.5}", "must be a whole number"),
        ("fabric:\n  port: 9402\n  listen_address: gpu001\n", ":3: fabric: listen_address must be"),
    ],
    ids=lambda value: repr(value)[-30:],
)
def test_a_slip_of_typing_or_pasting_is_named(tmp_path, content, message):
    with pytest.raises(ConfigError) as raised:
        read(tmp_path, content)
    assert message in str(raised.value)


def test_what_only_looks_like_a_slip_is_kept(tmp_path):
    config = read(
        tmp_path,
        "# \u201cour\u201d\xa0 cluster: {{ name }}\n"
        "alerting:\n  cluster: Bob\u2019s\xa0lab\n  node_name: '{{ a }}'\n"
        "sources:\n  rdma:\n    exclude_devices: mlx5_[0,1]\n  nccl:\n    libraries: [/my libs/a.so, '/b, c.so']\n"
        "findings: {bandwidth_drop: {ignore_subjects: all rails}}\n"
        "fabric:\n  members:\n    hosts: gpu[1-4],gpu9\n  secret_file: |\n    /etc/key\n"
        "links: {transmit_wait: 2e7}\n",
    )
    assert (config.alerting.cluster, config.alerting.node_name) == ("Bob\u2019s\xa0lab", "{{ a }}")
    assert config.sources.rdma.exclude_devices == ("mlx5_[0,1]",)
    assert config.sources.nccl.libraries == ("/my libs/a.so", "/b, c.so")
    assert config.findings["bandwidth_drop"].ignore_subjects == ("all rails",)
    assert (config.fabric.members.hosts, config.fabric.secret_file) == (("gpu[1-4],gpu9",), "/etc/key")
    assert config.links.transmit_wait == 20_000_000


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
