"""`--agent-cov`. Each process that runs tests records into one folder, and the main one reports on it all."""

import shutil
import tempfile
from collections.abc import Generator, Mapping
from pathlib import Path
from typing import Any

import pytest
from msgspec import structs

from everycall._coverage.evidence import ToolCode, read_evidence
from everycall._coverage.items import Report
from everycall._coverage.measure import Meter
from everycall._coverage.reports.files import write_reports
from everycall._coverage.reports.terminal import lines
from everycall._coverage.rules import load_rules
from everycall._coverage.settings import Settings, load_settings
from everycall._pytest.journal import Owners
from everycall._pytest.recording import EVIDENCE_SUFFIX, JOURNAL_SUFFIX, STORE_SUFFIX, SessionRecorder
from everycall._records.formats import printable
from everycall._records.tables import Cell
from everycall._runtime.config import SettingsError
from everycall._store.queries import open_queries

_FOLDER_KEY, _FUNCTIONS_KEY = "everycall_coverage_folder", "everycall_coverage_functions"
_MARKUP = {"": (), "strong": ("bold",), "good": ("green",), "odd": ("yellow",), "bad": ("red", "bold")}


def start(config: pytest.Config, given: Mapping[str, object]) -> None:
    worker: dict[str, Any] | None = getattr(config, "workerinput", None)
    if worker is not None:
        _record(config, Path(worker[_FOLDER_KEY]), [ToolCode(*each) for each in worker[_FUNCTIONS_KEY]])
        return
    try:
        settings = load_settings(_root(config), given, config.invocation_params.dir)
        reporter = _Reporter(config, settings)
    except SettingsError as error:
        raise pytest.UsageError(printable(str(error))) from None
    config.pluginmanager.register(reporter, "everycall-report")


def _record(config: pytest.Config, folder: Path, tool_functions: list[ToolCode]) -> None:
    recorder = SessionRecorder(folder, tool_functions)
    config.add_cleanup(recorder.close)
    config.pluginmanager.register(recorder, "everycall-record")


def _root(config: pytest.Config) -> Path:
    root, cwd = config.rootpath, config.invocation_params.dir
    # With no settings file, pytest's root is the common parent of its arguments, a report's path among them.
    if config.inipath is None and not config.getoption("rootdir") and cwd.is_relative_to(root):
        root = cwd
    return root.parent if root.name in ("tests", "test") else root


class _Reporter:
    def __init__(self, config: pytest.Config, settings: Settings) -> None:
        # The source is read before the tests, which must be told where the tools are.
        self._settings, self._meter = settings, Meter(settings, load_rules(settings))
        self._lines: list[Cell] = []
        self._folder = Path(tempfile.mkdtemp(prefix="everycall-coverage-"))
        config.add_cleanup(lambda: shutil.rmtree(self._folder, ignore_errors=True))

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        if not session.config.pluginmanager.has_plugin("dsession"):
            _record(session.config, self._folder, self._meter.tool_functions)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput[_FOLDER_KEY] = str(self._folder)
        node.workerinput[_FUNCTIONS_KEY] = list(map(structs.astuple, self._meter.tool_functions))

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, None, None]:
        yield
        codes = pytest.ExitCode
        if session.exitstatus not in (codes.OK, codes.TESTS_FAILED, codes.NO_TESTS_COLLECTED):
            return
        settings, report = self._settings, self._measure()
        self._lines = lines(report, verbose=settings.verbose, threshold=settings.fail_under)
        failed = report.failure(settings.fail_under) is not None
        try:
            written = write_reports(report, settings)
            self._lines += [Cell(printable(f"Wrote {settings.relative(path)}")) for path in written]
        except SettingsError as error:
            self._lines.append(Cell(printable(f"FAIL: {error}"), "bad"))
            failed = True
        if failed:
            session.exitstatus = codes.TESTS_FAILED

    def _measure(self) -> Report:
        meter = self._meter
        processes = {path: Owners(path) for path in sorted(self._folder.glob(f"*{JOURNAL_SUFFIX}"))}
        evidence = [
            (each, owners.tests_of(owner))
            for path, owners in processes.items()
            for owner, each in read_evidence(path.with_suffix(EVIDENCE_SUFFIX))
        ]
        meter.read_evidence(evidence)
        for path, owners in processes.items():
            if path.with_suffix(STORE_SUFFIX).exists():
                with open_queries(path.with_suffix(STORE_SUFFIX)) as store:
                    for run in store.runs():
                        meter.read_run(store, run, owners.origin_of)
        return meter.report()

    def pytest_terminal_summary(self, terminalreporter: "pytest.TerminalReporter") -> None:
        if self._lines:
            terminalreporter.section("agent coverage")
        for text, style in self._lines:
            terminalreporter.line(text, **dict.fromkeys(_MARKUP[style], True))
