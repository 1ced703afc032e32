"""Findings that a job's own output shows."""

from gdrwatch.model.findings import Advice, FindingKind, Scope, Severity
from gdrwatch.model.nccl_log import NcclFailure
from gdrwatch.model.perftest import PerftestFailure

_DEBUG = "NCCL_DEBUG=INFO NCCL_DEBUG_SUBSYS=INIT,NET,ENV"
_MEMLOCK = Advice(
    fix=(
        "Raise the locked-memory limit where the job starts: LimitMEMLOCK=infinity for slurmd or the container "
        "runtime, or --ulimit memlock=-1 for Docker. If it is unlimited already and the memory is a GPU's, check "
        "nvidia_peermem and the GPU's free BAR1 space."
    ),
    wont_help="The limit in your login shell says nothing about the job's.",
    command="ulimit -l  # inside the job",
)
_CHECK_NODE = "gdrwatch check"

NCCL_FAILURE = FindingKind(
    id="nccl_failure",
    title="NCCL failed",
    meaning="The job's log holds a fatal NCCL error. This is the first one; those after it are usually its effects.",
    impact=(
        "The job has stopped making progress and loses its work since the last checkpoint. Its other ranks may hold "
        "their GPUs until they time out."
    ),
    severity=Severity.CRITICAL,
    scope=Scope.JOB,
    hold=0,
    advice={
        NcclFailure.IB_RETRY_EXCEEDED: Advice(
            fix=(
                "See whether the peer in the evidence died first. If it did not, check both ends' ports for flaps "
                "and errors, and on RoCE the GID index, the routes and flow control."
            ),
            wont_help="Raising NCCL_IB_TIMEOUT rides out congestion, but not a dead link or a dead peer.",
            command=_CHECK_NODE,
        ),
        NcclFailure.IB_COMPLETION_ERROR: Advice(
            fix=(
                "For status 4, turn ACS off on the PCIe switches between GPU and NIC, and boot with iommu=pt. "
                "For a remote or flushed status, the cause is in the peer's log or in an earlier port event."
            ),
            wont_help="Longer timeouts will not help.",
            command="sudo gdrwatch check",
        ),
        NcclFailure.MEMORY_REGISTRATION: _MEMLOCK,
        NcclFailure.SOCKET_CONNECT: Advice(
            fix=(
                "See whether the peer had already exited. If not, set NCCL_SOCKET_IFNAME to an interface that every "
                "node can reach, and check the firewall between nodes."
            ),
            wont_help="RDMA settings will not help: this is NCCL's TCP control connection.",
            command="ip -brief address",
        ),
        NcclFailure.NO_IB_DEVICE: Advice(
            fix="Give the job /dev/infiniband (for Docker, --device; for Kubernetes, an RDMA resource) and IPC_LOCK.",
            wont_help="Seeing the device in /sys or ibstat does not mean that the job may open it.",
            command="ibv_devinfo  # inside the job",
        ),
        NcclFailure.SHM: Advice(
            fix=(
                "Make /dev/shm larger: --shm-size or --ipc=host for Docker, a Memory emptyDir for Kubernetes. "
                "Remove nccl-* files that dead jobs left there."
            ),
            wont_help="NCCL_SHM_DISABLE=1 hides the error at a cost in speed.",
            command="df -h /dev/shm",
        ),
        NcclFailure.TIMEOUT: Advice(
            fix=(
                "Find the rank that did not time out: it died, hung or took another code path, and the rest waited "
                "for it. Give every rank's log to 'gdrwatch explain'. With PyTorch, set "
                "TORCH_NCCL_TRACE_BUFFER_SIZE=2000 and TORCH_NCCL_DUMP_ON_TIMEOUT=1."
            ),
            wont_help="A longer timeout helps only if one rank is slow on purpose, as when it saves a checkpoint.",
        ),
        NcclFailure.CUDA: Advice(
            fix=(
                "Read the CUDA error in the evidence. Check the GPU's free memory, the driver's version against the "
                "job's CUDA, CUDA_VISIBLE_DEVICES, and the kernel log for an Xid."
            ),
            wont_help="Network settings will not help.",
            command="nvidia-smi",
        ),
        NcclFailure.OTHER: Advice(
            fix=f"Read the lines before the evidence. If they say nothing, run again with {_DEBUG} on every rank."
        ),
    },
)

NCCL_VERSION_MISMATCH = FindingKind(
    id="nccl_version_mismatch",
    title="Ranks use different NCCL versions",
    meaning="NCCL needs one version on all ranks. A mix can hang, crash or lose GPUDirect RDMA on some of them.",
    impact="This job may hang at its start or fail later, and so will each rerun with the same mix.",
    severity=Severity.WARNING,
    scope=Scope.JOB,
    hold=0,
    advice={
        None: Advice(
            fix=(
                "Make every rank load the same libnccl; launchers often drop LD_LIBRARY_PATH on remote nodes. "
                "If these logs are of separate runs, explain each on its own."
            ),
            command="grep -l libnccl /proc/*/maps | xargs grep -ho '/.*libnccl.*' | sort -u",
        )
    },
)

NCCL_RAIL_UNUSED = FindingKind(
    id="nccl_rail_unused",
    title="NCCL listed a rail but did not use it",
    meaning=(
        "No channel in the log runs over this NIC. That is normal for a job on some of a node's GPUs, or for the "
        "log of some of its ranks; otherwise the job is short of bandwidth."
    ),
    impact=(
        "None if the job uses part of the node. If it has the whole node, its collectives lack that rail's bandwidth."
    ),
    severity=Severity.INFO,
    scope=Scope.JOB,
    hold=0,
    advice={
        None: Advice(
            fix=(
                "If the job used whole nodes and these are all its logs, compare the NIC's rate and PCIe place with "
                "the others', and look for a low NCCL_MAX_NCHANNELS."
            ),
            command="nvidia-smi topo -m",
        )
    },
)

