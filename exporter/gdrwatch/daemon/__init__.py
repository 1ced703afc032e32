"""Wiring: runs the sources, feeds diagnosis, and hands the result to the outputs."""
