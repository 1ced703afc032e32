"""A line of a log, with its place."""

from msgspec import Struct


class Quote(Struct, frozen=True):
    file: str  # empty for text that came from no file
    line: int  # as `grep -n` counts
    text: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.text}" if self.file else self.text
