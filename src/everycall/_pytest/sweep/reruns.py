"""Has pytest repeat one test with its fixtures, and report nothing. Only this file knows its insides."""

import warnings
from collections.abc import Generator
from typing import Any, cast

import pytest
from _pytest.runner import runtestprotocol

from everycall._pytest.sweep.deadline import Deadline


class Rerunner:
    """A plugin, which must be registered only while tests are rerun."""

    def __init__(self) -> None:
        self._deadline = Deadline(0)
        self._errors: list[BaseException] = []

    def rerun(self, item: pytest.Item, deadline: Deadline) -> BaseException | None:
        """The first error in the test's setup, body or teardown, each of which has until `deadline`."""
        self._deadline, self._errors = deadline, []
        with warnings.catch_warnings(record=True):
            # pytest keeps the fixtures that the next item shares, and so here all but the test's own.
            runtestprotocol(item, log=False, nextitem=cast(pytest.Item, item.parent))
        return next(iter(self._errors), None)

    def tear_down(self, item: pytest.Item, next_item: pytest.Item | None) -> None:
        """End the wider fixtures of `item` that `next_item` does not share."""
        state = item.session._setupstate  # noqa: SLF001
        # Whatever they raise, the ordinary run has reported or the sweep has caused.
        pytest.CallInfo.from_call(lambda: state.teardown_exact(next_item), "teardown", KeyboardInterrupt)

    def _bounded(self) -> Generator[None, None, None]:
        with self._deadline.enforced():
            return (yield)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_setup(self) -> Generator[None, None, None]:
        return (yield from self._bounded())

    pytest_runtest_call = pytest_runtest_teardown = pytest_runtest_setup

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, call: "pytest.CallInfo[Any]"
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """Take the error away first: pytest would spend longer on its traceback than the test took."""
        error = self._take_error(call)
        report = yield
        # unittest's errors are handed over only now.
        if error := error or self._take_error(call):
            self._errors.append(error)
            # This keeps the test's body from running.
            report.outcome = "failed" if call.when == "setup" else "passed"
        return report

    @staticmethod
    def _take_error(call: "pytest.CallInfo[Any]") -> BaseException | None:
        taken, call.excinfo = call.excinfo, None
        return taken.value if taken else None
