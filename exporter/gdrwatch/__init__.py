"""gdrwatch. Every module in this package is private; docs/compatibility.md lists what is public."""

__version__ = "0.1.0"
