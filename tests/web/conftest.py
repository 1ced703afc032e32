import contextlib

import pytest

from gdrwatch.outputs.web import access
from tests.page import scenes
from tests.web.endpoint import Authority, write_config


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path)


@pytest.fixture
def tls(authority):
    """The least `tls_server_config`, with names relative to the file's folder."""
    cert, key = authority.issue("server")
    return {"cert_file": cert.name, "key_file": key.name}


@pytest.fixture
def serve(tmp_path, monkeypatch):
    """Starts the server with these sections as its web configuration, and returns its URL."""
    monkeypatch.setattr(access, "_CHECK_EVERY", 0.05)
    *_, report = scenes.busy_reports()
    with contextlib.ExitStack() as stack:
        yield lambda **sections: stack.enter_context(
            scenes.showing(report, web_config=write_config(tmp_path, **sections))
        )
