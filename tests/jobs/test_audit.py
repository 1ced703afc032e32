import pytest
from msgspec.structs import replace

from gdrwatch.config.schema import Config
from gdrwatch.model.gpu import GPU, Gpu, GpuFacts, GpuProcess
from gdrwatch.model.nccl import JOBS, Job, JobFacts
from gdrwatch.model.rdma import RdmaFacts
from gdrwatch.outputs.exposition import Exposition, Format
from gdrwatch.outputs.metrics.jobs import COLLECTORS
from tests.support.daemon import samples, value
from tests.support.gdr import HEALTHY, INCIDENT, NEW, OLD, diagnosed, env, ports, rank

(SLOW,) = ports("mlx5_9").devices
NODE = RdmaFacts(
    (
        *ports("mlx5_0", "mlx5_1", "mlx5_10").devices,
        *ports("mlx5_2", state=1).devices,
        replace(SLOW, ports=(replace(SLOW.ports[0], rate_gbps=25),)),
    )
)
ALL_RAILS = "=mlx5_0,mlx5_1,mlx5_10"


def findings(*ranks, host=HEALTHY, **node):
    report = diagnosed(host=host, rdma=NODE, ranks=ranks, **node).report
    return [finding for finding in report.findings if finding.scope == "job"]


def gpus(*pids):
    return {GPU: GpuFacts(tuple(Gpu(index=n, processes=(GpuProcess(p),) if p else ()) for n, p in enumerate(pids)))}


@pytest.mark.parametrize(
    ("fields", "cause", "words"),
    [
        ({"settings": env(NCCL_NET_GDR_READ="0")}, "rdma_off", "sends go through host memory"),
        ({"settings": env(UCX_IB_GPU_DIRECT_RDMA="no")}, "rdma_off", "UCX"),
        ({"settings": env(FI_EFA_USE_DEVICE_RDMA="0")}, "rdma_off", "EFA"),
        ({"settings": env(UCX_TLS="tcp,cuda_copy"), "library": None}, "rdma_off", "no RDMA transport"),
        ({"settings": env(NCCL_IB_CUDA_SUPPORT="1")}, "obsolete_setting", "unread since NCCL 2.4"),
        ({"settings": env(NCCL_DMABUF_ENABLE="true")}, "ineffective_setting", "any word as 0"),
        ({"settings": env(NCCL_NET_GDR_LEVEL="sys")}, "ineffective_setting", "capitals"),
        ({"settings": env(NCCL_SOCKET_IFNAME='"eth0"')}, "ineffective_setting", "quotes"),
        ({"settings": env(NCCL_CONF_FILE="/x"), "library": OLD}, "ineffective_setting", "only from 2.23.4"),
        ({"settings": env(NCCL_IB_HCA=f"{ALL_RAILS},mlx5_2")}, "hca_selection", "mlx5_2/1, which is DOWN"),
        ({"settings": env(NCCL_IB_HCA="mlx5")}, "hca_selection", "mlx5_9/1, at 25 Gb/s"),
        ({"settings": env(NCCL_IB_HCA="mlx5_0,mlx5_1")}, "hca_selection", "also selects mlx5_10/1"),
        ({"settings": env(NCCL_IB_HCA="=mlx5_0,mlx5_1")}, "hca_selection", "leaves out mlx5_10/1"),
        ({"memlock_bytes": 65536}, "low_memlock", "64 KiB"),
        ({"mpi_libraries": ("/usr/lib/libmpi.so.40", "/opt/hpcx/lib/libopen-pal.so.40")}, "mixed_mpi", "/opt/hpcx"),
        ({"library": replace(NEW, path="/tmp/nccl/libnccl.so.2")}, "temporary_library", "/tmp/nccl"),
        ({"has_devices": False}, "socket_fallback", "no /dev/infiniband"),
    ],
)
def test_each_fault_is_one_finding_that_names_the_job(fields, cause, words):
    (finding,) = findings(rank(**{"library": NEW, **fields}))
    assert (finding.subject, finding.cause) == ("slurm:7", cause)
    assert finding.severity != "critical"
    assert words in " ".join((finding.summary, *finding.evidence))


