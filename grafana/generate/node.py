"""The Node dashboard."""

from collections.abc import Iterator

from grafana_foundation_sdk.builders.dashboard import Dashboard, DashboardLink
from grafana_foundation_sdk.models.dashboard import DashboardLinkType

from grafana.generate import scales
from grafana.generate.frame import dashboard, node_variable
from grafana.generate.panels import Panel, graph, listing, number, timeline
from grafana.generate.path import gpu_to_wire
from grafana.generate.queries import NODE, by_severity, none_if_seen, verdicts

_RAIL = "{{device}}/{{port}}"
_PROBE = "{{probe}} {{device}} {{port}} {{memory}} {{direction}} {{library}}"


def _rate(counter: str) -> str:
    return f"rate({counter}{{{NODE}}}[$__rate_interval])"


def _now() -> Iterator[Panel]:
    answers = f"group(gdrwatch_build_info{{{NODE}}}) or 0 * group(up{{{NODE}}})"
    yield number("Daemon", "Whether gdrwatch answers.", answers, scales.yes_or_no("up", "down"), 3)
    for severity, scale in (("critical", scales.FAULTS), ("warning", scales.WARNINGS)):
        count = none_if_seen(f'count(gdrwatch_finding{{{NODE}, severity="{severity}"}})', NODE)
        yield number(severity.title(), "Findings that hold now.", count, scale, 3)
    failing = none_if_seen(f"count(gdrwatch_source_up{{{NODE}}} == 0)", NODE)
    yield number("Sources failing", "No finding can come from what cannot be read.", failing, scales.WARNINGS, 3)
    yield number(
        "Paging",
        "A silence, or the grace after boot, keeps the node from paging.",
        f"1 - max(gdrwatch_silenced{{{NODE}}})",
        scales.yes_or_no("on", "silenced", scales.POOR),
    )
    yield number("Rails", "Active ports that carry training traffic.", f"max(gdrwatch_rails{{{NODE}}})", scales.COUNT)
    yield number(
        "GDR on this host",
        "Whether any NCCL version can get GPUDirect RDMA here. Unknown while only DMA-BUF might give it.",
        f"max(gdrwatch_gdr_host_capable{{{NODE}}})",
        # Not green: the job's own NCCL may still go without.
        scales.Scale(words={"1": ("possible", scales.PLAIN), "0": ("impossible", scales.BAD)}),
    )
    yield listing(
        "Findings",
        "The status page, linked above, has the evidence and the fix.",
        by_severity(NODE),
        "id subject cause scope",
        "severity",
        scales.SEVERITY,
    )
    history = {"{{id}} {{subject}}": f"max by (id, subject) ({by_severity(NODE)})"}
    yield timeline("Findings over time", "A gap is no finding, or no scrape.", history, scales.SEVERITY)


def _gdr() -> Iterator[Panel]:
    yield timeline(
        "GDR by NCCL library",
        "Off includes partial. The evidence is predicted, probe or log, from weakest to strongest.",
        {"{{nccl_version}} {{origin}} {{evidence}}": verdicts(NODE)},
        scales.VERDICT,
    )
    yield timeline(
        "nvidia_peermem",
        "NCCL before 2.23.4 looks only under memory_peers, so a loaded module is not enough.",
        {"loaded": f"gdrwatch_peermem_loaded{{{NODE}}}", "{{path}}": f"gdrwatch_peermem_file_present{{{NODE}}}"},
        scales.Scale(words={"1": ("yes", scales.GOOD), "0": ("no", scales.PLAIN)}),
    )
    parameters = f"gdrwatch_peermem_parameter{{{NODE}}}"
    yield listing("peermem parameters", "As the module runs now.", parameters, "parameter", "value", scales.COUNT)
    versions = " or ".join(
        f'label_replace(gdrwatch_{name}_info{{{NODE}}}, "component", "{name}", "", "")'
        for name in ("driver", "peermem", "ofed", "kernel")
    )
    yield listing("Versions", "What is running now.", versions, "component version", None, scales.COUNT)


def _rails() -> Iterator[Panel]:
    states = {_RAIL: f"gdrwatch_rdma_state_id{{{NODE}}}"}
    yield timeline("Port state", "Init means a link with no subnet manager.", states, scales.PORT_STATE)
    rates = {_RAIL: f"8 * gdrwatch_rdma_rate_bytes_per_second{{{NODE}}}"}
    yield graph("Link rate", "A port that is not active has no rate.", rates, scales.BITS)
    for title, counter in (
        ("Sent", "gdrwatch_rdma_port_data_transmitted_bytes_total"),
        ("Received", "gdrwatch_rdma_port_data_received_bytes_total"),
    ):
        description = "While a job spans nodes, its rails should carry about the same."
        yield graph(title, description, {_RAIL: f"8 * {_rate(counter)}"}, scales.BITS)


