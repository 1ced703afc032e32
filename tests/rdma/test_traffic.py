import pytest

from gdrwatch.model.rdma import Port

WORDS = {"port_xmit_data": 10, "port_rcv_data": 1}


@pytest.mark.parametrize(
    ("fields", "counts"),
    [
        ({"counters": WORDS}, (40, 4, 44)),
        ({"hw_counters": {"tx_bytes": 10, "rx_bytes": 1}}, (10, 1, 11)),
        ({"counters": WORDS, "hw_counters": {"tx_bytes": 40, "rx_bytes": 4}}, (40, 4, 44)),
        ({"counters": WORDS, "saturated": frozenset({"port_rcv_data"})}, (40, None, None)),
        ({"hw_counters": {"sent_pkts": 10, "rcvd_pkts": 1}}, (None, None, None)),
    ],
    ids=["words", "efa", "both", "saturated", "soft-roce"],
)
def test_a_ports_traffic_is_in_bytes_or_unknown(fields, counts):
    port = Port(device="mlx5_0", number=1, **fields)
    assert (port.bytes_sent, port.bytes_received, port.bytes_moved) == counts