@pytest.mark.parametrize(
    "fields",
    [
        {"settings": env(NCCL_IB_HCA=ALL_RAILS, NCCL_NET_GDR_LEVEL="PHB", NCCL_DEBUG="INFO", NCCL_IB_DISABLE="false")},
        {"settings": env(NCCL_IB_HCA="^mlx5_9", UCX_TLS="tcp", OMPI_MCA_btl="tcp,self")},
        {"settings": env(NCCL_IB_HCA="=mlx5_0"), "memlock_bytes": 65536, "nodes": 1},
        {"mpi_libraries": ("/usr/lib/libopen-pal.so.40", "/usr/lib/openmpi/lib/libmpi.so.40")},
    ],
)
def test_a_sound_job_raises_nothing(fields):
    assert findings(rank(NEW, **fields)) == []


def test_a_rail_is_left_out_only_by_the_whole_job_on_the_whole_node():
    own = [rank(NEW, pid=n, settings=env(NCCL_IB_HCA=f"=mlx5_{rail}")) for n, rail in ((5, 0), (6, 1), (7, 10))]
    assert findings(*own) == []
    assert findings(own[0], more=gpus(5, None)) == []
    (finding,) = findings(own[0], more=gpus(5, 5))
    assert f"NCCL_IB_HCA={ALL_RAILS}" in finding.fix


def test_the_incidents_remedies_are_called_ineffective():
    tried = env(NCCL_NET_GDR_LEVEL="SYS", NCCL_NET_GDR_READ="1", NCCL_IB_CUDA_SUPPORT="1")
    causes = [finding.cause for finding in findings(rank(settings=tried), host=INCIDENT)]
    assert causes == ["nccl_too_old_for_host", "ineffective_setting", "obsolete_setting"]


OVERRIDE = env(ONEFLOW_EAGER_LOCAL_TO_GLOBAL_BALANCED_OVERRIDE="1")


def test_ranks_that_disagree():
    (finding,) = findings(rank(NEW, 1, settings=OVERRIDE), rank(NEW, 2))
    assert finding.id == "env_drift"
    assert finding.evidence == ("ONEFLOW_EAGER_LOCAL_TO_GLOBAL_BALANCED_OVERRIDE is '1' in pid 1, unset in pid 2",)
    assert "NCCL version" in findings(rank(NEW, 1), rank(OLD, 2))[0].summary


def test_launchers_steps_and_local_settings_may_differ():
    launcher, child = rank(NEW, 1), rank(NEW, 2, ppid=1, settings=OVERRIDE)
    assert findings(launcher, child) == []
    assert findings(launcher, replace(child, ppid=9, is_rank=True)) == []
    assert findings(rank(NEW, 1, settings=env(NCCL_DEBUG="INFO", OMPI_MCA_rank="0")), rank(NEW, 2)) == []
    assert findings(rank(NEW, 1), replace(rank(NEW, 2, settings=OVERRIDE), job=Job("slurm:7", 2, "slurm:7.1"))) == []
    excused = JobFacts((rank(NEW, 1, settings=OVERRIDE), rank(NEW, 2)), per_rank_variables=("ONEFLOW_*",))
    assert findings(more={JOBS: excused}) == []


def metrics(*ranks, **node):
    exposition = Exposition(COLLECTORS)
    exposition.update(diagnosed(host=HEALTHY, ranks=ranks, config=Config(), **node).report)
    return exposition.body(Format.TEXT, False).decode()


def test_digests_compare_nodes_without_showing_values():
    def digest(settings):
        text = metrics(replace(rank(NEW, settings=settings), job=Job("slurm:7", 2, "slurm:7.0")))
        (series,) = samples(text, "gdrwatch_job_settings_info", job_name="slurm:7.0")
        assert "OVERRIDE" not in text
        return series.labels["digest"]

    assert digest({}) == digest(env(NCCL_SOCKET_IFNAME="eth3")) != digest(OVERRIDE)


def test_gpu_jobs_without_a_verdict_are_counted():
    text = metrics(rank(NEW, 1, holds_gpu=True), rank(None, 2, "slurm:8", holds_gpu=True), more=gpus(1, 2, 3))
    assert (value(text, "gdrwatch_gpu_jobs"), value(text, "gdrwatch_gpu_jobs_without_verdict")) == (3, 2)
