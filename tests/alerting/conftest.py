import pytest

from tests.support.pagerduty import ROUTING_KEY, pagerduty_stand_in


@pytest.fixture(autouse=True, scope="module")
def _no_outside_settings():
    with pytest.MonkeyPatch.context() as patch:
        for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy", "requests_ca_bundle", "node_name"):
            patch.delenv(name, raising=False)
            patch.delenv(name.upper(), raising=False)
        yield


@pytest.fixture
def pagerduty():
    with pagerduty_stand_in(rate_limit=None) as stand_in:
        yield stand_in
    assert stand_in.invalid == []


@pytest.fixture
def key_file(tmp_path):
    path = tmp_path / "routing.key"
    path.write_text(ROUTING_KEY + "\n")
    return path


@pytest.fixture
def paging(pagerduty, key_file):
    """The `pagerduty` section, pointed at the stand-in and quick to retry."""
    return {"url": pagerduty.url, "routing_key_file": str(key_file), "max_backoff": 0.05}
