"""Alertmanager profiles: alertmanager.yml with more routes in front of its own."""

from alerts.generate.yaml_text import NOTICE

_ROUTES_BEGIN = "    # A profile's routes go here.\n"

_LARGE_FLEET = """\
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
"""

_FIRST_WEEK = """\
    # First week: what would have paged is a ticket.
    - matchers: ['severity="critical"']
      receiver: tickets
"""


def profiles(default: str) -> dict[str, str]:
    before, after = default.split(_ROUTES_BEGIN)
    return {
        name: f"# {NOTICE} Your own copy is yours to change.\n{before}{routes}\n{after}"
        for name, routes in (("large-fleet", _LARGE_FLEET), ("first-week", _FIRST_WEEK))
    }
