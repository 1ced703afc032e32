"""Which NVLinks have been seen up."""

from msgspec import Struct

from gdrwatch.model.history import Memory


class SeenLinks(Struct, frozen=True):
    uuid: str | None  # another GPU in the same slot starts afresh
    links: tuple[int, ...]
    accepted: bool = False  # their number is right, whatever the other GPUs have


class NvlinkHistory(Struct, frozen=True):
    was_up: dict[str, SeenLinks] = {}  # by PCI address


NVLINK_HISTORY = Memory("nvlinks", NvlinkHistory)
