"""The prolog and epilog when things go wrong around them."""

import codecs
import re
import subprocess
import time

import pytest

from gdrwatch.state.pauses import PauseFiles
from tests.support.components import program
from tests.support.slurm import SCRIPTS

ALL = ("prolog", "epilog", "health-check")


def start(script, settings, **variables):
    variables = {"GDRWATCH_SLURM_SETTINGS": str(settings.path), "SLURM_JOB_ID": "77", "PATH": "", **variables}
    return subprocess.Popen([SCRIPTS / script], env=variables, stdout=subprocess.PIPE, stderr=subprocess.PIPE)


def status(process):
    """Slurm, too, waits until the pipes close."""
    process.communicate(timeout=60)
    return process.returncode


@pytest.mark.real
def test_shellcheck_passes():
    subprocess.run([program("shellcheck", "shellcheck"), *(SCRIPTS / script for script in ALL)], check=True)


def test_the_sample_settings_give_every_variable_and_its_default():
    used = {}
    for script in ALL:
        used |= dict(re.findall(r"\$\{(GDRWATCH_\w+):?-([^}]*)\}", (SCRIPTS / script).read_text()))
    del used["GDRWATCH_SLURM_SETTINGS"]
    assert used == dict(re.findall(r"^#(\w+)=(.*)", (SCRIPTS / "gdrwatch-slurm").read_text(), re.MULTILINE))


@pytest.mark.parametrize("mistake", ["exit 1", "if then (", "set -eu; false", "kill -9 $$"])
def test_no_mistake_in_the_settings_fails_a_script(settings, mistake):
    settings.write(mistake)
    assert [status(start(script, settings)) for script in ALL] == [0, 0, 0]


def test_a_gdrwatch_that_hangs_and_ignores_signals_is_left_behind(settings, tmp_path):
    (tmp_path / "gdrwatch").write_text("#!/bin/sh\ntrap '' TERM\nsleep 600\n")
    (tmp_path / "gdrwatch").chmod(0o755)
    settings.write(bin=tmp_path)
    assert [status(process) for process in [start("prolog", settings), start("epilog", settings)]] == [0, 0]


@pytest.mark.parametrize(("limit", "seconds"), [(None, 86400), (3600, 4200), (10**8, 86400), (-5000, 86400)])
def test_a_pause_whose_epilog_is_lost_ends_by_itself(settings, limit, seconds):
    end = {} if limit is None else {"SLURM_JOB_END_TIME": str(int(time.time()) + limit)}
    assert status(start("prolog", settings, **end)) == 0
    [pause] = PauseFiles(settings.state_dir).in_force()
    assert (pause.holder, pause.until_reboot, pause.seconds) == ("slurm-77", True, pytest.approx(seconds, abs=10))


def test_settings_saved_on_windows_are_read(settings):
    settings.path.write_bytes(codecs.BOM_UTF8 + settings.path.read_bytes().replace(b"\n", b"\r\n"))
    assert status(start("prolog", settings)) == 0
    assert len(PauseFiles(settings.state_dir).in_force()) == 1
    assert status(start("epilog", settings)) == 0
    assert PauseFiles(settings.state_dir).in_force() == []
