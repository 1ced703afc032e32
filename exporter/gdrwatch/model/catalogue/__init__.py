"""Each finding, defined once: one module a subject, collected in `index`."""
