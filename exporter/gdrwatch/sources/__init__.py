"""Passive readers, one subject a module."""
