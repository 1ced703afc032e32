"""Running jobs: their settings, their logs and their start-up."""
