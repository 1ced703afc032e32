# Written by `python -m alerts.generate`. Do not edit. Your own copy is yours to change.
# Critical alerts page, and warnings are tickets. docs/prometheus.md explains the routes and the profiles.
global:
  pagerduty_url: https://events.pagerduty.com/v2/enqueue  # in the EU: https://events.eu.pagerduty.com/v2/enqueue

route:
  receiver: tickets
  # A group is one incident. The node is not in the key, so one fault across the fleet is one page.
  group_by: [alertname, job, cluster, cause, fault]
  group_wait: 1m
  group_interval: 5m
  repeat_interval: 4h
  routes:
    # Large fleet: one port or one exporter is a ticket.
    - matchers: ['alertname="GdrwatchExporterDown"']
      receiver: tickets
    - matchers: ['scope="node"', 'id=~"rdma_.+|rails_missing|bandwidth_drop"']
      receiver: tickets
    # The same fault under a whole leaf, or on a share of the nodes, is one page.
    - matchers:
        - 'alertname=~"GdrwatchLeafAffected|GdrwatchFleetAffected"'
        - 'fault=~"Gdrwatch(ExporterDown|Rdma.+|RailsMissing|BandwidthDrop)"'
      receiver: pagerduty
      group_by: [job, cluster, fault]
      group_wait: 10s
      group_interval: 1m
    # A higher share is an incident of its own, because an acknowledged one notifies nobody again.
    - matchers: ['alertname="GdrwatchFleetSeverelyAffected"']
      receiver: pagerduty
      group_wait: 10s
      group_interval: 1m

    - matchers: ['alertname="GdrwatchHeartbeat"']
      receiver: heartbeat
      group_wait: 0s
      group_interval: 1m
      repeat_interval: 50s  # under group_interval, so that no beat is skipped

    - matchers: ['alertname="GdrwatchMaintenance"']
      receiver: nobody

    - matchers: ['severity="critical"']
      receiver: pagerduty
      group_wait: 10s
      group_interval: 1m

    # Each Slurm job has an owner of its own to tell.
    - matchers: ['scope="job"', 'subject=~"slurm:.+"']
      receiver: tickets
      group_by: [job, cluster, subject]

inhibit_rules:
  # Maintenance of one node, and then of a whole cluster. Without the cluster label that means the alerts that lack it.
  - source_matchers: ['alertname="GdrwatchMaintenance"', 'instance=~".+"']
    target_matchers: ['alertname=~"Gdrwatch.+"', 'alertname!="GdrwatchMaintenance"']
    equal: [instance]
  - source_matchers: ['alertname="GdrwatchMaintenance"', 'instance=""', 'scope="cluster"']
    target_matchers: ['alertname=~"Gdrwatch.+"', 'alertname!~"GdrwatchMaintenance|GdrwatchHeartbeat"']
    equal: [cluster]

  # A port that is down explains all else about that port, such as its bandwidth, and the node's missing rail.
  - source_matchers: ['id="rdma_port_down"', 'severity="critical"']
    target_matchers: ['id=~".+"', 'id!="rdma_port_down"']
    equal: [cluster, instance, subject]
  - source_matchers: ['id=~"rdma_port_down|rails_missing"', 'severity="critical"']
    target_matchers: ['alertname="GdrwatchRailCountDiffers"']
    equal: [cluster, instance]

  # A port's own finding comes sooner and says more than the fleet's blame. A slow leaf explains its ports.
  - source_matchers: ['id=~"bandwidth_drop|probe_failed|rdma_port_down"']
    target_matchers: ['alertname="GdrwatchSlowPort"']
    equal: [cluster, instance, subject]
  - source_matchers: ['alertname="GdrwatchSlowLeaf"']
    target_matchers: ['id="bandwidth_drop"', 'cause="link"']
    equal: [cluster, leaf]

  - source_matchers: ['id="sshd_dropping"']
    target_matchers: ['id="sshd_pressure"', 'severity="warning"']
    equal: [cluster, instance, subject]

  - source_matchers: ['id="env_drift"', 'scope="job"']
    target_matchers: ['alertname="GdrwatchJobSettingsDiffer"']
    equal: [cluster, subject]

  - source_matchers: ['alertname="GdrwatchReadingsFrozen"']
    target_matchers: ['alertname="GdrwatchSourceStale"']
    equal: [cluster, instance]

receivers:
  - name: pagerduty
    pagerduty_configs:
      - routing_key_file: /etc/prometheus/pagerduty.key
        severity: critical
        client: gdrwatch
        # The first alert speaks for its group.
        description: >-
          {{ with or .Alerts.Firing .Alerts }}{{ (index . 0).Annotations.summary }}
          {{- if gt (len .) 1 }} (one of {{ len . }} alerts){{ end }}
          {{- with (index . 0).Annotations.command }}. Start with: {{ . }}{{ end }}{{ end }}
        source: '{{ or .CommonLabels.instance .CommonLabels.cluster "gdrwatch" }}'
        component: '{{ .CommonLabels.subject }}'
        class: '{{ .CommonLabels.alertname }}'
        links:
          - text: Runbook
            href: '{{ with (index .Alerts 0).Annotations.runbook_url }}{{ if match "^https?://" . }}{{ . }}{{ end }}{{ end }}'
        details:
          meaning: '{{ (index (or .Alerts.Firing .Alerts) 0).Annotations.description }}'
          command: '{{ (index (or .Alerts.Firing .Alerts) 0).Annotations.command }}'
          fix: '{{ (index (or .Alerts.Firing .Alerts) 0).Annotations.fix }}'
          runbook: '{{ (index (or .Alerts.Firing .Alerts) 0).Annotations.runbook_url }}'
          # The default lists every label of every alert, and a few hundred nodes would pass PagerDuty's size limit.
          firing: |-
            {{ range $i, $alert := .Alerts.Firing }}{{ if lt $i 50 }}{{ $alert.Annotations.summary }}
            {{ end }}{{ end }}
          resolved: ''

  # Add your chat, mail or ticket system. Until then, warnings show only on Alertmanager's own page.
  - name: tickets

  # Add a dead man's switch: a service elsewhere that pages when these calls stop.
  - name: heartbeat
    # webhook_configs:
    #   - url: https://HOST/PATH
    #     send_resolved: false

  - name: nobody
