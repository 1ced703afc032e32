import ast
import inspect
from collections.abc import Iterator
from types import ModuleType

from docs.generate.markdown import table
from gdrwatch.model.facts import Facts
from gdrwatch.model.history import History
from gdrwatch.model.report import Report
from gdrwatch.outputs.metrics.index import SUBJECTS

_INTRODUCTION = """# Metrics

`/metrics` serves the latest readings, as text or OpenMetrics and with gzip on request. It never waits for hardware.
Units are base units. A value that is not known has no series, and a reading vanishes after three missed intervals.
Counters move once a reading, so a `rate()` over one minute can be a fifth off; a longer range evens that out.
Every name below begins with `gdrwatch_`.
"""
# Each subject's title, and its labels.
_SUBJECTS = {
    "daemon": (
        "The daemon, its sources and its findings",
        "`source_*` have `source`. `finding` has `id`, `severity`, `scope`, `subject` and `cause`. `build_info` has "
        "`version`.",
    ),
    "alerting": ("Alerting", "`alert_*` have `sink` and `target`; `alert_deliveries_total` adds `outcome`."),
    "gdr": (
        "GPUDirect RDMA and the host's software",
        "`gdr_enabled` has `nccl_version`, `evidence` and `origin` (`given`, `system` or `process`); `gdr_unknown` "
        "lacks `evidence`. `gdr_oldest_nccl_info` has `nccl_version` and `route`. The other `*_info` have "
        "`version`, and `driver_info` also `flavour`. `peermem_parameter` has `parameter`, its `_info` also `value`, "
        "and `peermem_file_present` has `path`.",
    ),
    "jobs": ("Jobs", "`job_*` have `job_name`, and `job_settings_info` adds `digest`."),
    "hangs": (
        "Jobs' progress",
        "`job_*` have `job_name`, and `whole_job`, its name on all of its nodes. `job_quiet_seconds` adds `state`, and "
        "`job_suspect_info` adds `suspect`.",
    ),
    "gpu": (
        "GPUs",
        "All have `gpu`, NVML's index; `gpu_info` adds `uuid`, `model` and `pci_address`, and "
        "`gpu_fabric_condition` adds `condition`.",
    ),
    "topology": (
        "Topology and PCIe",
        "`rdma_port_role` has `device`, `port` and `role`. `pcie_*` have `address`; `pcie_device_info` adds `device`, "
        "`numa_node` and `distance`, and `pcie_errors_total` adds `severity`.",
    ),
    "kmsg": ("The kernel log", "`kernel_events_total` has `kind`, `pci_address` and `code`."),
    "sshd": ("sshd", "All have `listener`; `sshd_max_startups` adds `bound` (`begin` or `full`)."),
    "metrics": (
        "Probes and peers",
        "`probe_*` have `probe`, but `probe_gdr_enabled` has `library` and `nccl_version`. Bandwidths add `device`, "
        "`port`, `memory`, `library` and, with a peer, `direction`. `probe_runs_total` adds `outcome`, and "
        "`probe_skips_total` adds `reason`. The `fabric_*` of a port have `device` and `port`: `fabric_port_id` adds "
        "`rail` and `member_leaf`, `fabric_result_*` add `slot`, and the baseline adds `memory` and `direction`. "
        "`peer_requests_total` has `result`.",
    ),
    "pauses": ("Pauses", "None has a label."),
    "history": (
        "Links and congestion",
        "All have `device` and `port`, and those of a network interface also `interface`. Pauses add `direction` and "
        "`priority`, and `rdma_ethtool_total` adds `counter`.",
    ),
    "ports": (
        "RDMA ports",
        "The names and units are those of node_exporter's `node_infiniband_*`, so queries port by renaming. All have "
        "`device` and `port`, but `rdma_info` has `device`, `board_id`, `firmware_version` and `hca_type`. "
        "`rdma_port_info` adds `link_layer`; `rdma_counter_saturated` and `rdma_other_total` add `counter`.",
    ),
}


def page() -> str:
    text = _INTRODUCTION
    for subject in SUBJECTS:
        title, labels = _SUBJECTS[subject.__name__.rpartition(".")[2]]
        rows = {
            f"`{name}_total`" if kind == "counter" else f"`{name}`": words for name, kind, words in families(subject)
        }
        text += f"\n## {title}\n\n{labels}\n\n" + table(("Name", "Meaning"), rows.items())
    return text


def families(subject: ModuleType) -> Iterator[tuple[str, str, str]]:
    """Name, type and help. Running the collectors gives computed names; reading them gives those behind a condition."""
    empty = Report(facts=Facts({}), history=History())
    for collector in subject.COLLECTORS:
        for family in collector.collect(empty):
            yield family.name.removeprefix("gdrwatch_"), family.type, family.documentation
    for node in ast.walk(ast.parse(inspect.getsource(subject))):
        match node:
            case ast.Call(
                ast.Name("gauge" | "counter" as kind), [ast.Constant(str(name)), ast.Constant(str(words)), *_]
            ):
                yield name, kind, words
