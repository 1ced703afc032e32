"""Commands that the operator sends to a running daemon."""

from collections.abc import Callable
from typing import Protocol, TypeVar

Request = TypeVar("Request")


class ControlError(Exception):
    """The command was refused or failed. The message is for the operator."""


class Controls(Protocol):
    def offer(self, name: str, request: type[Request], handle: Callable[[Request], object]) -> None:
        """`handle` runs on a thread of its own, and returns the reply or raises ControlError."""
