from gdrwatch.model.findings import Advice, FindingKind, Severity

RDMA_PORT_DOWN = FindingKind(
    id="rdma_port_down",
    title="An RDMA port is down",
    meaning=(
        "A port that was seen active is no longer active. Jobs that use it fail; new ones start without "
        "it and run slower. A port that was never seen up is only noted, and a management port only warns."
    ),
    severity=Severity.CRITICAL,
    recovery=15,
    advice={
        "no_link": Advice(
            fix="Check the cable, both transceivers and the switch port, and that the interface is up.",
            wont_help="Restarting the job will not help: NCCL leaves the rail out without a warning.",
            command="rdma link show {port:q}",
        ),
        "no_subnet_manager": Advice(
            fix="The link is up, but no subnet manager has configured the port. Check the subnet manager.",
            wont_help="A new cable will not help.",
            command="sminfo -C {device:q} -P {number}",
        ),
        "never_up": Advice(
            fix="Nothing, if the port is unused. To hide it, list {device} under sources.rdma.exclude_devices.",
            command="rdma link show {port:q}",
        ),
    },
)
