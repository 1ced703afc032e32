"""The readable and the JSON form of `gdrwatch probe`."""

from collections.abc import Sequence

from rich.console import Console

from gdrwatch.diagnosis.probes_rates import gbps_text
from gdrwatch.model.findings import Finding
from gdrwatch.model.probes import Outcome, ProbeName, ProbeResult
from gdrwatch.model.text import listed
from gdrwatch.outputs.documents import encode_document
from gdrwatch.outputs.terminal import cell, print_findings, print_rows

_STYLES = {
    Outcome.OK: "green",
    Outcome.SLOW: "yellow",
    Outcome.BROKEN: "bold red",
    Outcome.UNSUPPORTED: "magenta",
    Outcome.SKIPPED: "magenta",
}


def probe_document(results: Sequence[ProbeResult], findings: Sequence[Finding]) -> bytes:
    return encode_document(findings=findings, probes=[_public(result) for result in results])


def _public(result: ProbeResult) -> dict[str, object]:
    target = result.target
    return {
        "probe": target.probe,
        "device": target.device,
        "port": target.port,
        "memory": target.memory,
        "library": target.library,
        "outcome": result.outcome,
        "reason": result.reason,
        "detail": result.detail,
        "confirmed": result.confirmed,
        "bandwidth_bytes_per_second": result.bandwidth,
        "expected_bytes_per_second": result.expected,
        "ratio": result.ratio,
        "nccl_version": result.nccl_version,
        "gdr": result.gdr and result.gdr.observation.verdict,
        "hcas": result.hcas,
        "evidence": result.evidence,
    }


def print_result(console: Console, result: ProbeResult) -> None:
    """One run, as soon as it is over."""
    target = result.target
    memory = f", {target.memory} memory" if target.memory else ""
    line = cell(f"{result.outcome:<12}", _STYLES[result.outcome])
    line.append_text(cell(f"{target.probe}  {target.name}{memory}", "bold"))
    line.append_text(cell("  (confirmed by a second run)" if result.confirmed else "", "dim"))
    console.print(line)
    rows = [cell(text) for text in (*_measurements(result), result.detail) if text]
    rows += [] if result.outcome.completed else [cell(text, "dim") for text in result.evidence]
    print_rows(console, ([" " * 8, row] for row in rows))


def _measurements(result: ProbeResult) -> list[str]:
    if result.gdr is not None:
        without = [name for name, capable in result.hcas.items() if not capable]
        names = f"; off for {listed(without)}" if without else f"; HCAs {listed(result.hcas)}" if result.hcas else ""
        return [f"NCCL {result.nccl_version}: GPUDirect RDMA {result.gdr.observation.verdict}{names}"]
    if result.bandwidth is None:
        return []
    if result.target.library is not None:
        return [f"NCCL {result.nccl_version}: {result.bandwidth / 1e9:.3g} GB/s bus bandwidth"]
    share = "" if result.ratio is None else f", {result.ratio:.0%} of the expected {gbps_text(result.expected)}"
    return [gbps_text(result.bandwidth) + share]


def print_conclusion(console: Console, results: Sequence[ProbeResult], findings: Sequence[Finding]) -> None:
    if any(result.outcome.completed and result.target.probe is ProbeName.RDMA_LOOPBACK for result in results):
        console.print(cell("Loopback tests the adapter and PCIe, not the wire.", "dim"))
    print_findings(console, findings)
