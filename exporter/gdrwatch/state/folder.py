"""Where the daemon's state is. Light to import, for commands that run in every job's prolog."""

import os

SYSTEM_STATE_DIR = "/var/lib/gdrwatch"


def named_state_folder(flag: str | None) -> str | None:
    if flag is not None:
        return os.path.abspath(flag)
    return os.environ.get("STATE_DIRECTORY", "").split(":")[0] or None


def default_state_folder(*, writing: bool = False) -> str:
    if os.geteuid() == 0 or os.access(SYSTEM_STATE_DIR, os.W_OK if writing else os.F_OK):
        return SYSTEM_STATE_DIR
    return os.path.join(os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state"), "gdrwatch")
