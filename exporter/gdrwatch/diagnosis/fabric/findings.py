"""Placeholder so that the package imports: its owner overwrites it."""
