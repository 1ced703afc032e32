"""Commands that the operator sends to a running daemon."""


class ControlError(Exception):
    """The command was refused or failed. The message is for the operator."""
