"""The operating system, handled with care: bounded reads, foreign files, child processes."""
