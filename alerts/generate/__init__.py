"""Writes what follows from the catalogue of findings: rules, their unit tests and runbooks."""
