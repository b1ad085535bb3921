"""A pytest plugin that fails the session if a test skipped for want of data."""

import re

import pytest

ABOUT_DATA = re.compile(r"PNO_|\bdata|shared", re.IGNORECASE)


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if hasattr(session.config, "workerinput"):  # the main process sees every worker's reports
        return
    for report in reporter.stats.get("skipped", []):
        _, _, reason = report.longrepr
        if ABOUT_DATA.search(reason):
            reporter.write_line(f"\nThe data should be here, but {report.nodeid}: {reason}")
            session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED
