"""Listens to the tests of one process, and sweeps them once the last has ended.

Reruns come last so that nothing they leave behind can change an ordinary test. From the first rerun until
pytest exits, every model call is answered here, even that of a thread which a rerun left running.
"""

import traceback
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import msgspec
import pytest

from everycall._fallback.chain import healthy_legs
from everycall._pytest.sweep.calls import Call, CallListener
from everycall._pytest.sweep.cases import Case, CasePlayer
from everycall._pytest.sweep.deadline import Deadline
from everycall._pytest.sweep.options import Options
from everycall._pytest.sweep.reruns import Rerunner
from everycall._pytest.sweep.results import Finding, NotSwept, Result, Sweep, finding_of
from everycall._pytest.sweep.sleeps import BackOffs
from everycall._runtime import callers, native
from everycall._runtime.endings import Ending
from everycall._runtime.imports import when_imported
from everycall._runtime.interceptors import MANUAL, FakeReply, Interception, Stage
from everycall._taps import intercepting
from everycall.testing._rerunning import rerunning

WORKER_KEY = "everycall_fault_sweep"
_SPARE_SECONDS = 5.0
_TIMES_AS_LONG = 5


class _Switchboard:
    """Hands each request to whoever is `current`. It is asked after a test's faults, before its replies."""

    stage = Stage.FAULTS

    def __init__(self) -> None:
        self.current: CallListener | CasePlayer | None = None
        self._listeners: dict[Interception, CallListener] = {}

    def intercept(self, request: Interception) -> FakeReply | None:
        if isinstance(current := self.current, CallListener):
            self._listeners[request] = current
        return current.intercept(request) if current else None

    def ended(self, request: Interception, ending: Ending, error: BaseException | None) -> None:
        if listener := self._listeners.pop(request, None):
            listener.ended(request, ending)


class _Unanswerable:
    """Notices the calls that no rerun could keep from the provider."""

    stage = Stage.LIMITS

    def __init__(self) -> None:
        self.were_made = False

    def intercept(self, request: Interception) -> None:
        self.were_made = self.were_made or request.is_on_socket or request.route is MANUAL

    def ended(self, *_: object) -> None:
        pass


class _PassedTest(NamedTuple):
    item: pytest.Item
    calls: list[Call]
    seconds: float


class _Rerun(NamedTuple):
    finding: Finding
    error: BaseException | None
    player: CasePlayer


