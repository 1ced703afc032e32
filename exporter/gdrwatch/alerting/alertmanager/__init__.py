"""Alertmanager API v2."""
