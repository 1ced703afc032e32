"""Programs that run as children, so that a hang or a crash stays out of the daemon."""
