"""The first incident, with the libraries that it happened to."""

import json

import pytest

from tests.support.components import real_libnccl
from tests.support.daemon import gdrwatch
from tests.support.holders import holding
from tests.support.nodes import incident_node

pytestmark = pytest.mark.real


def check(*flags):
    result = gdrwatch("check", "--json", *flags)
    return result.returncode, json.loads(result.stdout)


@pytest.mark.parametrize(
    ("version", "verdict", "cause", "status"),
    [("2.21.5", "disabled", "nccl_too_old_for_host", 2), ("2.27.7", "enabled", None, 0)],
)
def test_a_given_library(tmp_path, version, verdict, cause, status):
    code, report = check("--path.rootfs", incident_node(tmp_path), "--nccl-lib", real_libnccl(version))
    (entry,) = report["gdr"]
    assert (entry["nccl_version"], entry["verdict"], entry["cause"], entry["evidence"]) == (
        version,
        verdict,
        cause,
        "predicted",
    )
    assert (code, report["version"]) == (status, 1)


def test_a_process_that_has_loaded_it_is_found_with_no_flag(tmp_path):
    with holding(real_libnccl("2.21.5")) as process:
        code, report = check("--path.sysfs", incident_node(tmp_path) / "sys")
    (entry,) = [entry for entry in report["gdr"] if process.pid in entry["pids"]]
    assert (entry["nccl_version"], entry["cause"], entry["job"]) == (
        "2.21.5",
        "nccl_too_old_for_host",
        f"pgid:{process.pid}",
    )
    assert code == 2


def test_a_library_that_cannot_be_read_is_exit_3(tmp_path):
    code, report = check("--path.rootfs", incident_node(tmp_path), "--nccl-lib", tmp_path / "missing.so")
    assert (code, report["gdr"][0]["verdict"]) == (3, "unknown")
