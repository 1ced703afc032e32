rule_files: [../findings.rules.yml, ../fleet.rules.yml]
evaluation_interval: 1m
group_eval_order: [gdrwatch-findings, gdrwatch-roll-ups, gdrwatch-drift, gdrwatch-jobs]

tests:
  - name: two nodes are no share; three of sixteen are; a fourth makes a quarter
    interval: 1m
    input_series:
      - {series: 'up{job="gdrwatch", instance="n01", leaf="l1"}', values: "1x12"}
      - {series: 'up{job="gdrwatch", instance="n02", leaf="l1"}', values: "1x12"}
      - {series: 'up{job="gdrwatch", instance="n03", leaf="l1"}', values: "1x12"}
      - {series: 'up{job="gdrwatch", instance="n04", leaf="l1"}', values: "1x12"}
      - {series: 'up{job="gdrwatch", instance="n05", leaf="l2"}', values: "1x12"}
      - {series: 'up{job="gdrwatch", instance="n06", leaf="l2"}', values: "1x12"}
      - {series: 'up{job="gdrwatch", instance="n07", leaf="l2"}', values: "1x12"}
      - {series: 'up{job="gdrwatch", instance="n08", leaf="l2"}', values: "1x12"}
      - {series: 'up{job="gdrwatch", instance="n09", leaf="l2"}', values: "1x12"}
      - {series: 'up{job="gdrwatch", instance="n10", leaf="l2"}', values: "1x12"}
      - {series: 'up{job="gdrwatch", instance="n11", leaf="l2"}', values: "1x12"}
      - {series: 'up{job="gdrwatch", instance="n12", leaf="l2"}', values: "1x12"}
      - {series: 'up{job="gdrwatch", instance="n13", leaf="l2"}', values: "1x12"}
      - {series: 'up{job="gdrwatch", instance="n14", leaf="l2"}', values: "1x12"}
      - {series: 'up{job="gdrwatch", instance="n15", leaf="l2"}', values: "1x12"}
      - {series: 'up{job="gdrwatch", instance="n16", leaf="l2"}', values: "1x12"}
      - {series: 'gdrwatch_finding{job="gdrwatch", instance="n01", id="rdma_port_down", severity="critical", scope="node", subject="mlx5_0/1", leaf="l1"}', values: "1x12"}
      - {series: 'gdrwatch_finding{job="gdrwatch", instance="n01", id="rdma_port_down", severity="critical", scope="node", subject="mlx5_1/1", leaf="l1"}', values: "1x12"}
      - {series: 'gdrwatch_finding{job="gdrwatch", instance="n02", id="rdma_port_down", severity="critical", scope="node", subject="mlx5_0/1", leaf="l1"}', values: "1x12"}
      - {series: 'gdrwatch_finding{job="gdrwatch", instance="n03", id="rdma_port_down", severity="critical", scope="node", subject="mlx5_0/1", leaf="l1"}', values: "_x4 1x8"}
      - {series: 'gdrwatch_finding{job="gdrwatch", instance="n05", id="rdma_port_down", severity="critical", scope="node", subject="mlx5_0/1", leaf="l2"}', values: "_x8 1x4"}
    alert_rule_test:
      - {eval_time: 3m, alertname: GdrwatchLeafAffected, exp_alerts: []}
      - {eval_time: 3m, alertname: GdrwatchFleetAffected, exp_alerts: []}
      - eval_time: 7m
        alertname: GdrwatchFleetAffected
        exp_alerts:
          - exp_labels: {job: gdrwatch, fault: GdrwatchRdmaPortDown, severity: warning}
            exp_annotations:
              summary: GdrwatchRdmaPortDown on 18.75% of the nodes, such as n01
              description: Many nodes have the same critical fault. Suspect what they share, such as a rollout or a switch.
              command: amtool alert query alertname=GdrwatchRdmaPortDown
              runbook_url: docs/runbooks/GdrwatchFleetAffected.md
      - {eval_time: 7m, alertname: GdrwatchFleetSeverelyAffected, exp_alerts: []}
      - eval_time: 11m
        alertname: GdrwatchLeafAffected
        exp_alerts:
          - exp_labels: {job: gdrwatch, leaf: l1, fault: GdrwatchRdmaPortDown, severity: warning}
            exp_annotations:
              summary: GdrwatchRdmaPortDown on 75% of the nodes under l1, such as n01
              description: Many nodes of one leaf have the same critical fault. Suspect the switch, or the rack's power.
              command: amtool alert query alertname=GdrwatchRdmaPortDown
              runbook_url: docs/runbooks/GdrwatchLeafAffected.md
      - eval_time: 11m
        alertname: GdrwatchFleetSeverelyAffected
        exp_alerts:
          - exp_labels: {job: gdrwatch, fault: GdrwatchRdmaPortDown, severity: warning}
            exp_annotations:
              summary: GdrwatchRdmaPortDown has spread to 25% of the nodes, such as n01
              description: A quarter of the fleet or more has the same critical fault. Stop any rollout.
              command: amtool alert query alertname=GdrwatchRdmaPortDown
              runbook_url: docs/runbooks/GdrwatchFleetSeverelyAffected.md

  - name: warnings, jobs and unlike faults do not add up
    interval: 1m
    input_series:
      - {series: 'up{job="gdrwatch", instance="a", leaf="l1"}', values: "1x5"}
      - {series: 'up{job="gdrwatch", instance="b", leaf="l1"}', values: "1x5"}
      - {series: 'up{job="gdrwatch", instance="c", leaf="l1"}', values: "1x5"}
      - {series: 'gdrwatch_finding{job="gdrwatch", instance="a", id="gdr_disabled", severity="warning", scope="node", subject="host", leaf="l1"}', values: "1x5"}
      - {series: 'gdrwatch_finding{job="gdrwatch", instance="b", id="gdr_disabled", severity="warning", scope="node", subject="host", leaf="l1"}', values: "1x5"}
      - {series: 'gdrwatch_finding{job="gdrwatch", instance="c", id="gdr_disabled", severity="warning", scope="node", subject="host", leaf="l1"}', values: "1x5"}
      - {series: 'gdrwatch_finding{job="gdrwatch", instance="a", id="gdr_disabled", severity="critical", scope="job", subject="pgid:1", leaf="l1"}', values: "1x5"}
      - {series: 'gdrwatch_finding{job="gdrwatch", instance="b", id="gdr_disabled", severity="critical", scope="job", subject="pgid:1", leaf="l1"}', values: "1x5"}
      - {series: 'gdrwatch_finding{job="gdrwatch", instance="c", id="gdr_disabled", severity="critical", scope="job", subject="pgid:1", leaf="l1"}', values: "1x5"}
      - {series: 'gdrwatch_finding{job="gdrwatch", instance="a", id="rdma_port_down", severity="critical", scope="node", subject="mlx5_0/1", leaf="l1"}', values: "1x5"}
      - {series: 'gdrwatch_finding{job="gdrwatch", instance="b", id="rdma_port_down", severity="critical", scope="node", subject="mlx5_0/1", leaf="l1"}', values: "1x5"}
      - {series: 'gdrwatch_finding{job="gdrwatch", instance="c", id="sshd_dropping", severity="critical", scope="node", subject="22", leaf="l1"}', values: "1x5"}
    alert_rule_test:
      - {eval_time: 5m, alertname: GdrwatchLeafAffected, exp_alerts: []}
      - {eval_time: 5m, alertname: GdrwatchFleetAffected, exp_alerts: []}
      - {eval_time: 5m, alertname: GdrwatchFleetSeverelyAffected, exp_alerts: []}
