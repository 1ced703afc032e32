"""The HTTP routes. A request is answered from the latest report and never waits for a source."""

import contextlib
import errno
import functools
import socket
from collections.abc import AsyncIterator, Callable

from aiohttp import web

from gdrwatch.model.facts import SourceState
from gdrwatch.model.report import Report
from gdrwatch.outputs.documents import report_document
from gdrwatch.outputs.exposition import Exposition, Format
from gdrwatch.outputs.metrics.index import COLLECTORS

_INDEX = b"""<!doctype html>
<html lang="en"><meta charset="utf-8"><title>gdrwatch</title>
<h1>gdrwatch</h1>
<ul>
<li><a href="metrics">Metrics</a>
<li><a href="api/v1/findings">Findings, verdicts and sources</a>
<li><a href="-/healthy">Healthy</a>
<li><a href="-/ready">Ready</a>
</ul>
"""


class ListenError(Exception):
    pass


def listen(address: str) -> socket.socket:
    """Bind `:port`, `host:port` or `[v6]:port`. With no host, on every IPv4 and IPv6 address."""
    host, colon, port = address.rpartition(":")
    if not colon or not port.isascii() or not port.isdigit() or int(port[:6]) > 65535:
        raise ListenError(f"--web.listen-address must look like :9400, 127.0.0.1:9400 or [::1]:9400, not {address!r}")
    host = host.removeprefix("[").removesuffix("]")
    both = not host and socket.has_dualstack_ipv6()
    try:
        family = socket.AF_INET6 if both or ":" in host else socket.AF_INET
        return socket.create_server((host, int(port)), family=family, dualstack_ipv6=both, backlog=512)
    except (OSError, UnicodeError, TypeError) as error:
        if isinstance(error, OSError) and error.errno == errno.EADDRINUSE:
            raise ListenError(
                f"port {port} is already in use. dcgm-exporter also defaults to 9400; "
                "choose another port with --web.listen-address, such as --web.listen-address=:9401"
            ) from None
        raise ListenError(f"cannot listen on {address} (--web.listen-address): {error}") from None


class Site:
    def __init__(self, healthy: Callable[[], bool]) -> None:
        self._healthy = healthy
        self._exposition = Exposition(COLLECTORS)
        self._report: Report | None = None
        self._ready = False
        self._routes: dict[str, Callable[[web.BaseRequest], web.Response]] = {
            "/": lambda _: web.Response(body=_INDEX, content_type="text/html", charset="utf-8"),
            "/metrics": self._metrics,
            "/api/v1/findings": self._findings,
            "/-/healthy": lambda _: _status(self._healthy(), "healthy", "the diagnosis loop has stalled"),
            "/-/ready": lambda _: _status(self._ready, "ready", "some sources have not answered yet"),
        }

    def show(self, report: Report) -> None:
        self._exposition.update(report)
        self._report = report
        self._ready = self._ready or all(reading.state is not SourceState.PENDING for reading in report.facts)

    @contextlib.asynccontextmanager
    async def serving(self, listener: socket.socket) -> AsyncIterator[None]:
        runner = web.ServerRunner(web.Server(self._handle, access_log=None), shutdown_timeout=0.5)
        await runner.setup()
        try:
            await web.SockSite(runner, listener, backlog=512).start()
            yield
        finally:
            await runner.cleanup()

    async def _handle(self, request: web.BaseRequest) -> web.Response:
        route = self._routes.get(request.path)
        if route is None:
            return web.Response(status=404, text="not found; the metrics are at /metrics\n")
        if request.method not in ("GET", "HEAD"):
            return web.Response(status=405, text="only GET and HEAD\n", headers={"Allow": "GET, HEAD"})
        return route(request)

    def _metrics(self, request: web.BaseRequest) -> web.Response:
        if not self._healthy():
            # Old readings must not pass for new ones; a failed scrape sets `up` to 0.
            return _status(False, "", "the diagnosis loop has stalled")
        form, compressed = _negotiate(request.headers.get("Accept", ""), request.headers.get("Accept-Encoding", ""))
        headers = {"Content-Type": form.value, "Vary": "Accept, Accept-Encoding"}
        if compressed:
            headers["Content-Encoding"] = "gzip"
        return web.Response(body=self._exposition.body(form, compressed), headers=headers)

    def _findings(self, _: web.BaseRequest) -> web.Response:
        assert self._report is not None
        return web.Response(body=report_document(self._report), content_type="application/json")


def _status(good: bool, yes: str, no: str) -> web.Response:
    return web.Response(status=200 if good else 503, text=f"{yes if good else no}\n")


@functools.lru_cache(maxsize=16)
def _negotiate(accept: str, accept_encoding: str) -> tuple[Format, bool]:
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
