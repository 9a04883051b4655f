import os

import pytest

from tests.support.broker import broker  # noqa: F401

for name in [name for name in os.environ if name.startswith("STREAM_DETECTOR_")]:
    del os.environ[name]  # the developer's own settings


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI installs every tool, so a test that skips there is a test that nobody runs."""
    report = yield
    if report.skipped and os.environ.get("CI") == "true" and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"no test may skip in CI: {report.longrepr[-1]}"
    return report
