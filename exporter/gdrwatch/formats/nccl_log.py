"""Reads the log of NCCL, RCCL and their plugins, in bounded memory.

To follow a growing file, feed its bytes to a `LineSplitter` and hand each block to `NcclLogReader.read`.
"""

import re

from gdrwatch.formats.lines import Block, blocks_of
from gdrwatch.formats.nccl_log_failures import FirstFailure
from gdrwatch.formats.nccl_log_hosts import Host, by_all, by_channels, by_hcas
from gdrwatch.formats.nccl_log_messages import MAX_VERSIONS, WANTED, Tally
from gdrwatch.model.nccl_log import SOCKET, UNNAMED_HOST, NcclLog, Sign

_MAX_REMEMBERED = 100_000
_MAX_HCAS = 256
_MAX_WARNING = 600
_PREFIX = 200  # characters before a message in which its host is looked for

# Each pattern starts with a literal, which is what makes a search through gigabytes fast.
# A line without GDRDMA must be seen to end, or a torn line would pass for one without GDR.
_CHANNEL = re.compile(
    r"via (?<=(ive|end)\] via )(NET|COLLNET)/([^/\n]{1,64}+)/(\d{1,3}+)(?:\(\d++\))?+"
    r'(?:(/GDRDMA)|(?:/Shared)?+(?=\s|\\n|"))'
)
_MESSAGE = re.compile(
    rf"CCL (?:INFO {WANTED}"
    r"|version(?<=[NR]CCL version) ?:? (\d{1,3}\.\d{1,3}\.\d{1,3})"
    rf"|((?:WARN|ATTN) |failure \S++:\d|[Ee]rror(?<=NCCL .rror)(?: in:| \d++:|: \w))[^\n]{{0,{_MAX_WARNING}}}+)"
)
# Errors that PyTorch and nccl-tests print in their own words. After "Last error:" comes NCCL's warning.
_ERROR = re.compile(r"Watchdog caught collective|Test (?:CUDA failure|HIP failure|timeout)|Last error:\n")
_ERROR_HINTS = ("Watchdog caught", "Last error:", "Test ")
_HOST = re.compile(r"(?<![\w.-])([\w.-]{1,64}+):\d++:\d++ \[")
_FALLBACK = re.compile(r"Failed to open libibverbs|NET/OFI .*initialization failed")
_CHANNEL_SIGNS = {
    ("ive", True): Sign.RECEIVE_DIRECT,
    ("ive", False): Sign.RECEIVE_STAGED,
    ("end", True): Sign.SEND_DIRECT,
    ("end", False): Sign.SEND_STAGED,
}