class Sweeper:
    def __init__(self, options: Options, sweep: Sweep) -> None:
        self._options, self._sweep = options, sweep
        self._switchboard, self._unanswerable = _Switchboard(), _Unanswerable()
        self._rerunner, self._back_offs = Rerunner(), BackOffs()
        self._tests: list[_PassedTest] = []
        self._reports: list[pytest.TestReport] = []
        """Those of the test that is running."""
        self._for_fixtures = CallListener()
        self._fixtures_calls: list[Call] = []
        """Those of teardowns, and of fixtures that are wider than a test, which belong to no one test."""

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        with ExitStack() as stack:
            stack.enter_context(when_imported(callers.INSTALLERS))
            stack.enter_context(intercepting(self._switchboard, process=True))
            stack.enter_context(intercepting(self._unanswerable, process=True))
            session.config.add_cleanup(stack.pop_all().close)

    # The ordinary run.

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        listener, self._for_fixtures = CallListener(), CallListener()
        self._reports, self._unanswerable.were_made, began = [], False, native.monotonic()
        with self._listening(listener):
            result = yield
        self._fixtures_calls += self._for_fixtures.calls()
        if all(report.passed and not hasattr(report, "wasxfail") for report in self._reports):
            self._note_passed(_PassedTest(item, listener.calls(), native.monotonic() - began))
        return result

    def _note_passed(self, test: _PassedTest) -> None:
        if self._unanswerable.were_made:
            self._skip(test, "it calls a model through a websocket or attempt(), which a rerun would pay for")
        elif test.calls and sum(report.when == "call" for report in self._reports) > 1:
            self._skip(test, "it has subtests, which pytest would report again at each rerun")
        elif test.calls:
            self._tests.append(test)

    def _skip(self, test: _PassedTest, reason: str) -> None:
        self._sweep.not_swept.append(NotSwept(test.item.nodeid, reason))

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: "pytest.FixtureDef[Any]") -> Generator[None, object, object]:
        if fixturedef.scope == "function":
            return (yield)
        with self._listening(self._for_fixtures):
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(self) -> Generator[None, None, None]:
        with self._listening(self._for_fixtures):
            return (yield)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._reports.append(report)

    @contextmanager
    def _listening(self, listener: CallListener) -> Iterator[None]:
        outer = self._switchboard.current
        self._switchboard.current = outer if isinstance(outer, CasePlayer) else listener
        try:
            yield
        finally:
            self._switchboard.current = outer

    # The reruns.

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        """The outermost wrapper, so that pytest-cov has stopped measuring before the first rerun."""
        result = yield
        if self._tests and not (session.shouldfail or session.shouldstop):
            with self._sweeping(session):
                next_items = [*(test.item for test in self._tests[1:]), None]
                for test, next_item in zip(self._tests, next_items, strict=True):
                    self._sweep_test(test)
                    self._rerunner.tear_down(test.item, next_item)
        if (output := getattr(session.config, "workeroutput", None)) is not None:
            output[WORKER_KEY] = msgspec.to_builtins(self._sweep)
        return result

    @contextmanager
    def _sweeping(self, session: pytest.Session) -> Iterator[None]:
        plugins = session.config.pluginmanager
        # Reruns must not add to the agent's coverage either.
        if recorder := plugins.get_plugin("everycall-record"):
            plugins.unregister(recorder)
            recorder.close()
        plugins.register(self._rerunner)
        try:
            with rerunning(), self._back_offs.skipped():
                yield
        finally:
            plugins.unregister(self._rerunner)

    def _sweep_test(self, test: _PassedTest) -> None:
        options, began = self._options, native.monotonic()
        control = self._rerun(test.item, test.calls, None, test.seconds).finding
        if control.verdict != "survived":
            where = f" at {control.line}" if control.line else ""
            self._skip(test, f"it fails when it is rerun with no fault: {control.reason}{where}")
            return
        test = test._replace(seconds=native.monotonic() - began)
        for number, call in enumerate(test.calls, 1):
            for fault in options.faults if options.call in (None, number) else ():
                if fault in call.faults:
                    self._try_case(test, number, Case(call, fault))

    def _try_case(self, test: _PassedTest, number: int, case: Case) -> None:
        rerun = self._rerun(test.item, test.calls, case, test.seconds)
        if not rerun.player.has_faulted:
            self._skip(test, f"a rerun ended before call {number} could meet {case.fault}")
            return
        if rerun.player.was_resent and rerun.finding.verdict != "runaway":
            # Retrying got it past the fault. Would it ever give up?
            lasting = self._rerun(test.item, test.calls, case._replace(lasting=True), test.seconds)
            rerun = lasting if lasting.finding.verdict == "runaway" else rerun
        trace = (
            "".join(traceback.format_exception(rerun.error)) if rerun.error and self._options.call else None
        )
        self._sweep.results.append(
            Result(test.item.nodeid, number, case.fault, case.call.caller, *rerun.finding, trace)
        )

    def _rerun(self, item: pytest.Item, calls: list[Call], case: Case | None, usual_s: float) -> _Rerun:
        deadline = Deadline(self._options.timeout_s or _SPARE_SECONDS + _TIMES_AS_LONG * usual_s)
        player = self._switchboard.current = CasePlayer(calls, self._fixtures_calls, case, self._back_offs)
        self._back_offs.forget()
        with healthy_legs():
            error = self._rerunner.rerun(item, deadline)
        if player.kept_calling:
            finding = Finding("runaway", f"more than {player.most_requests} calls")
        elif deadline.has_passed:
            finding = Finding("runaway", "hung", deadline.stopped_at)
        elif player.has_missed:
            line = player.missed_at and player.missed_at.rpartition(" ")[0]
            finding = Finding("diverged", "a new request", line)
        else:
            finding = Finding("survived") if error is None else finding_of(error, item.path)
        return _Rerun(finding, error, player)
