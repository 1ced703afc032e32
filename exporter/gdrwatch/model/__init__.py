"""Frozen records, and the catalogue of findings. Imports nothing else from gdrwatch."""
