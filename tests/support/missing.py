"""In CI, a test that lacks its framework, browser or database fails, where elsewhere it is skipped.

Such a skip is known by its reason: that of `pytest.importorskip`, or one that says "is not installed".
"""

import os
import re

import pytest

_MISSING = re.compile(r"could not import|is not installed")


def _failing_if_missing(report):
    if os.environ.get("CI") and report.skipped and isinstance(report.longrepr, tuple):
        reason = report.longrepr[-1]
        if _MISSING.search(reason):
            report.outcome, report.longrepr = "failed", f"{reason}. CI must install all that the tests need."
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _failing_if_missing((yield))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _failing_if_missing((yield))
