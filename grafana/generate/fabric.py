"""The Fabric dashboard."""

from collections.abc import Iterator

from grafana_foundation_sdk.builders.dashboard import Dashboard

from grafana.generate import scales
from grafana.generate.frame import dashboard, leaf_variable
from grafana.generate.panels import Panel, graph, listing, matrix
from grafana.generate.queries import FLEET, ROWS, by_rail, by_severity, worst_nodes

_RATIO = by_rail(f'gdrwatch_probe_bandwidth_ratio{{{FLEET}, device!=""}}')
_BUSIEST = 20


def _bandwidth() -> Iterator[Panel]:
    # NaN gives a port that was never probed its grey cell; min() passes over it, and bottomk() ranks it last.
    unprobed = by_rail(f"NaN * gdrwatch_rdma_state_id{{{FLEET}}}")
    yield matrix(
        "By node and rail",
        f"Each port's worst recent probe, as a share of the expected rate, on the {ROWS} slowest nodes.",
        worst_nodes(f"min by (instance, rail) ({_RATIO} or {unprobed})"),
        "instance",
        "rail",
        scales.OF_EXPECTED,
        24,
    ).height(12)
    yield matrix(
        "By leaf and rail",
        "The median over the nodes that share a leaf label.",
        f'quantile by (leaf, rail) (0.5, label_replace({_RATIO}, "leaf", "no label", "leaf", ""))',
        "leaf",
        "rail",
        scales.OF_EXPECTED,
    )
    spread = {"worst": f"min({_RATIO})", "tenth percentile": f"quantile(0.1, {_RATIO})"}
    yield graph(
        "All ports",
        "Probes as a share of the expected rate.",
        spread | {"median": f"quantile(0.5, {_RATIO})"},
        scales.OF_EXPECTED,
    )


def _ports() -> Iterator[Panel]:
    of_ports = by_severity(f'{FLEET}, subject=~".+/[0-9]+"')
    yield listing(
        "Ports with a finding",
        f"The {ROWS} worst.",
        f"topk({ROWS}, {of_ports})",
        "instance subject id cause",
        "severity",
        scales.SEVERITY,
        24,
    )


def _congestion() -> Iterator[Panel]:
    sent = f"rate(gdrwatch_rdma_port_data_transmitted_bytes_total{{{FLEET}}}[$__rate_interval])"
    yield graph(
        "Traffic by rail",
        "Sent by all nodes. A rail far under the others is not being used.",
        {"{{device}}": f"8 * topk({_BUSIEST}, sum by (device) ({sent}))"},
        scales.BITS,
        24,
    ).interval("1m")
    for title, description, counter, scale in (
        (
            "Waiting for credit",
            "InfiniBand: ticks with data to send and no room for it.",
            "gdrwatch_rdma_port_transmit_wait_total",
            scales.PER_SECOND,
        ),
        (
            "Paused",
            "RoCE: the share of time paused, in the worst priority and direction.",
            "gdrwatch_rdma_pause_seconds_total",
            scales.PAUSED,
        ),
        (
            "Congestion notices",
            "RoCE: notices that slowed this sender.",
            "gdrwatch_rdma_rp_cnp_packets_handled_total",
            scales.PER_SECOND,
        ),
        (
            "Sequence errors",
            "Each means that packets were lost and sent again.",
            "gdrwatch_rdma_packet_sequence_errors_total",
            scales.PER_SECOND,
        ),
    ):
        rate = f"rate({counter}{{{FLEET}}}[$__rate_interval])"
        yield graph(title, description, {"worst port": f"max({rate})", "mean": f"avg({rate})"}, scale).interval("1m")
        worst = f"topk({_BUSIEST}, max by (instance, rail) ({by_rail(f'rate({counter}{{{FLEET}}}[5m])')}))"
        yield listing(f"{title}: worst ports", description, worst, "instance rail", "last 5 minutes", scale)


def build() -> Dashboard:
    rows = {"Bandwidth": _bandwidth(), "Ports": _ports(), "Congestion": _congestion()}
    return dashboard("Fabric", "Bandwidth and congestion, by node, rail and leaf.", leaf_variable(), rows)
