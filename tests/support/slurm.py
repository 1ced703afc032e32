"""Debian's Slurm on one node, from a private configuration, in network, PID and mount namespaces of its own.

Its daemons can reach nothing but their own loopback, and all die with the first process of the namespace.
"""

import contextlib
import getpass
import os
import re
import shlex
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support.components import PROJECT, program
from tests.support.waiting import eventually

SCRIPTS = PROJECT / "deploy" / "slurm"
NODE = "gpu-01"  # not the host's name

_CONFIGURATION = """\
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser={user}
SlurmdUser={user}
AuthType=auth/munge
AuthInfo=socket={folder}/munge.sock
StateSaveLocation={folder}/controller
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
Prolog={folder}/prolog
Epilog={folder}/epilog
HealthCheckProgram={folder}/health-check
HealthCheckInterval=1
NodeName={node} NodeHostname=localhost NodeAddr=127.0.0.1 CPUs=4
PartitionName=main Nodes={node} Default=YES
"""

# Slurm resolves names with AI_ADDRCONFIG, for which 127.0.0.1 alone is no network.
_START = """
set -e
mount -t tmpfs tmpfs /run
hostname localhost
ip link set lo up
ip address add 127.0.0.2/8 dev lo
munged --foreground --force --socket "$1/munge.sock" --key-file "$1/munge.key" --pid-file "$1/munge.pid" \\
  --seed-file "$1/munge.seed" &
until [ -S "$1/munge.sock" ]; do sleep 0.05; done
slurmctld -D &
slurmd -D -N "$2" &
touch "$1/started"
wait
"""


class Slurm:
    def __init__(self, folder, process):
        self.folder = folder
        self._process = process

    def log(self):
        return (self.folder / "slurm.log").read_text()

    def command(self, *arguments):
        """The same command, to be run where it can reach the controller."""
        user = () if os.geteuid() == 0 else ("--user", "--preserve-credentials")
        enter = [program("nsenter", "util-linux"), "--target", self._process.pid, *user, "--net", "--uts"]
        return [str(word) for word in [*enter, "env", f"SLURM_CONF={self.folder}/slurm.conf", *arguments]]

    def run(self, *arguments, check=True):
        done = subprocess.run(self.command(*arguments), capture_output=True, text=True, timeout=90, cwd=self.folder)
        assert not check or done.returncode == 0, (done, self.log())
        return done.stdout.strip()

    def update(self, *fields):
        self.run("scontrol", "update", f"NodeName={NODE}", *fields)

    def node(self):
        """Its state, and the reason for it."""
        text = self.run("scontrol", "show", "node", NODE, check=False)
        state, reason = re.search(r" State=(\S+)", text), re.search(r" Reason=(.*) \[", text)
        return state and state[1], reason and reason[1]

    def use(self, script, settings):
        """Have Slurm run this script of ours, with this settings file; or, with None, nothing."""
        line = shlex.join(["env", f"GDRWATCH_SLURM_SETTINGS={settings}", str(SCRIPTS / script)])
        scratch = self.folder / "scratch"
        scratch.write_text("#!/bin/sh\n" + (f"exec /usr/bin/{line}\n" if settings else ""))
        scratch.chmod(0o755)
        scratch.replace(self.folder / script)

    def use_nothing(self):
        for script in ("prolog", "epilog", "health-check"):
            self.use(script, None)


@contextlib.contextmanager
def running_slurm():
    needed = {"munged": "munge", "slurmctld": "slurmctld", "slurmd": "slurmd", "srun": "slurm-client", "ip": "iproute2"}
    path = [os.path.dirname(program(name, package)) for name, package in needed.items()]
    user = () if os.geteuid() == 0 else ("--user", "--map-current-user", "--keep-caps")
    unshare = [program("unshare", "util-linux"), *user, "--net", "--uts", "--pid", "--mount-proc", "--kill-child"]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode != 0:
        pytest.skip("this user may not make namespaces")
    # Not under pytest's own folder: a socket's path must be short.
    with tempfile.TemporaryDirectory(prefix="gdrwatch-slurm-") as name:
        folder = Path(name)
        _configure(folder)
        environment = {"PATH": ":".join([*path, "/usr/bin", "/bin"]), "SLURM_CONF": f"{folder}/slurm.conf"}
        with (folder / "slurm.log").open("w") as log:
            command = [*unshare, "sh", "-c", _START, "sh", name, NODE]
            process = subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        slurm = Slurm(folder, process)
        try:
            # Before that, the process may still be in this machine's own network.
            eventually((folder / "started").exists, 60, slurm.log)
            eventually(lambda: slurm.node() == ("IDLE", None), 60, slurm.log)
            yield slurm
        finally:
            process.kill()
            process.wait()
            eventually(lambda: not _has_process(name))


def _configure(folder):
    (folder / "slurm.conf").write_text(_CONFIGURATION.format(folder=folder, user=getpass.getuser(), node=NODE))
    # No cgroup is used, but the v2 plugin would ask the machine's systemd for a scope as it loads.
    (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    (folder / "munge.key").write_bytes(os.urandom(128))
    (folder / "munge.key").chmod(0o600)
    (folder / "controller").mkdir()
    (folder / "spool").mkdir()
    Slurm(folder, None).use_nothing()


def _has_process(word):
    for command in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            if word.encode() in command.read_bytes():
                return True
    return False
