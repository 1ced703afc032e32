"""Real processes under the real daemon."""

import contextlib
import os

import psutil
import pytest

from tests.support.daemon import running_daemon
from tests.support.holders import holding, small_library
from tests.support.nccl_lines import channel
from tests.support.nodes import incident_node
from tests.support.waiting import eventually

CONFIG = {
    "sources": {"jobs": {"interval": 0.5}, "logs": {"interval": 0.5, "stall_after": 2}, "sshd": {"enabled": False}},
    "findings": {name: {"hold": 0} for name in ("gdr_disabled", "startup_stall")},
    "alerting": {"boot_grace": 0},
}


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("live")
    with running_daemon(folder, "--path.sysfs", incident_node(folder / "node") / "sys", config=CONFIG) as running:
        yield running


def causes(daemon, finding_id, process):
    return [f["cause"] for f in daemon.findings(finding_id) if f["subject"] == f"pgid:{process.pid}"]


@pytest.mark.parametrize(("version", "mapped"), [("2.27.1", True), ("2.27.2", False)])
def test_a_jobs_log_flips_the_metric_and_all_ends_with_the_job(daemon, tmp_path, version, mapped):
    log = tmp_path / "nccl.log"
    libraries = [small_library(tmp_path / "libnccl.so.2", version)] * mapped
    with holding(*libraries, env={"NCCL_DEBUG": "INFO", "NCCL_DEBUG_FILE": str(log)}) as process:
        if mapped:
            eventually(lambda: daemon.value("gdrwatch_gdr_enabled", nccl_version=version, evidence="predicted") == 1)
        lines = f"NCCL version {version}+cuda12.9\n" + channel(process.pid)
        process.run(f"with open(os.environ['NCCL_DEBUG_FILE'], 'w') as log: log.write({lines!r})")
        eventually(
            lambda: daemon.value("gdrwatch_gdr_enabled", nccl_version=version, evidence="log") == 0, what=daemon.report
        )
        eventually(lambda: causes(daemon, "gdr_disabled", process))
    eventually(lambda: daemon.value("gdrwatch_gdr_enabled", nccl_version=version) is None)
    eventually(lambda: not causes(daemon, "gdr_disabled", process))
    eventually(lambda: str(log) not in open_files(daemon))


def open_files(daemon):
    paths = []
    for child in psutil.Process(daemon.process.pid).children():
        with contextlib.suppress(psutil.Error):
            paths += [file.path for file in child.open_files()]
    return paths


def test_processes_that_spin_read_and_wait_are_told_apart(daemon, tmp_path):
    library = small_library(tmp_path / "libnccl.so.2", "2.27.3")
    (tmp_path / "data").write_bytes(os.urandom(1 << 20))
    work = {
        "computing": "while True: pass",
        "reading": f"while True: open('{tmp_path}/data', 'rb').read(); __import__('time').sleep(0.05)",
        "waiting_for_peers": "__import__('socket').create_server(('127.0.0.1', 0)).accept()",
    }
    with contextlib.ExitStack() as stack:
        processes = {}
        for cause, statement in work.items():
            out = stack.enter_context((tmp_path / cause).open("w"))
            processes[cause] = stack.enter_context(holding(library, stdout=out, env={"SLURM_JOB_NUM_NODES": "2"}))
            processes[cause].stdin.write(statement + "\n")
            processes[cause].stdin.flush()
        eventually(
            lambda: all(causes(daemon, "startup_stall", p) == [cause] for cause, p in processes.items()),
            60,
            daemon.report,
        )


@pytest.mark.skipif(os.geteuid() != 0 or not os.path.exists("/dev/fuse"), reason="needs root and FUSE")
def test_a_file_system_that_hangs_delays_no_other_job(daemon, tmp_path):
    (tmp_path / "mount").mkdir()
    library = small_library(tmp_path / "libnccl.so.2", "2.27.4")
    hung_log = {"NCCL_DEBUG_FILE": f"{tmp_path}/mount/nccl.log"}
    with holding(env=hung_log, wrapper=["unshare", "-m"]) as hung:
        # A FUSE mount whose server never answers, in a mount namespace that ends with the process.
        hung.run("options = b'fd=%d,rootmode=40000,user_id=0,group_id=0' % os.open('/dev/fuse', os.O_RDWR)")
        hung.run(f"assert ctypes.CDLL(None).mount(b'hung', b'{tmp_path}/mount', b'fuse', 0, options) == 0")
        eventually(lambda: "hung file system" in str(daemon.report()["sources"]), 60, daemon.report)
        with (tmp_path / "out").open("w") as out, holding(library, stdout=out) as process:
            process.run(f"print({channel(process.pid)!r}, flush=True)")
            eventually(lambda: daemon.value("gdrwatch_gdr_enabled", nccl_version="2.27.4", evidence="log") == 0)
