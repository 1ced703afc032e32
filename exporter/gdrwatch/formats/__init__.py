"""Pure parsers: text or bytes in, records out."""
