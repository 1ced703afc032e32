from gdrwatch.model.findings import Advice, FindingKind, Severity

_PAUSES = "ethtool -S {interface:q} | grep pause"
_COUNTERS = "rdma statistic show link {port:q}"

RDMA_CONGESTION = FindingKind(
    id="rdma_congestion",
    title="A rail is congested",
    meaning=(
        "A rail with a healthy link spends much of its time paused, or sends many packets twice, so jobs get less "
        "than its rate. ECN marks and InfiniBand transmit wait are normal under load, and are only ever noted."
    ),
    impact=(
        "Jobs that cross this rail have slow and uneven steps. Pauses can spread through the switches to other jobs."
    ),
    severity=Severity.WARNING,
    recovery=15,
    advice={
        "pause_storm": Advice(
            fix=(
                "The adapter could not empty its buffers for so long that it gave up pausing the switch. Look for a "
                "stalled PCIe link or hung firmware, and drain the node: it can stall its neighbours."
            ),
            wont_help="Switch settings will not help: the stall is in this host.",
            command=_PAUSES,
        ),
        "pausing_network": Advice(
            fix="This host takes data more slowly than it arrives. Check the adapter's PCIe link, ACS and GPUDirect.",
            wont_help="Turning PFC off will not help: pauses become drops.",
            command=_PAUSES,
        ),
        "paused_by_network": Advice(
            fix=(
                "The switch is holding this port back. Look for a node that reports pausing_network or pause_storm, "
                "then for an overloaded uplink, and check that ECN marks before PFC pauses."
            ),
            wont_help="Draining this node will not help: the queue is elsewhere.",
            command=_PAUSES,
        ),
        "retransmits": Advice(
            fix=(
                "Packets are lost beyond this port. Look for switch drops and for a peer with rdma_errors. On RoCE, "
                "check that the job's traffic class (NCCL_IB_TC) maps to the lossless priority on every hop."
            ),
            wont_help="A higher NCCL_IB_RETRY_CNT keeps the job alive, but no faster.",
            command=_COUNTERS,
        ),
        "cnp_ignored": Advice(
            fix="This port ignores congestion notices. Enable congestion control for the priority that RoCE uses.",
            command="grep . /sys/class/net/{interface:q}/ecn/roce_rp/enable/*",
        ),
        "ecn_marks": Advice(
            fix="Nothing, if jobs run at their usual speed. If not, look for an overloaded uplink or uneven hashing.",
            command=_COUNTERS,
        ),
        "transmit_wait": Advice(
            fix="Nothing, if jobs run at their usual speed. If not, look for a slow link or receiver on the path.",
            command="perfquery -C {device:q} -P {number}",
        ),
    },
)

_RAISE_MTU = Advice(
    fix="Set an MTU of 4200 or more on the switch ports first, and then on every node's RoCE interfaces.",
    wont_help="Raising it on one node alone will not help, and above the switch's MTU it loses packets.",
    command="ip link show {interface:q}",
)

ROCE_MTU_SMALL = FindingKind(
    id="roce_mtu_small",
    title="A RoCE rail has a small MTU",
    meaning=(
        "The interface's MTU is too small for RoCE's 4096-byte packets; 1500 gives 1024 and costs about 5% of the "
        "rate. It warns when other rails of the node have larger packets, and is only noted when all are alike."
    ),
    impact="A small, steady loss of bandwidth for jobs that use this rail. It can wait for the next maintenance.",
    severity=Severity.WARNING,
    advice={"smaller_than_siblings": _RAISE_MTU, "all_rails": _RAISE_MTU},
)

RAIL_IMBALANCE = FindingKind(
    id="rail_imbalance",
    title="A job leaves a rail almost idle",
    meaning=(
        "A job that holds every GPU of the node is moving traffic between nodes, yet a healthy rail carries far less "
        "than the busiest. The job gets only the other rails' bandwidth. If its own NCCL_IB_HCA leaves the rail out, "
        "the finding belongs to the job."
    ),
    impact=(
        "The job pays for a rail that it does not use, and its collectives between nodes take longer. Results stay "
        "right."
    ),
    severity=Severity.WARNING,
    recovery=15,
    advice={
        "underused": Advice(
            fix=(
                "See whether the job's 'NET/IB : Using' line lists {device}. If not, the port was down when the job "
                "started, or its container lacks the device: restart the job. If so, check the same rail on its "
                "other nodes, and NCCL's topology file. If the port is not meant for training, list it under "
                "sources.rdma.management_devices."
            ),
            wont_help="A new cable will not help: the link is healthy.",
            command="rdma resource show qp link {port:q}",
        ),
        "excluded_by_config": Advice(
            fix="Add the rail to NCCL_IB_HCA where the evidence shows that it is set, and restart the job.",
            wont_help="A new cable will not help: the link is healthy.",
            command="rdma link show",
        ),
    },
)
