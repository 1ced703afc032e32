"""What a client accepts."""

import functools

from gdrwatch.outputs.exposition import Format


@functools.lru_cache(maxsize=16)
def negotiate(accept: str, accept_encoding: str) -> tuple[Format, bool]:
    """The format of metrics to send, and whether gzip may be used."""
    types, encodings = _weights(accept), _weights(accept_encoding)
    open_metrics = types.get("application/openmetrics-text", 0.0)
    form = Format.OPENMETRICS if open_metrics > 0 and open_metrics >= types.get("text/plain", 0.0) else Format.TEXT
    return form, encodings.get("gzip", encodings.get("*", 0.0)) > 0


def _weights(header: str) -> dict[str, float]:
    weights: dict[str, float] = {}
    for entry in header.lower().split(","):
        name, *parameters = (part.strip() for part in entry.split(";"))
        try:
            weight = next((float(part[2:]) for part in parameters if part.startswith("q=")), 1.0)
        except ValueError:
            weight = 0.0
        weights[name] = max(weight, weights.get(name, 0.0))
    return weights
