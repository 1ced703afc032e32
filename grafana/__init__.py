"""Grafana dashboards. Only `generate` is code."""
