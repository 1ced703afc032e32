"""Lines of the kernel's log, as /dev/kmsg gives them or as dmesg and syslog print them."""

import re

from msgspec import Struct

from gdrwatch.model.kmsg import Event, EventKind
from gdrwatch.model.text import plain

MAX_TEXT = 300

_RECORD = re.compile(r"\d{1,4},(\d{1,18}),(\d{1,18}),[^;]{0,80};(?:\[ *\d+\.\d+\] )?")  # a pasted line keeps its stamp
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_PRINTED = re.compile(
    r"(?:[^\[\]]{0,80}?\bkernel: *|\w+ *:\w+ *: )?"  # syslog's prefix, or that of dmesg --decode
    r"(?:<\d+>)?(?:\[ *(\d{1,12}\.\d+)\] *|\[[^\]]{1,40}\] *|\d{4}-\S+ )?(?:\[ *[TC]\d+\] *)?"
)

_PCI = r"[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}(?:\.[0-7])?"
_AT = rf"(?P<address>{_PCI})"
_DEVICE = rf"(?:[\w-]+ {_AT}: )?"
_MLX5 = rf"(?:mlx5_core {_AT}(?: [\w.-]+(?: \(\w+\))?)?: |(?=mlx5_\w+:\d))"
_MLX5_SAYS = rf"{_MLX5}(?:\w+:\d+:\(pid \d+\): ?)?"
_AER = r"(?:AER: )?(?:Multiple )?{0} error (?:message )?received(?::| from) "
_CORRECTED = "Correct(?:ed|able)"
_UNCORRECTED = r"Uncorrect(?:ed|able) \((?:Non-)?Fatal\)"

# Each is matched at the start of the message: other lines quote process names and paths, which users choose.
_PATTERNS = (
    (EventKind.XID, rf"NVRM: (?:GPU\d+ )?Xid \((?:PCI:)?{_AT}[^)]{{0,40}}\): (?P<code>\d{{1,4}})\b"),
    (EventKind.SXID, rf"(?:nvidia-nvswitch\d+: )?SXid \(PCI:{_AT}\): (?P<code>\d{{1,6}})\b"),
    (EventKind.GPU_FALLEN_OFF_BUS, rf"NVRM: (?:The NVIDIA )?GPU (?:at )?{_AT}.*fallen off the bus"),
    (EventKind.NVIDIA_DRIVER_LOADED, r"NVRM: loading NVIDIA UNIX"),
    (EventKind.PEERMEM_INVALID_CONTEXT, r"nvidia[-_]peermem\b.*ERROR detected invalid context"),
    (EventKind.PEERMEM_SYMBOL, r"(?:nvidia_peermem|nv_peer_mem): (?:Unknown|disagrees about version of) symbol"),
    (EventKind.MLX5_INSUFFICIENT_POWER, rf"{_MLX5_SAYS}Detected insufficient power"),
    (EventKind.MLX5_HIGH_TEMPERATURE, rf"{_MLX5}.*High [Tt]emperature"),
    (EventKind.MLX5_CABLE_UNPLUGGED, rf"{_MLX5_SAYS}Port module event.*Cable unplugged"),
    (EventKind.MLX5_CABLE_ERROR, rf"{_MLX5_SAYS}Port module event.*Cable error"),
    (EventKind.MLX5_LINK_DOWN, rf"{_MLX5_SAYS}(?:Port: \d+ )?Link (?:down|DOWN)"),
    (EventKind.MLX5_HEALTH, rf"{_MLX5_SAYS}(?:device's health compromised|Fatal error \d|health recovery failed)"),
    (EventKind.MLX5_PCIE_BANDWIDTH_LIMITED, rf"{_MLX5}[\d.]+ Gb/s available PCIe bandwidth, limited by"),
    (
        EventKind.IOMMU_FAULT,
        r"DMAR: ?\[DMA (?:Read|Write)[^\]]*\] Request device \[(?P<address>[0-9a-fx:]{5,16}\.[0-7])\]",
    ),
    (EventKind.IOMMU_FAULT, r"AMD-Vi: Event logged \[IO_PAGE_FAULT device=(?P<address>[0-9a-f:]{5,14}\.[0-7])"),
    (EventKind.IOMMU_FAULT, rf"{_DEVICE}AMD-Vi: Event logged \[IO_PAGE_FAULT"),
    (EventKind.IOMMU_FAULT, rf"arm-smmu-v3 \S+ event: F_(?:TRANSLATION|PERMISSION) client: {_AT}"),
    # A root port reports on behalf of the device that it names.
    (EventKind.AER_CORRECTED, rf"\w+ {_PCI}: {_AER.format(_CORRECTED)}{_AT}?"),
    (EventKind.AER_UNCORRECTED, rf"\w+ {_PCI}: {_AER.format(_UNCORRECTED)}{_AT}?"),
    (EventKind.AER_CORRECTED, rf"{_DEVICE}(?:AER: )?PCIe Bus Error: severity={_CORRECTED}"),
    (EventKind.AER_UNCORRECTED, rf"{_DEVICE}(?:AER: )?PCIe Bus Error: severity={_UNCORRECTED}"),
)
_MATCHERS = tuple((kind, re.compile(pattern)) for kind, pattern in _PATTERNS)
_OF_INTEREST = re.compile("NVRM|SXid|peer_?mem|mlx5|DMAR|AMD-Vi|smmu|AER|PCIe Bus")
_FATAL = re.compile(
    r"\): \d+, Fatal,|\sFatal +XC\d|NVLink: fatal|action changed from .{0,80} to .{0,80}(?:Reset|Reboot)"
)
_NOT_FATAL = re.compile(r"\): \d+, Non-fatal,|\sNonfatal +XC\d|action changed from .{0,80} to 0x0\b")


class Record(Struct, frozen=True):
    message: str
    sequence: int | None = None
    uptime: float | None = None  # seconds after boot


def parse_record(line: str) -> Record:
    if header := _RECORD.match(line):
        return Record(line[header.end() :], int(header[1]), int(header[2]) / 1e6)
    line = _COLOUR.sub("", line).replace("\xa0", " ")
    printed = _PRINTED.match(line)
    assert printed is not None  # every part of it is optional
    return Record(line[printed.end() :], None, float(printed[1]) if printed[1] else None)


def classify(message: str) -> Event | None:
    """None for a line that says nothing about the path from GPU to wire."""
    if not _OF_INTEREST.search(message):
        return None
    for kind, matcher in _MATCHERS:
        if match := matcher.match(message):
            found = match.groupdict()
            code = int(found["code"]) if "code" in found else None
            fatal = None if code is None else _says_fatal(message)
            return Event(kind, plain(message.strip(), MAX_TEXT), _sysfs_address(found.get("address")), code, fatal)
    return None


def _says_fatal(message: str) -> bool | None:
    return False if _NOT_FATAL.search(message) else True if _FATAL.search(message) else None


def _sysfs_address(text: str | None) -> str:
    """Xids leave out the function, and IOMMUs the domain."""
    if not text:
        return ""
    slot, _, function = text.replace("0x", "").partition(".")
    domain, bus, device = ["0", "0", *slot.split(":")][-3:]
    return f"{domain.lstrip('0').zfill(4)}:{bus}:{device}.{function or 0}"
