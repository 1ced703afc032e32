rule_files: [../findings.rules.yml, ../blame.rules.yml]
evaluation_interval: 1m
group_eval_order: [gdrwatch-findings, gdrwatch-blame]

# tests/fleet/test_blame.py runs the same rules on a simulated fleet.
tests:
  - name: a port that was always slow is blamed, not its partners; so it stays through failed scrapes, until a fast run
    interval: 1m
    input_series:
      - {series: 'up{job="gdrwatch", instance="n1"}', values: "1x19 0x9 1x20"}
      - {series: 'gdrwatch_fabric_port_id{job="gdrwatch", instance="n1", device="mlx5_0", port="1", rail="0"}', values: "1x19 stale _x9 1x20"}
      - {series: 'gdrwatch_fabric_result_peer_id{job="gdrwatch", instance="n1", device="mlx5_0", port="1", slot="0"}', values: "2x19 stale _x9 2x20"}
      - {series: 'gdrwatch_fabric_result_ratio{job="gdrwatch", instance="n1", device="mlx5_0", port="1", slot="0"}', values: "0.78x19 stale _x9 0.78x9 0.97x10"}
      - {series: 'gdrwatch_fabric_result_timestamp_seconds{job="gdrwatch", instance="n1", device="mlx5_0", port="1", slot="0"}', values: "100x19 stale _x9 100x20"}
      - {series: 'gdrwatch_fabric_result_peer_id{job="gdrwatch", instance="n1", device="mlx5_0", port="1", slot="1"}', values: "3x19 stale _x9 3x20"}
      - {series: 'gdrwatch_fabric_result_ratio{job="gdrwatch", instance="n1", device="mlx5_0", port="1", slot="1"}', values: "0.78x19 stale _x9 0.78x20"}
      - {series: 'gdrwatch_fabric_result_timestamp_seconds{job="gdrwatch", instance="n1", device="mlx5_0", port="1", slot="1"}', values: "100x19 stale _x9 100x20"}
      - {series: 'gdrwatch_fabric_result_peer_id{job="gdrwatch", instance="n1", device="mlx5_0", port="1", slot="2"}', values: "4x19 stale _x9 4x20"}
      - {series: 'gdrwatch_fabric_result_ratio{job="gdrwatch", instance="n1", device="mlx5_0", port="1", slot="2"}', values: "0.78x19 stale _x9 0.78x20"}
      - {series: 'gdrwatch_fabric_result_timestamp_seconds{job="gdrwatch", instance="n1", device="mlx5_0", port="1", slot="2"}', values: "100x19 stale _x9 100x20"}
      - {series: 'gdrwatch_fabric_port_id{job="gdrwatch", instance="n2", device="mlx5_0", port="1", rail="0"}', values: "2x50"}
      - {series: 'gdrwatch_fabric_result_peer_id{job="gdrwatch", instance="n2", device="mlx5_0", port="1", slot="0"}', values: "1x50"}
      - {series: 'gdrwatch_fabric_result_timestamp_seconds{job="gdrwatch", instance="n2", device="mlx5_0", port="1", slot="0"}', values: "100x50"}
      - {series: 'gdrwatch_fabric_result_ratio{job="gdrwatch", instance="n2", device="mlx5_0", port="1", slot="0"}', values: "0.78x50"}
      - {series: 'gdrwatch_fabric_result_ratio{job="gdrwatch", instance="n2", device="mlx5_0", port="1", slot="1"}', values: "0.97x50"}
      - {series: 'gdrwatch_fabric_result_ratio{job="gdrwatch", instance="n2", device="mlx5_0", port="1", slot="2"}', values: "0.98x50"}
      - {series: 'gdrwatch_fabric_port_id{job="gdrwatch", instance="n3", device="mlx5_0", port="1", rail="0"}', values: "3x50"}
      - {series: 'gdrwatch_fabric_result_peer_id{job="gdrwatch", instance="n3", device="mlx5_0", port="1", slot="0"}', values: "1x50"}
      - {series: 'gdrwatch_fabric_result_timestamp_seconds{job="gdrwatch", instance="n3", device="mlx5_0", port="1", slot="0"}', values: "100x50"}
      - {series: 'gdrwatch_fabric_result_ratio{job="gdrwatch", instance="n3", device="mlx5_0", port="1", slot="0"}', values: "0.78x50"}
      - {series: 'gdrwatch_fabric_result_ratio{job="gdrwatch", instance="n3", device="mlx5_0", port="1", slot="1"}', values: "0.97x50"}
      - {series: 'gdrwatch_fabric_result_ratio{job="gdrwatch", instance="n3", device="mlx5_0", port="1", slot="2"}', values: "0.98x50"}
      - {series: 'gdrwatch_fabric_port_id{job="gdrwatch", instance="n4", device="mlx5_0", port="1", rail="0"}', values: "4x50"}
      - {series: 'gdrwatch_fabric_result_peer_id{job="gdrwatch", instance="n4", device="mlx5_0", port="1", slot="0"}', values: "1x50"}
      - {series: 'gdrwatch_fabric_result_timestamp_seconds{job="gdrwatch", instance="n4", device="mlx5_0", port="1", slot="0"}', values: "100x50"}
      - {series: 'gdrwatch_fabric_result_ratio{job="gdrwatch", instance="n4", device="mlx5_0", port="1", slot="0"}', values: "0.78x50"}
      - {series: 'gdrwatch_fabric_result_ratio{job="gdrwatch", instance="n4", device="mlx5_0", port="1", slot="1"}', values: "0.97x50"}
      - {series: 'gdrwatch_fabric_result_ratio{job="gdrwatch", instance="n4", device="mlx5_0", port="1", slot="2"}', values: "0.98x50"}
      - {series: 'gdrwatch_fabric_result_ratio{job="gdrwatch", instance="n5", device="mlx5_0", port="1", slot="0"}', values: "0.97x50"}
    alert_rule_test:
      - {eval_time: 10m, alertname: GdrwatchSlowPort, exp_alerts: []}
      - eval_time: 18m
        alertname: GdrwatchSlowPort
        exp_alerts: &port
          - exp_labels: {job: gdrwatch, instance: n1, device: mlx5_0, port: "1", rail: "0", subject: mlx5_0/1, severity: warning}
            exp_annotations:
              summary: mlx5_0/1 on n1 is slow with 3 peers that are otherwise fine
              description: The fault is in this port, its cable or its switch port. Jobs that use the node run at its pace.
              command: sudo gdrwatch baseline mlx5_0/1
              runbook_url: docs/runbooks/GdrwatchSlowPort.md
      - {eval_time: 28m, alertname: GdrwatchSlowPort, exp_alerts: *port}
      - {eval_time: 44m, alertname: GdrwatchSlowPort, exp_alerts: []}

  - name: three failing ports of one leaf are that leaf's fault, even when two nodes share an id
    interval: 1m
    input_series:
      - {series: 'gdrwatch_fabric_port_id{job="gdrwatch", instance="n1", device="mlx5_0", port="1", rail="0", member_leaf="l1"}', values: "1x20"}
      - {series: 'gdrwatch_fabric_result_ok{job="gdrwatch", instance="n1", device="mlx5_0", port="1", slot="0"}', values: "0x20"}
      - {series: 'gdrwatch_fabric_result_ok{job="gdrwatch", instance="n1", device="mlx5_0", port="1", slot="1"}', values: "0x20"}
      - {series: 'gdrwatch_fabric_result_ok{job="gdrwatch", instance="n1", device="mlx5_0", port="1", slot="2"}', values: "0x20"}
      - {series: 'gdrwatch_fabric_result_timestamp_seconds{job="gdrwatch", instance="n1", device="mlx5_0", port="1", slot="0"}', values: "100x20"}
      - {series: 'gdrwatch_fabric_port_id{job="gdrwatch", instance="n2", device="mlx5_0", port="1", rail="0", member_leaf="l1"}', values: "2x20"}
      - {series: 'gdrwatch_fabric_result_ok{job="gdrwatch", instance="n2", device="mlx5_0", port="1", slot="0"}', values: "0x20"}
      - {series: 'gdrwatch_fabric_result_ok{job="gdrwatch", instance="n2", device="mlx5_0", port="1", slot="1"}', values: "0x20"}
      - {series: 'gdrwatch_fabric_result_ok{job="gdrwatch", instance="n2", device="mlx5_0", port="1", slot="2"}', values: "0x20"}
      - {series: 'gdrwatch_fabric_result_timestamp_seconds{job="gdrwatch", instance="n2", device="mlx5_0", port="1", slot="0"}', values: "100x20"}
      - {series: 'gdrwatch_fabric_port_id{job="gdrwatch", instance="n3", device="mlx5_0", port="1", rail="0", member_leaf="l1"}', values: "3x20"}
      - {series: 'gdrwatch_fabric_result_ok{job="gdrwatch", instance="n3", device="mlx5_0", port="1", slot="0"}', values: "0x20"}
      - {series: 'gdrwatch_fabric_result_ok{job="gdrwatch", instance="n3", device="mlx5_0", port="1", slot="1"}', values: "0x20"}
      - {series: 'gdrwatch_fabric_result_ok{job="gdrwatch", instance="n3", device="mlx5_0", port="1", slot="2"}', values: "0x20"}
      - {series: 'gdrwatch_fabric_result_timestamp_seconds{job="gdrwatch", instance="n3", device="mlx5_0", port="1", slot="0"}', values: "100x20"}
      - {series: 'gdrwatch_fabric_result_peer_id{job="gdrwatch", instance="n1", device="mlx5_0", port="1", slot="0"}', values: "4x20"}
      - {series: 'gdrwatch_fabric_result_peer_id{job="gdrwatch", instance="n1", device="mlx5_0", port="1", slot="1"}', values: "5x20"}
      - {series: 'gdrwatch_fabric_result_peer_id{job="gdrwatch", instance="n1", device="mlx5_0", port="1", slot="2"}', values: "6x20"}
      - {series: 'gdrwatch_fabric_result_timestamp_seconds{job="gdrwatch", instance="n1", device="mlx5_0", port="1", slot="1"}', values: "100x20"}
      - {series: 'gdrwatch_fabric_port_id{job="gdrwatch", instance="n4", device="mlx5_0", port="1", rail="0", member_leaf="l2"}', values: "4x20"}
      - {series: 'gdrwatch_fabric_port_id{job="gdrwatch", instance="n5", device="mlx5_0", port="1", rail="0", member_leaf="l3"}', values: "5x20"}
      - {series: 'gdrwatch_fabric_port_id{job="gdrwatch", instance="n6", device="mlx5_0", port="1", rail="0", member_leaf="l4"}', values: "5x20"}
    alert_rule_test:
      - {eval_time: 10m, alertname: GdrwatchSlowLeaf, exp_alerts: []}
      - {eval_time: 18m, alertname: GdrwatchSlowPort, exp_alerts: []}
      - eval_time: 18m
        alertname: GdrwatchSlowLeaf
        exp_alerts:
          - exp_labels: {job: gdrwatch, leaf: l1, severity: critical}
            exp_annotations:
              summary: Probes through l1 are slow on 1 of its rails
              description: Many of one leaf's nodes are slow with many peers. Suspect the switch or its uplinks, not the nodes.
              command: amtool alert query alertname=GdrwatchBandwidthDrop
              runbook_url: docs/runbooks/GdrwatchSlowLeaf.md

  - name: three nodes on each side name a pair of leaves, by the targets' labels, until a newer result is good
    interval: 1m
    input_series:
      - {series: 'gdrwatch_fabric_port_id{job="gdrwatch", instance="n1", device="mlx5_0", port="1", rail="0", leaf="l1"}', values: "1x30"}
      - {series: 'gdrwatch_fabric_result_peer_id{job="gdrwatch", instance="n1", device="mlx5_0", port="1", slot="0", leaf="l1"}', values: "4x30"}
      - {series: 'gdrwatch_fabric_result_ok{job="gdrwatch", instance="n1", device="mlx5_0", port="1", slot="0", leaf="l1"}', values: "0x30"}
      - {series: 'gdrwatch_fabric_result_timestamp_seconds{job="gdrwatch", instance="n1", device="mlx5_0", port="1", slot="0", leaf="l1"}', values: "100x30"}
      - {series: 'gdrwatch_fabric_port_id{job="gdrwatch", instance="n2", device="mlx5_0", port="1", rail="0", leaf="l1"}', values: "2x30"}
      - {series: 'gdrwatch_fabric_result_peer_id{job="gdrwatch", instance="n2", device="mlx5_0", port="1", slot="0", leaf="l1"}', values: "5x30"}
      - {series: 'gdrwatch_fabric_result_ok{job="gdrwatch", instance="n2", device="mlx5_0", port="1", slot="0", leaf="l1"}', values: "0x30"}
      - {series: 'gdrwatch_fabric_result_timestamp_seconds{job="gdrwatch", instance="n2", device="mlx5_0", port="1", slot="0", leaf="l1"}', values: "100x30"}
      - {series: 'gdrwatch_fabric_port_id{job="gdrwatch", instance="n3", device="mlx5_0", port="1", rail="0", leaf="l1"}', values: "3x30"}
      - {series: 'gdrwatch_fabric_result_peer_id{job="gdrwatch", instance="n3", device="mlx5_0", port="1", slot="0", leaf="l1"}', values: "6x30"}
      - {series: 'gdrwatch_fabric_result_ok{job="gdrwatch", instance="n3", device="mlx5_0", port="1", slot="0", leaf="l1"}', values: "0x30"}
      - {series: 'gdrwatch_fabric_result_timestamp_seconds{job="gdrwatch", instance="n3", device="mlx5_0", port="1", slot="0", leaf="l1"}', values: "100x30"}
      - {series: 'gdrwatch_fabric_port_id{job="gdrwatch", instance="n4", device="mlx5_0", port="1", rail="0", leaf="l2"}', values: "4x30"}
      - {series: 'gdrwatch_fabric_result_peer_id{job="gdrwatch", instance="n4", device="mlx5_0", port="1", slot="0", leaf="l2"}', values: "1x30"}
      - {series: 'gdrwatch_fabric_result_ok{job="gdrwatch", instance="n4", device="mlx5_0", port="1", slot="0", leaf="l2"}', values: "0x30"}
      - {series: 'gdrwatch_fabric_result_timestamp_seconds{job="gdrwatch", instance="n4", device="mlx5_0", port="1", slot="0", leaf="l2"}', values: "100x30"}
      - {series: 'gdrwatch_fabric_port_id{job="gdrwatch", instance="n5", device="mlx5_0", port="1", rail="0", leaf="l2"}', values: "5x30"}
      - {series: 'gdrwatch_fabric_result_peer_id{job="gdrwatch", instance="n5", device="mlx5_0", port="1", slot="0", leaf="l2"}', values: "2x30"}
      - {series: 'gdrwatch_fabric_result_ok{job="gdrwatch", instance="n5", device="mlx5_0", port="1", slot="0", leaf="l2"}', values: "0x30"}
      - {series: 'gdrwatch_fabric_result_timestamp_seconds{job="gdrwatch", instance="n5", device="mlx5_0", port="1", slot="0", leaf="l2"}', values: "100x30"}
      - {series: 'gdrwatch_fabric_port_id{job="gdrwatch", instance="n6", device="mlx5_0", port="1", rail="0", leaf="l2"}', values: "6x30"}
      - {series: 'gdrwatch_fabric_result_peer_id{job="gdrwatch", instance="n6", device="mlx5_0", port="1", slot="0", leaf="l2"}', values: "3x30"}
      - {series: 'gdrwatch_fabric_result_ok{job="gdrwatch", instance="n6", device="mlx5_0", port="1", slot="0", leaf="l2"}', values: "0x30"}
      - {series: 'gdrwatch_fabric_result_timestamp_seconds{job="gdrwatch", instance="n6", device="mlx5_0", port="1", slot="0", leaf="l2"}', values: "100x30"}
      - {series: 'gdrwatch_fabric_port_id{job="gdrwatch", instance="n7", device="mlx5_0", port="1", rail="0", leaf="l1"}', values: "7x30"}
      - {series: 'gdrwatch_fabric_result_peer_id{job="gdrwatch", instance="n7", device="mlx5_0", port="1", slot="0", leaf="l1"}', values: "4x30"}
      - {series: 'gdrwatch_fabric_result_timestamp_seconds{job="gdrwatch", instance="n7", device="mlx5_0", port="1", slot="0", leaf="l1"}', values: "50x19 200x10"}
    alert_rule_test:
      - {eval_time: 18m, alertname: GdrwatchSlowLeaf, exp_alerts: []}
      - eval_time: 18m
        alertname: GdrwatchSlowLeafPair
        exp_alerts:
          - exp_labels: {job: gdrwatch, leaf: l1, peer_leaf: l2, severity: warning}
            exp_annotations:
              summary: Probes between l1 and l2 are slow on 1 of their rails
              description: Neither leaf is slow as a whole. Suspect the spine or the links on the routes between the two.
              command: amtool alert query alertname=GdrwatchBandwidthDrop
              runbook_url: docs/runbooks/GdrwatchSlowLeafPair.md
          - exp_labels: {job: gdrwatch, leaf: l2, peer_leaf: l1, severity: warning}
            exp_annotations:
              summary: Probes between l2 and l1 are slow on 1 of their rails
              description: Neither leaf is slow as a whole. Suspect the spine or the links on the routes between the two.
              command: amtool alert query alertname=GdrwatchBandwidthDrop
              runbook_url: docs/runbooks/GdrwatchSlowLeafPair.md
      - {eval_time: 24m, alertname: GdrwatchSlowLeafPair, exp_alerts: []}

  - name: a list that cannot be read, or that lacks the node; a node with no list only answers
    interval: 1m
    input_series:
      - {series: 'gdrwatch_fabric_member_sources_up{job="gdrwatch", instance="n1"}', values: "0x40"}
      - {series: 'gdrwatch_fabric_listed{job="gdrwatch", instance="n2"}', values: "0x40"}
      - {series: 'gdrwatch_fabric_members{job="gdrwatch", instance="n2"}', values: "8x40"}
      - {series: 'gdrwatch_fabric_listed{job="gdrwatch", instance="n3"}', values: "0x40"}
      - {series: 'gdrwatch_fabric_members{job="gdrwatch", instance="n3"}', values: "0x40"}
    alert_rule_test:
      - {eval_time: 20m, alertname: GdrwatchMemberListUnusable, exp_alerts: []}
      - eval_time: 34m
        alertname: GdrwatchMemberListUnusable
        exp_alerts:
          - exp_labels: {job: gdrwatch, instance: n1, severity: warning}
            exp_annotations:
              summary: n1 cannot read its list of peers, or is not in it
              description: The node probes an old list of peers, or none, so a slow rail may go unnoticed.
              command: journalctl -u gdrwatch -g members
              runbook_url: docs/runbooks/GdrwatchMemberListUnusable.md
          - exp_labels: {job: gdrwatch, instance: n2, severity: warning}
            exp_annotations:
              summary: n2 cannot read its list of peers, or is not in it
              description: The node probes an old list of peers, or none, so a slow rail may go unnoticed.
              command: journalctl -u gdrwatch -g members
              runbook_url: docs/runbooks/GdrwatchMemberListUnusable.md
