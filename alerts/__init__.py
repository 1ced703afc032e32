"""Prometheus rules and Alertmanager routes. Only `generate` is code."""
