"""Building blocks of the schema."""

from enum import Enum, auto
from typing import Annotated

from msgspec import Meta, Struct

_WEEK = 7 * 24 * 3600
# Seconds between most sources' readings. Each beat costs CPU, and each scrape, 15 s apart, should find a new one.
BEAT = 12.0

# Seconds. The file may also say `500ms`, `10s`, `5m`, `1h30m` or `2d`.
Interval = Annotated[float, Meta(ge=0.01, le=_WEEK, extra={"duration": True})]
Duration = Annotated[float, Meta(ge=0, le=_WEEK, extra={"duration": True})]
Ratio = Annotated[float, Meta(gt=0, le=1)]
Text = Annotated[str, Meta(min_length=1, max_length=4096)]
# A name or shell pattern that holds no space or comma, such as a device's or a variable's.
Word = Annotated[str, Meta(min_length=1, max_length=4096, extra={"word": True})]
Url = Annotated[str, Meta(max_length=2048, extra={"url": True})]


class Named(Enum):
    """What a value stands for on the machine."""

    FILE = auto()
    SECRET_FILE = auto()
    FILE_PATTERN = auto()
    PATH = auto()  # a file or a folder
    PROGRAM = auto()
    USER = auto()


File = Annotated[Text, Meta(extra={"names": Named.FILE})]
SecretFile = Annotated[Text, Meta(extra={"names": Named.SECRET_FILE})]
FilePattern = Annotated[Text, Meta(extra={"names": Named.FILE_PATTERN})]
FileOrFolder = Annotated[Text, Meta(extra={"names": Named.PATH})]
Program = Annotated[Text, Meta(extra={"names": Named.PROGRAM})]
UserName = Annotated[Text, Meta(extra={"names": Named.USER})]


class Section(Struct, frozen=True, kw_only=True):
    """One mapping of the file. `__post_init__` may raise ValueError, best starting with the key at fault."""


class SourceSection(Section, frozen=True, kw_only=True):
    enabled: bool = True
    """Whether to read this source at all."""
    interval: Interval = BEAT
    """Time between readings."""
    timeout: Interval = 10.0
    """A reading that takes longer counts as timed out."""
