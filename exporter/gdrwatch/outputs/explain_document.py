"""The JSON of `explain`."""

from gdrwatch.model.job_logs import Explanation
from gdrwatch.model.nccl_log import NcclLog
from gdrwatch.outputs.documents import encode_document


def explain_document(explanation: Explanation, problems: list[str]) -> bytes:
    logs = explanation.logs
    return encode_document(
        findings=explanation.findings,
        nccl_log=logs.nccl_log and _nccl_log(logs.nccl_log, explanation),
        nccl_tests=logs.nccl_tests,
        perftest=logs.perftest,
        timeline=logs.timeline,
        ssh=logs.ssh,
        ceiling=explanation.ceiling,
        efficiency=explanation.efficiency,
        notes=explanation.notes,
        errors=problems,
    )


def _nccl_log(log: NcclLog, explanation: Explanation) -> dict[str, object]:
    return {
        "nccl_version": log.nccl_version,
        "nccl_versions": list(log.versions),
        "network": log.network,
        "gdr": log.gdr,
        "gdr_cause": explanation.gdr_cause,
        "hcas": log.hcas,
        "failure": log.failure and log.failure.kind,
        "plugin": log.plugin,
        "sharp": log.sharp,
        "nodes": log.nodes,
        "ranks": log.ranks,
        "hosts": [
            {"name": h.name, "gdr": h.gdr, "network": h.network, "nccl_version": h.nccl_version, "hcas": h.hcas}
            for h in log.hosts
        ],
    }