class NcclLogReader:
    """Blocks of several files may be given, one file after another; together they are one job."""

    def __init__(self) -> None:
        self._tally = Tally()
        self._failure = FirstFailure()
        self._remembered: set[int] = set()
        self._seen = False
        self._verbose = False
        self._rccl = False
        self._reported_version: str | None = None

    def read(self, block: Block) -> bool:
        """True if the block held anything of NCCL's."""
        if block.start == 0:
            self._failure.next_file()
        verbose = "NCCL INFO" in block.text
        self._verbose |= verbose
        found = verbose | self._read_channels(block) | self._read_messages(block)
        self._seen |= found
        return found

    def summary(self) -> NcclLog | None:
        """What is known so far; None while nothing of NCCL's was seen."""
        if not self._seen:
            return None
        tally = self._tally
        hosts = tally.hosts.freeze()
        return NcclLog(
            nccl_version=next(iter(tally.versions), self._reported_version),
            versions=dict(tally.versions),
            rccl=self._rccl,
            network=tally.network,
            gdr=by_all(tally.quotes),
            channel_gdr=by_channels(tally.quotes),
            hca_gdr=by_hcas(tally.quotes),
            hcas=tuple(dict.fromkeys(name for host in hosts for name in host.listed))[:_MAX_HCAS],
            hosts=hosts,
            plugin=tally.plugin,
            nodes=tally.nodes,
            ranks=tally.ranks,
            port_gbps=tally.port_gbps,
            verbose=self._verbose,
            failure=self._failure.found,
            quotes={sign: dict(quotes) for sign, quotes in tally.quotes.items()},
            truncated=tally.hosts.truncated,
        )

    def _is_news(self, text: str, match: re.Match[str], colons: int) -> bool:
        """False for a repeat of what this host said before. Nearly every line is one, so this is the hot path."""
        start = match.start()
        fields = text[start - _PREFIX if start > _PREFIX else 0 : start].rsplit(":", colons + 1)
        if len(fields) <= colons or "\n" in fields[-1]:
            return True
        key = hash((fields[-colons - 1].rpartition("\n")[2].rpartition(" ")[2], match.groups()))
        if key in self._remembered:
            return False
        if len(self._remembered) >= _MAX_REMEMBERED:
            self._remembered.clear()
        self._remembered.add(key)
        return True

    def _host(self, block: Block, offset: int) -> Host:
        return self._tally.hosts.host(_host_name(block, offset))

    def _read_channels(self, block: Block) -> bool:
        match = None
        for match in _CHANNEL.finditer(block.text):
            if self._is_news(block.text, match, colons=3):
                self._channel(block, match)
        return match is not None

    def _channel(self, block: Block, match: re.Match[str]) -> None:
        direction, transport, network, index, direct = match.groups()
        host = self._host(block, match.start())
        sign = _CHANNEL_SIGNS[direction, direct is not None]
        self._tally.note(host, sign, block, match.start())
        if network == SOCKET:
            self._tally.note(host, Sign.SOCKET, block, match.start())
            return
        self._tally.hosts.device(host, int(index)).add(sign)
        if transport == "COLLNET":
            self._tally.note(host, Sign.COLLNET_USED, block, match.start())

    def _read_messages(self, block: Block) -> bool:
        text = block.text
        troubles = []
        match = None
        for match in _MESSAGE.finditer(text):
            if match.lastindex == 3:
                troubles.append(match.start())
            elif match.lastindex == 2:
                self._version(block, match)
            elif self._is_news(text, match, colons=2):
                self._tally.take(self._host(block, match.start()), match[1], block, match.start())
        if any(hint in text for hint in _ERROR_HINTS):
            troubles += [
                error.end() if error[0].endswith("\n") else error.start()
                for error in _ERROR.finditer(text)
                if troubles or self._seen or not error[0].endswith("\n")
            ]
        for offset in sorted(troubles):
            self._trouble(block, offset)
        return match is not None or bool(troubles)

    def _version(self, block: Block, match: re.Match[str]) -> None:
        version, rccl = match[2], block.text[match.start() - 1] == "R"
        self._rccl |= rccl
        if not rccl and "+" not in block.after(match.end(), 12):
            # A framework's own report, which may be the version that it was built against.
            self._reported_version = self._reported_version or version
            return
        if version not in self._tally.versions and len(self._tally.versions) < MAX_VERSIONS:
            self._tally.versions[version] = block.quote(match.start())
        name = _host_name(block, match.start())
        if name != UNNAMED_HOST:
            self._tally.hosts.host(name).version = version

    def _trouble(self, block: Block, offset: int) -> None:
        message = block.after(offset, _MAX_WARNING)
        if _FALLBACK.search(message):
            self._tally.note(self._host(block, offset), Sign.NO_RDMA, block, offset)
        elif not self._failure.settled:
            message = "N" + message if message.startswith("CCL") else message
            self._failure.consider(message, _host_name(block, offset), block.quote(offset))


def _host_name(block: Block, offset: int) -> str:
    names = _HOST.findall(block.before(offset, _PREFIX))
    return names[-1] if names else UNNAMED_HOST


def parse_nccl_log(text: str | bytes) -> NcclLog | None:
    """None if nothing in the text is NCCL's."""
    reader = NcclLogReader()
    for block in blocks_of(text):
        reader.read(block)
    return reader.summary()
