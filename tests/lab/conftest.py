import pytest

from tests.support.lab.machines import running_lab


@pytest.fixture(scope="session")
def booted_guests(tmp_path_factory):
    with running_lab(tmp_path_factory.mktemp("lab"), guests=2, rails=2) as guests:
        yield guests


@pytest.fixture(scope="module")
def lab(booted_guests):
    """Two guests joined by two rails. They boot once a run, and are reset after each test module."""
    yield booted_guests
    for guest in booted_guests:
        guest.reset()
