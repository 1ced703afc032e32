"""The `gdrwatch` command, one module a subcommand."""
