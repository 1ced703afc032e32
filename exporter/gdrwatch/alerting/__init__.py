"""The life cycle of a finding."""
