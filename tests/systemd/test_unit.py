import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.components import PROJECT, program
from tests.support.daemon import fetch
from tests.support.waiting import eventually, free_port


@pytest.fixture
def unit():
    """The shipped unit, with this virtual environment in place of /opt/gdrwatch."""
    return (PROJECT / "systemd/gdrwatch.service").read_text().replace("/opt/gdrwatch/", f"{Path(sys.prefix)}/")


def complaints(text, folder):
    """systemd-analyze exits 0 over a misspelt key, so its words count too."""
    file = folder / "gdrwatch.service"
    file.write_text(text)
    file.chmod(0o644)
    done = subprocess.run([program("systemd-analyze", "systemd"), "verify", file], capture_output=True, text=True)
    ours = [line for line in (done.stdout + done.stderr).splitlines() if file.name in line]
    return ours or ([done.stderr] if done.returncode else [])


@pytest.mark.real
def test_systemd_accepts_the_unit_and_would_not_accept_a_typo(unit, tmp_path):
    assert complaints(unit, tmp_path) == []
    assert complaints(unit.replace("StateDirectory=", "StateFolder="), tmp_path) != []


def test_the_units_command_serves_and_stops_cleanly(unit, tmp_path):
    port = free_port()
    (tmp_path / "gdrwatch.yml").write_text("probes: {enabled: false}\n")
    flags = shlex.join(["--web.listen-address", f"127.0.0.1:{port}", "--config.file", f"{tmp_path}/gdrwatch.yml"])
    (line,) = (line.removeprefix("ExecStart=") for line in unit.splitlines() if line.startswith("ExecStart="))
    line = line.replace("${STATE_DIRECTORY}", shlex.quote(str(tmp_path))).replace("$ARGS", flags)
    with subprocess.Popen(shlex.split(line)) as daemon:
        try:
            eventually(lambda: daemon.poll() is not None or fetch(f"http://127.0.0.1:{port}/-/ready")[0] == 200, 60)
            assert daemon.poll() is None
            daemon.terminate()
            assert daemon.wait(15) == 0
        finally:
            daemon.kill()
