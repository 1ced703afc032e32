import os

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, max_examples=100, deadline=None, database=None)
settings.load_profile("seeded")

REQUIRE_REAL = os.environ.get("GDRWATCH_REQUIRE_REAL") == "1"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """In CI, a skipped test of a real component is a failure."""
    report = yield
    real = item.get_closest_marker("real") or item.get_closest_marker("lab")
    if REQUIRE_REAL and report.skipped and real and not item.get_closest_marker("gpu"):
        report.outcome = "failed"
        report.longrepr = f"a real-component test was skipped: {report.longrepr[-1]}"
    return report
