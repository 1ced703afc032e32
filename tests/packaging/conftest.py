import pytest

from tests.support.daemon import gdrwatch


@pytest.fixture(scope="session")
def exported(tmp_path_factory):
    """Exports one part alone into a new folder, which shows that it needs no other."""

    def export(part):
        folder = tmp_path_factory.mktemp(part)
        done = gdrwatch("export", part, folder)
        assert done.returncode == 0, done.stderr
        return folder

    return export
