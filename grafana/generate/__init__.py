"""Writes the dashboards, one module each, with grafana-foundation-sdk."""
