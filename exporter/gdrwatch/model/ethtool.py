"""The few driver statistics that tell of flow control and of the wire. Stored in snapshots."""

import re

from msgspec import Struct

from gdrwatch.model.facts import Topic

# Frames, or microseconds with `_duration`. rx: the network holds this port back. tx: this host holds the network back.
PAUSE = re.compile(r"(?P<direction>rx|tx)_(?:prio(?P<priority>[0-7])|global)_pause(?P<duration>_duration)?")
PAUSE_STORMS = "tx_pause_storm_error_events"
CRC_ERRORS = "rx_crc_errors_phy"
LINK_DOWNS = "link_down_events_phy"
OTHERS = frozenset(
    {PAUSE_STORMS, CRC_ERRORS, LINK_DOWNS, "tx_pause_storm_warning_events", "rx_discards_phy"}
    | {"rx_pause_ctrl_phy", "tx_pause_ctrl_phy"}
    | {f"rx_prio{priority}_discards" for priority in range(8)}
)


def is_wanted(statistic: str) -> bool:
    return statistic in OTHERS or PAUSE.fullmatch(statistic) is not None


class Interface(Struct, frozen=True):
    name: str
    device: str
    port: int
    statistics: dict[str, int] = {}  # in the driver's names and units


class EthtoolFacts(Struct, frozen=True):
    interfaces: tuple[Interface, ...] = ()
    unread: tuple[str, ...] = ()


ETHTOOL = Topic("ethtool", EthtoolFacts)
