"""The Fabric dashboard."""

from collections.abc import Iterator
from dataclasses import replace

from grafana_foundation_sdk.builders.dashboard import Dashboard

from grafana.generate import scales
from grafana.generate.frame import dashboard, leaf_variable
from grafana.generate.panels import Panel, graph, listing, matrix, ranked_matrix
from grafana.generate.queries import FLEET, ROWS, by_rail, by_severity, rail_ratios, worst_nodes

_RATIO = rail_ratios()
_BUSIEST = 20
_PAIRS = 400


def _bandwidth() -> Iterator[Panel]:
    # NaN gives a port that was never probed its grey cell; min() passes over it, and bottomk() ranks it last.
    unprobed = by_rail(f"NaN * gdrwatch_rdma_state_id{{{FLEET}}}")
    yield ranked_matrix(
        "By node and rail",
        f"Each port's worst recent probe, as a share of the expected rate, on the {ROWS} slowest nodes. Down reads 0.",
        worst_nodes(f"min by (instance, rail) ({_RATIO} or {unprobed})"),
        "instance",
        "rail",
        scales.OF_EXPECTED,
        24,
    ).height(12)
    yield ranked_matrix(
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
        replace(scales.OF_EXPECTED, lines=scales.WORST),
    )


def _labelled(expression: str, **labels: str) -> str:
    for name, text in labels.items():
        expression = f'label_replace({expression}, "{name}", "{text}", "", "")'
    return expression


def _between_leaves() -> str:
    """Each result joined to its port, and by the peer's id to the peer's port, as in alerts/blame.rules.yml."""
    port, result = "job, cluster, instance, device, port", "job, cluster, instance, device, port, slot"
    ids = 'gdrwatch_fabric_port_id{job=~"$job", cluster=~"$cluster"}'
    everyone = f'label_replace({ids}, "leaf", "$1", "member_leaf", "(.+)")'
    peers = f'label_join(count_values by (job, cluster, leaf) ("peer", {everyone}) ^ 0, "peer_leaf", "", "leaf")'
    joined = (
        f'count_values by ({result}) ("peer", gdrwatch_fabric_result_peer_id{{{FLEET}}})'
        f" * on ({result}) group_left () max by ({result}) (gdrwatch_fabric_result_ratio{{{FLEET}}})"
        f" * on ({port}) group_left (leaf, rail) topk by ({port}) (1, {everyone} ^ 0)"
        f" * on (job, cluster, peer) group_left (peer_leaf) topk by (job, cluster, peer) (1, {peers})"
    )
    worst_rail = f"min by (leaf, peer_leaf) (quantile by (leaf, peer_leaf, rail) (0.5, {joined}))"
    unknown = _labelled("vector(NaN)", leaf="unknown", peer_leaf="unknown")
    return f"bottomk({_PAIRS}, {worst_rail}) or on () {unknown}"


def _blamed() -> str:
    def raised(name: str, separator: str, *parts: str) -> str:
        alerts = f'ALERTS{{{FLEET}, alertname="{name}"}}'
        sources = ", ".join(f'"{part}"' for part in parts)
        return f'label_join({alerts}, "subject", "{separator}", {sources})'

    kinds = {
        "port": raised("GdrwatchSlowPort", " ", "instance", "subject"),
        "leaf": raised("GdrwatchSlowLeaf", "", "leaf"),
        "pair of leaves": raised("GdrwatchSlowLeafPair", " to ", "leaf", "peer_leaf"),
        "unknown": _labelled(f"absent(gdrwatch_fabric_port_id{{{FLEET}}})", subject="no node has probed with a peer"),
    }
    return " or ".join(f"topk({ROWS}, {_labelled(query, kind=kind)})" for kind, query in kinds.items())


def _blame() -> Iterator[Panel]:
    yield matrix(
        "By pair of leaves",
        f"The median of the latest probes between two leaves, on their worst rail, for the {_PAIRS} slowest pairs.",
        _between_leaves(),
        "leaf",
        "peer_leaf",
        scales.OF_EXPECTED,
    )
    yield listing(
        "Blamed",
        "The ports, leaves and pairs of leaves with an alert, pending or firing. It needs blame.rules.yml.",
        _blamed(),
        "kind subject",
        None,
        scales.COUNT,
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
    rows = {"Bandwidth": _bandwidth(), "Blame": _blame(), "Ports": _ports(), "Congestion": _congestion()}
    return dashboard("Fabric", "Bandwidth and congestion, by node, rail and leaf.", leaf_variable(), rows)