def _errors() -> Iterator[Panel]:
    for title, description, counter in (
        ("Symbol errors", "Usually a cable or a transceiver.", "gdrwatch_rdma_symbol_error_total"),
        ("Receive errors", "Packets that arrived damaged.", "gdrwatch_rdma_port_errors_received_total"),
        ("Link retrains", "The link recovered without going down.", "gdrwatch_rdma_link_error_recovery_total"),
        ("Discards", "The port was down or congested.", "gdrwatch_rdma_port_discards_transmitted_total"),
        ("Timeouts", "Acknowledgements that did not come.", "gdrwatch_rdma_local_ack_timeout_errors_total"),
    ):
        yield graph(title, description, {_RAIL: _rate(counter)}, scales.PER_SECOND, 8)
    pcie = {"{{severity}}": f"sum by (severity) ({_rate('gdrwatch_pcie_errors_total')})"}
    yield graph("PCIe errors", "On the links above GPUs and NICs.", pcie, scales.PER_SECOND, 8)


def _probes() -> Iterator[Panel]:
    measured = f"gdrwatch_probe_bandwidth_bytes_per_second{{{NODE}}}"
    ratio = f"gdrwatch_probe_bandwidth_ratio{{{NODE}}}"
    yield graph(
        "Bandwidth",
        "The latest result stands until the next probe. Loopback tests the adapter and PCIe, not the wire.",
        {_PROBE: f"8 * {measured}", "ceiling {{probe}}": f"8 * max by (probe) ({measured} / ({ratio} > 0))"},
        scales.BITS,
        8,
    )
    description = "As a share of the expected rate. NCCL stays well under its ceiling, and is not judged by it."
    yield graph("Against the ceiling", description, {_PROBE: ratio}, scales.OF_EXPECTED, 8)
    yield graph(
        "Against its own past",
        "As a share of the median of the week up to the end of this graph.",
        {_PROBE: f"{measured} / quantile_over_time(0.5, {measured}[7d] @ end())"},
        scales.OF_EXPECTED,
        8,
    )


def _sshd() -> Iterator[Panel]:
    yield graph(
        "Connections not yet logged in",
        "From the limit begin, sshd drops some new connections, and from full all of them.",
        {
            "{{listener}} now": f"gdrwatch_sshd_startups{{{NODE}}}",
            "{{listener}} peak": f"gdrwatch_sshd_startups_peak{{{NODE}}}",
            "{{listener}} limit {{bound}}": f"gdrwatch_sshd_max_startups{{{NODE}}}",
        },
        scales.COUNT,
    )
    chance = {"{{listener}}": f"gdrwatch_sshd_drop_probability{{{NODE}}}"}
    yield graph("Chance of a drop", "For the next connection.", chance, scales.DROP_CHANCE)


def _sources() -> Iterator[Panel]:
    state = f"gdrwatch_source_up{{{NODE}}} * (1 + gdrwatch_source_present{{{NODE}}})"
    partial = f"1.5 * (gdrwatch_source_up{{{NODE}}} == 1 and gdrwatch_source_gaps{{{NODE}}} > 0)"
    off = f"(gdrwatch_source_enabled{{{NODE}}} == 0) - 1"
    words = {
        "2": ("ok", scales.GOOD),
        "1.5": ("partial", scales.UNKNOWN),
        "1": ("absent", scales.PLAIN),
        "0": ("failing", scales.BAD),
        "-1": ("switched off", scales.UNKNOWN),
    }
    yield timeline(
        "Sources",
        "Absent means that there is no such hardware or software. The status page says what a partial one cannot see.",
        {"{{source}}": f"{partial} or {state} or {off}"},
        scales.Scale(words=words),
        24,
    )


def build() -> Dashboard:
    rows = {
        "Now": _now(),
        "GPUDirect RDMA": _gdr(),
        "Rails": _rails(),
        "Errors": _errors(),
        "From GPU to wire": gpu_to_wire(),
        "Probes": _probes(),
        "sshd": _sshd(),
        "What gdrwatch can see": _sources(),
    }
    status = DashboardLink("Status page").type(DashboardLinkType.LINK).url("http://${instance:raw}/").target_blank(True)
    return dashboard("Node", "One node, from GPU to wire.", node_variable(), rows).link(status)
