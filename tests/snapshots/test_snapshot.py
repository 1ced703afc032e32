import errno
import json
import os

import pytest

from gdrwatch.state.recording import RecordingFs
from gdrwatch.state.snapshot import MARKER, Marker, ReplayFs
from gdrwatch.system.hostfs import HostFs
from tests.support.components import PROJECT
from tests.support.daemon import gdrwatch
from tests.support.holders import holding, small_library
from tests.support.nodes import incident_node, write_tree

EXAMPLE = PROJECT / "examples" / "incident-node"


def check(*flags):
    result = gdrwatch("check", "--json", *flags)
    return result.returncode, json.loads(result.stdout)


def test_a_replay_gives_the_same_diagnosis_and_holds_no_secret(tmp_path):
    node, library = incident_node(tmp_path / "node"), small_library(tmp_path / "libnccl.so.2")
    write_tree(node, {"etc/shadow": "s3cret"})
    flags = ("--path.rootfs", node, "--path.procfs", "/proc", "--nccl-lib", library)
    with holding(library, env={"API_TOKEN": "s3cret", "NCCL_DEBUG": "INFO", "SLURM_JOB_ID": "990017"}):
        _, live = check(*flags)
        assert gdrwatch("snapshot", tmp_path / "saved", *flags).returncode == 0
    library.unlink()
    code, replayed = check("--path.rootfs", tmp_path / "saved")

    def ours(report):
        return [finding for finding in report["findings"] if finding["subject"] in ("slurm:990017", "nccl-2.21.5")]

    assert (code, ours(replayed)) == (2, ours(live))
    assert {finding["subject"] for finding in ours(live)} == {"slurm:990017", "nccl-2.21.5"}
    saved = b"".join(path.read_bytes() for path in (tmp_path / "saved").rglob("*") if path.is_file())
    assert b"s3cret" not in saved
    assert len(saved) < 200_000


def test_links_and_refusals_are_kept(tmp_path):
    node = write_tree(tmp_path / "node", {"sys/devices/pci0/0000:18:00.0/infiniband/mlx5_0/fw_ver": "28\n"})
    (node / "sys/devices/pci0/0000:18:00.0/infiniband/mlx5_0/refuses").mkdir()
    (node / "sys/class/infiniband").mkdir(parents=True)
    (node / "sys/class/infiniband/mlx5_0").symlink_to(node / "sys/devices/pci0/0000:18:00.0/infiniband/mlx5_0")
    recorder, device = RecordingFs(HostFs(str(node))), "/sys/class/infiniband/mlx5_0"
    assert [recorder.optional(f"{device}/{name}") for name in ("fw_ver", "refuses", "missing")] == ["28", None, None]
    recorder.write(str(tmp_path / "saved"))

    replay = ReplayFs(Marker(version=1, errors=recorder.errors), str(tmp_path / "saved"), None, None)
    assert not os.path.isabs(os.readlink(replay.locate(device)))
    assert (replay.attribute(f"{device}/fw_ver"), "0000:18:00.0" in replay.resolve(device)) == ("28", True)
    with pytest.raises(OSError, match=os.strerror(errno.EISDIR)):
        replay.attribute(f"{device}/refuses")


def test_a_folder_with_files_in_it_is_refused(tmp_path):
    result = gdrwatch("snapshot", write_tree(tmp_path, {"precious": "x"}))
    assert (result.returncode, "not empty" in result.stderr) == (3, True)


@pytest.mark.parametrize(("marker", "message"), [('{"version": 2}', "from a newer gdrwatch"), ("{", MARKER)])
def test_a_marker_that_cannot_be_read_is_refused(tmp_path, marker, message):
    result = gdrwatch("check", "--path.rootfs", write_tree(tmp_path, {MARKER: marker}))
    assert (result.returncode, message in result.stderr) == (3, True)


def test_the_shipped_example_shows_both_incidents_and_takes_another_library(tmp_path):
    """The example is also the stored proof that snapshots of format 1 keep opening."""
    code, report = check("--path.rootfs", EXAMPLE, "--nccl-lib", small_library(tmp_path / "libnccl.so.2", "2.27.7"))
    assert code == 2
    assert [(f["id"], f["cause"]) for f in report["findings"]] == [
        ("gdr_disabled", "nccl_too_old_for_host"),
        ("sshd_dropping", "max_startups"),
    ]
    assert [(entry["nccl_version"], entry["verdict"]) for entry in report["gdr"]] == [
        ("2.27.7", "enabled"),
        ("2.21.5", "disabled"),
    ]
    assert "reconstruction" in report["notes"][0]
