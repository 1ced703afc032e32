"""Metric families, one module a subject, collected in `index`."""
