"""Records everything that one process's tests do, children included.

Each process has three files of its own: a store, a journal of which test ran when, and the evidence that no
record holds.
"""

from collections.abc import Generator, Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pytest

from everycall._coverage.evidence import ToolCode
from everycall._coverage.fakes.calls import OpenCalls
from everycall._coverage.fakes.hooks import watching_fakes
from everycall._coverage.fakes.mocks import Mocks
from everycall._coverage.probes import probing
from everycall._pytest.journal import NOBODY, EvidenceFile, Journal
from everycall._recording.children import JoinedRun, environment, locate
from everycall._recording.recording import record
from everycall._runtime.context import process_wide
from everycall._runtime.ids import new_id

STORE_SUFFIX, JOURNAL_SUFFIX, EVIDENCE_SUFFIX = ".db", ".journal", ".evidence"


class SessionRecorder:
    def __init__(self, folder: Path, tool_functions: Iterable[ToolCode]) -> None:
        base = folder / new_id()
        store = base.with_suffix(STORE_SUFFIX)
        self._wide_fixtures: dict[pytest.FixtureDef[Any], int] = {}
        self._test_owner, self._test = NOBODY, ""
        with ExitStack() as stack:
            self._journal = Journal(base.with_suffix(JOURNAL_SUFFIX))
            stack.callback(self._journal.close)
            self._run = stack.enter_context(record(store, process=True, keep=0, name="pytest"))
            stack.enter_context(process_wide(self._journal))
            evidence = EvidenceFile(base.with_suffix(EVIDENCE_SUFFIX), self._journal)
            stack.callback(evidence.close)
            stack.enter_context(probing(tool_functions, evidence.note))
            self._fake_calls = OpenCalls(evidence.note)
            self._mocks = Mocks(self._fake_calls)
            stack.callback(self._mocks.close)
            stack.enter_context(watching_fakes(self._fake_calls, self._mocks))
            stack.callback(self._fake_calls.finish_all)
            patches = stack.enter_context(pytest.MonkeyPatch.context())
            for name, value in environment(JoinedRun(locate(store), self._run.id)).items():
                patches.setenv(name, value)
            self.close = stack.pop_all().close

    def pytest_collection_finish(self) -> None:
        self._mocks.watch_test_modules()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        journal = self._journal
        self._test_owner, self._test = journal.new_owner(), item.nodeid
        journal.add_test(self._test_owner, item.nodeid)
        journal.switch(self._test_owner)
        try:
            return (yield)
        finally:
            self._fake_calls.finish_all()
            self._test_owner = NOBODY
            journal.switch(NOBODY)
            # Waiting here keeps the queues short, so that a long suite cannot overflow them.
            if journal.save():
                self._run.flush()

    def pytest_runtest_call(self, item: pytest.Item) -> None:
        for fixture, owner in self._wide_fixtures.items():
            if fixture.argname in getattr(item, "fixturenames", ()) and item.nodeid.startswith(
                fixture.baseid
            ):
                self._journal.add_test(owner, item.nodeid)

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: "pytest.FixtureDef[Any]") -> Generator[None, object, object]:
        if fixturedef.scope == "function":
            return (yield)
        journal, outer = self._journal, self._journal.owner
        owner = self._wide_fixtures[fixturedef] = journal.new_owner()
        journal.add_test(owner, self._test)
        journal.switch(owner)
        try:
            return (yield)
        finally:
            journal.switch(outer)
            # Finalizers run last in, first out, so this comes just before the fixture's own teardown.
            fixturedef.addfinalizer(lambda: journal.switch(owner))

    def pytest_fixture_post_finalizer(self, fixturedef: "pytest.FixtureDef[Any]") -> None:
        if self._wide_fixtures.pop(fixturedef, None) is not None:
            self._journal.switch(self._test_owner)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_sessionfinish(self) -> Generator[None, None, None]:
        """The innermost wrapper: after the last fixtures' teardown, before any report is made or sent."""
        try:
            return (yield)
        finally:
            self.close()
