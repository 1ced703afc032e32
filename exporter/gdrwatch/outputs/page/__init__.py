"""The status page. It is imported when first asked for; only `trends` is loaded with the daemon."""
