"""The socket of --web.listen-address."""

import errno
import socket


class ListenError(Exception):
    pass


def listen(address: str) -> socket.socket:
    """Bind `:port`, `host:port` or `[v6]:port`. With no host or `[::]`, on every IPv4 and IPv6 address."""
    host, colon, port = address.rpartition(":")
    if not colon or not port.isascii() or not port.isdigit() or int(port[:6]) > 65535:
        raise ListenError(f"--web.listen-address must look like :9400, 127.0.0.1:9400 or [::1]:9400, not {address!r}")
    host = host.removeprefix("[").removesuffix("]")
    both = host in ("", "::") and socket.has_dualstack_ipv6()
    try:
        family = socket.AF_INET6 if both or ":" in host else socket.AF_INET
        return socket.create_server((host, int(port)), family=family, dualstack_ipv6=both, backlog=512)
    except (OSError, UnicodeError, TypeError, OverflowError) as error:
        if isinstance(error, OSError) and error.errno == errno.EADDRINUSE:
            raise ListenError(
                f"port {port} is already in use. dcgm-exporter also defaults to 9400; "
                "choose another port with --web.listen-address, such as --web.listen-address=:9401"
            ) from None
        raise ListenError(f"cannot listen on {address} (--web.listen-address): {error}") from None
