"""Pauses of the probes, and what the commands and the daemon tell each other about them."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from gdrwatch.model.facts import Topic
from gdrwatch.model.text import listed

HOLDER = r"[A-Za-z0-9_][A-Za-z0-9_.:@-]{0,63}"
MAX_REASON = 200
MAX_PAUSES = 1024
MAX_DAYS = 365
PAUSE_COMMAND = "pauses"
NVML_RELEASED = "a pause has released NVML"  # the detail of the GPU source's reading meanwhile


class Clocks(Struct, frozen=True):
    """One moment, in terms that any process on the node can compare with its own."""

    wall: Annotated[float, Meta(ge=0, le=1e11)]  # Unix time
    boot_id: str | None
    uptime: float


class Pause(Struct, frozen=True, kw_only=True):
    """A stored format."""

    version: Literal[1] = 1
    holder: Annotated[str, Meta(pattern=rf"^{HOLDER}\Z")]
    began: Clocks
    seconds: Annotated[float, Meta(gt=0, le=MAX_DAYS * 86400)] | None = None  # None lasts until it is resumed
    reason: Annotated[str, Meta(max_length=MAX_REASON)] = ""
    release_nvml: bool = False
    until_reboot: bool = False

    @property
    def ends_at(self) -> float | None:
        return None if self.seconds is None else self.began.wall + self.seconds

    def left(self, now: Clocks) -> float:
        """Seconds until it expires. The wall clock, which can be set, counts only across a reboot."""
        seconds = float("inf") if self.seconds is None else self.seconds
        if now.boot_id is None or self.began.boot_id is None:
            return seconds - abs(now.wall - self.began.wall)
        if now.boot_id == self.began.boot_id:
            return seconds - (now.uptime - self.began.uptime)
        return 0.0 if self.until_reboot else seconds - max(now.wall - self.began.wall, now.uptime)


class PauseFacts(Struct, frozen=True):
    pauses: tuple[Pause, ...] = ()  # those in force, oldest first

    @property
    def release_nvml(self) -> bool:
        return any(pause.release_nvml for pause in self.pauses)

    @property
    def holders(self) -> str:
        return listed(dict.fromkeys(pause.holder for pause in self.pauses), 4)


class PauseNews(Struct, frozen=True, kw_only=True):
    """Has the daemon read the stored pauses again. It also keeps, in memory, those that could not be stored."""

    forget: tuple[str, ...] | None = ()  # holders; None is all of them
    unstored: Pause | None = None
    patience: Annotated[float, Meta(ge=0, le=5)] = 0.0  # how long to wait for the probes to go
    await_nvml: bool = False


class PauseStanding(Struct, frozen=True):
    pauses: tuple[Pause, ...] = ()
    forgotten: tuple[str, ...] = ()
    stuck: tuple[str, ...] = ()  # one clause each


PAUSES = Topic("pauses", PauseFacts)
