import shlex
import sys
from pathlib import Path

import pytest


class Settings:
    """The scripts' settings file. It always names a private state folder and log."""

    def __init__(self, folder):
        self.path = folder / "gdrwatch-slurm"
        self.state_dir = folder / "state"
        self._log = folder / "slurm-scripts.log"
        self.write()

    def write(self, more="", **values):
        values = {"bin": Path(sys.executable).parent, "state_dir": self.state_dir, "log": self._log, **values}
        lines = (f"GDRWATCH_{name.upper()}={shlex.quote(str(value))}\n" for name, value in values.items())
        scratch = self.path.with_suffix(".new")
        scratch.write_text("".join(lines) + more)
        scratch.replace(self.path)

    def log(self):
        return self._log.read_text() if self._log.exists() else ""


@pytest.fixture
def settings(tmp_path):
    return Settings(tmp_path)
