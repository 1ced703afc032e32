"""The kernel's TCP socket tables, /proc/net/tcp and /proc/net/tcp6."""

import ipaddress
import struct
from collections.abc import Collection, Iterable, Iterator

from msgspec import Struct

ESTABLISHED = 0x01
CLOSE_WAIT = 0x08
LISTEN = 0x0A


class TcpSocket(Struct, frozen=True):
    local_address: str
    local_port: int
    remote_address: str
    remote_port: int
    state: int
    uid: int
    inode: int


def parse_tcp_table(
    lines: Iterable[str], states: Collection[int], local_ports: Collection[int] | None = None
) -> Iterator[TcpSocket]:
    """The sockets in `states`, on `local_ports` if given. The heading and torn lines are passed over.

    Only matching rows are decoded, since a busy host has tens of thousands.
    """
    for line in lines:
        try:
            _, local, remote, state, rest = line.split(None, 4)
            local_address, local_port = local.split(":")
            if int(state, 16) not in states or (local_ports is not None and int(local_port, 16) not in local_ports):
                continue
            remote_address, remote_port = remote.split(":")
            _, _, _, uid, _, inode, *_ = rest.split()
            yield TcpSocket(
                local_address=_address(local_address),
                local_port=int(local_port, 16),
                remote_address=_address(remote_address),
                remote_port=int(remote_port, 16),
                state=int(state, 16),
                uid=int(uid),
                inode=int(inode),
            )
        except (ValueError, struct.error):
            continue


def _address(digits: str) -> str:
    """Each 32-bit word is in the host's byte order. A dual-stack socket's IPv4 peer comes back as IPv4."""
    words = len(digits) // 8
    address = ipaddress.ip_address(struct.pack(f"={words}I", *struct.unpack(f">{words}I", bytes.fromhex(digits))))
    return str(getattr(address, "ipv4_mapped", None) or address)
