import socket


def channel(pid, direct=False, host=None):
    """The line by which NCCL shows whether a connection has GDR."""
    host = host or socket.gethostname().partition(".")[0]
    route = "NET/IB/0/GDRDMA" if direct else "NET/IB/0"
    return f"{host}:{pid}:{pid} [0] NCCL INFO Channel 00/0 : 8[0] -> 0[0] [receive] via {route}\n"
