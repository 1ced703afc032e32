"""Findings about a job that is slow to start."""

from gdrwatch.model.findings import Advice, FindingKind, Scope, Severity

COMPUTING = "computing"
READING = "reading"
WAITING = "waiting_for_peers"
NETWORK_UP = "network_up"
NETWORK_SETUP = "network_setup"

STARTUP_STALL = FindingKind(
    id="startup_stall",
    title="A job was silent for long while starting",
    meaning="The job logged nothing for minutes before its first training step, while its GPUs were held.",
    impact="The job's GPUs do no work for that long, at every start and restart. Training itself is not slowed.",
    severity=Severity.WARNING,
    scope=Scope.JOB,
    advice={
        COMPUTING: Advice(
            fix="Dump the busiest process's stack. The usual causes are initialising weights and compiling.",
            wont_help="Tuning NCCL or the fabric will not help.",
            command="py-spy dump --native --pid {pid}",
        ),
        READING: Advice(
            fix="See which files it reads, and how fast their server answers. Stage the data or checkpoint locally.",
            wont_help="Tuning NCCL will not help.",
            command="ls -l /proc/{pid}/fd",
        ),
        WAITING: Advice(
            fix=(
                "The cause is probably on another node: find the one where this job is computing or reading, or is "
                "missing. If all of them wait, check the rendezvous address, NCCL_SOCKET_IFNAME and the firewall."
            ),
            command="py-spy dump --native --pid {pid}",
        ),
        NETWORK_UP: Advice(
            fix=(
                "Look at the job's own code between these two lines. The usual causes are initialising weights on "
                "the CPU, loading data or a checkpoint, and compiling. During the stall, a busy core means "
                "computing; dump the stack of the busiest rank."
            ),
            wont_help="Tuning NCCL or the fabric is unlikely to help: the connections were already made.",
            command="py-spy dump --native --pid PID",
        ),
        NETWORK_SETUP: Advice(
            fix=(
                "Set-up waits for the last rank, so first find the one that arrived late: compare the first stamps of "
                "every rank's log. If all were on time, check name resolution, NCCL_SOCKET_IFNAME and the firewall."
            ),
            command="py-spy dump --native --pid PID",
        ),
        None: Advice(
            fix=(
                "Dump a rank's stack during the stall to see what it is doing. To place NCCL's set-up in time, set "
                "NCCL_DEBUG=INFO and (from NCCL 2.26) NCCL_DEBUG_TIMESTAMP_LEVELS=ALL."
            ),
            command="py-spy dump --native --pid PID",
        ),
    },
)