GDR_SEND_STAGED = FindingKind(
    id="gdr_send_staged",
    title="Sends go through host memory",
    meaning="Receives use GPUDirect RDMA but sends do not. NCCL chooses that on older GPUs without NVLink.",
    impact="Usually none: on such GPUs this is the faster way. It uses some of the host's memory bandwidth.",
    severity=Severity.INFO,
    scope=Scope.JOB,
    hold=0,
    advice={None: Advice(fix="Nothing, as a rule. NCCL_NET_GDR_READ=1 forces it on; measure before you keep that.")},
)

THRESHOLD_UNREACHABLE = FindingKind(
    id="threshold_unreachable",
    title="A threshold is beyond the hardware",
    meaning="The bus bandwidth that is demanded is more than the NICs can carry, so a perfect cluster would fail it.",
    impact="Sound nodes fail the test, and time goes into hunting a fault that is not there. No job is slowed.",
    severity=Severity.WARNING,
    scope=Scope.JOB,
    hold=0,
    advice={
        None: Advice(
            fix="Lower the threshold below {ceiling} GB/s, with room for overheads, or fit {rails} rails a node.",
            wont_help="No NCCL setting or fabric repair will help.",
        )
    },
)

THRESHOLD_MISSED = FindingKind(
    id="threshold_missed",
    title="A result is under its threshold",
    meaning="The bus bandwidth of an nccl-tests run or a probe is less than was demanded, yet the NICs allow it.",
    impact=(
        "The nodes of this run fail the test. Jobs that are bound by this collective will be slower on them than was "
        "planned."
    ),
    severity=Severity.WARNING,
    scope=Scope.JOB,
    hold=0,
    advice={
        None: Advice(
            fix=(
                "Deal with any other finding first, and test with messages of 1 GiB or more. Then compare rails "
                "one at a time (NCCL_IB_HCA), and nodes on one leaf switch with nodes on two."
            ),
            command=_CHECK_NODE,
        )
    },
)

NCCL_TESTS_WRONG_VALUES = FindingKind(
    id="nccl_tests_wrong_values",
    title="A collective gave wrong values",
    meaning="nccl-tests received data that differs from what was sent. Training on these nodes may be corrupted.",
    impact=(
        "Jobs on these nodes may compute with damaged data and report no error. Keep work off them, and doubt recent "
        "checkpoints."
    ),
    severity=Severity.CRITICAL,
    scope=Scope.JOB,
    hold=0,
    advice={
        None: Advice(
            fix=(
                "Keep jobs off these nodes. Run the test on each node alone, then with NCCL_PROTO=Simple and "
                "NCCL_NET_GDR_LEVEL=LOC, to find the path; look for ECC errors and Xids."
            ),
            command="nvidia-smi -q -d ECC",
        )
    },
)

NCCL_TESTS_INCOMPLETE = FindingKind(
    id="nccl_tests_incomplete",
    title="An nccl-tests run did not finish",
    meaning="The output has no closing lines: the test hung, was killed or is still running, or the log was cut.",
    impact=(
        "The run proves nothing about the sizes that it did not reach. If it hung, real jobs on these nodes may hang "
        "too."
    ),
    severity=Severity.WARNING,
    scope=Scope.JOB,
    hold=0,
    advice={None: Advice(fix=f"Run it again with {_DEBUG} and -T 60, and keep standard error too.")},
)

PERFTEST_FAILURE = FindingKind(
    id="perftest_failure",
    title="A perftest run failed",
    meaning="ib_write_bw or a sibling stopped with an error. Only a completion error speaks of the fabric itself.",
    impact=(
        "The path was not measured, so it is not known to be sound. After a completion error, expect jobs on it to "
        "fail too."
    ),
    severity=Severity.WARNING,
    scope=Scope.JOB,
    hold=0,
    advice={
        PerftestFailure.CONNECT: Advice(
            fix="Start the server first, with the same -p, and open that TCP port. A server serves one client only.",
            wont_help="Work on the fabric will not help: no RDMA traffic was tried.",
        ),
        PerftestFailure.NO_DEVICE: Advice(
            fix="Check the name after -d, the RDMA driver and, in a container, /dev/infiniband.", command="ibv_devices"
        ),
        PerftestFailure.PORT_DOWN: Advice(
            fix="Pick an active port with -d and -i, or check the cable and the subnet manager.", command=_CHECK_NODE
        ),
        PerftestFailure.MEMORY_REGISTRATION: _MEMLOCK,
        PerftestFailure.DMABUF_UNSUPPORTED: Advice(
            fix=(
                "Drop --use_cuda_dmabuf. DMA-BUF needs NVIDIA's open driver; without it, GPUDirect RDMA depends on "
                "nvidia_peermem and on an NCCL that can find it."
            ),
            command="cat /proc/driver/nvidia/version",
        ),
        PerftestFailure.NO_CUDA_SUPPORT: Advice(fix="Use a perftest that was built with CUDA, or drop --use_cuda."),
        PerftestFailure.COMPLETION_ERROR: Advice(
            fix=(
                "For status 12 the data path is broken: check both ports, and on RoCE the GID index and routes. "
                "For status 10, give both sides the same sizes. For status 4 with GPU memory, check ACS."
            ),
            command=_CHECK_NODE,
        ),
        PerftestFailure.VERSION_MISMATCH: Advice(fix="Use the same perftest release and flags on both sides."),
        PerftestFailure.OTHER: Advice(
            fix="Read the other side's output too. On RoCE, 'Failed to modify QP' means a wrong GID index (-x)."
        ),
    },
)
