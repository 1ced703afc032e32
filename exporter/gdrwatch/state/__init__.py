"""What gdrwatch stores: the daemon's state file, and snapshots."""
