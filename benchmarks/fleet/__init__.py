"""A simulated fleet, run through the real pairing, history, metrics and Prometheus rules."""
