import signal

import psutil
import yaml

from tests.support import nvml as double
from tests.support.daemon import running_daemon
from tests.support.nodes import incident_node, write_tree
from tests.support.waiting import eventually


def test_a_hung_nvml_delays_nothing_else_and_switching_it_off_releases_it(tmp_path):
    nvml, root = double.FakeNvml(tmp_path / "nvml", gpus=2), incident_node(tmp_path / "node")
    sources = {"gpu": {"interval": 0.2, "timeout": 600}, "rdma": {"interval": 0.2}}
    with running_daemon(tmp_path, "--path.rootfs", root, config={"sources": sources}, env=nvml.env()) as daemon:
        eventually(lambda: daemon.value("gdrwatch_gpu_nvlinks_up", gpu="1") == 18)
        assert daemon.value("gdrwatch_gpu_fabric_ready", gpu="1") == 1
        nvml.set(1, nvlinks="0" + "1" * 17, processes={4242: 1})
        eventually(lambda: daemon.value("gdrwatch_gpu_nvlinks_up", gpu="1") == 17)
        eventually(lambda: daemon.value("gdrwatch_gpu_processes", gpu="1") == 1)

        nvml.fail(double.HANG)
        eventually(lambda: daemon.value("gdrwatch_source_up", source="gpu") == 0)
        assert daemon.value("gdrwatch_gpu_processes", gpu="1") is None
        write_tree(root, {"sys/class/infiniband/mlx5_0/ports/1/state": "1: DOWN\n"})
        eventually(lambda: daemon.value("gdrwatch_rdma_state_id", device="mlx5_0") == 1)
        (child,) = nvml.callers()

        nvml.fail(None)
        eventually(lambda: daemon.value("gdrwatch_source_up", source="gpu") == 1)
        daemon.config_file.write_text(
            yaml.safe_dump({"probes": {"enabled": False}, "sources": {"gpu": {"enabled": False}}})
        )
        daemon.process.send_signal(signal.SIGHUP)
        eventually(lambda: not psutil.pid_exists(child))
