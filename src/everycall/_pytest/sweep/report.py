"""Gathers the results of every process that swept, for the table, the JSON and the exit status."""

import json
import os
import shlex
import textwrap
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import pytest

from everycall._pytest.sweep.options import Options, read_options
from everycall._pytest.sweep.results import VERDICTS, Result, Sweep
from everycall._pytest.sweep.session import WORKER_KEY, Sweeper
from everycall._records.formats import counted, printable
from everycall._records.redaction import Redactor

Key = TypeVar("Key", bound=Hashable)

_FORMAT = 1
_VERDICT_WIDTH = 12
_MOST_LINES = 3
_MOST_NOT_SWEPT = 10


def start(config: pytest.Config) -> None:
    options, sweep = read_options(config), Sweep([])
    config.pluginmanager.register(Sweeper(options, sweep), "everycall-sweep")
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(_Reporter(options, sweep), "everycall-sweep-report")


class _Reporter:
    def __init__(self, options: Options, sweep: Sweep) -> None:
        self._options, self._sweep = options, sweep
        self._failures: list[str] = []

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        # A worker that has crashed has no output.
        if (output := getattr(node, "workeroutput", {}).pop(WORKER_KEY, None)) is not None:
            part = msgspec.convert(output, Sweep)
            self._sweep.results += part.results
            self._sweep.not_swept += part.not_swept

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        # The sort is stable, and one process has all the results of a test.
        self._sweep.results.sort(key=lambda result: result.test)
        if self._options.json is not None:
            self._write_json(self._options.json)
        if found := Counter(
            each.verdict for each in self._sweep.results if each.verdict in self._options.fail_on
        ):
            self._failures.append(f"--fault-sweep-fail-on found {_tally(found)}.")
        if self._failures and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def _write_json(self, path: Path) -> None:
        report = {"version": _FORMAT, **msgspec.to_builtins(self._sweep)}
        for result in report["results"]:
            result.pop("traceback", None)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(report, indent=2) + "\n", encoding="utf-8")
        except OSError as error:
            self._failures.append(
                f"The report {path} cannot be written: {error.strerror}. Give another path."
            )

    def pytest_terminal_summary(
        self, terminalreporter: "pytest.TerminalReporter", config: pytest.Config
    ) -> None:
        terminalreporter.section("fault sweep")
        for line in _lines(self._sweep, config):
            terminalreporter.line(printable(line))
        for failure in self._failures:
            terminalreporter.line(printable(f"FAIL: {failure}"), red=True, bold=True)


def _lines(sweep: Sweep, config: pytest.Config) -> Iterator[str]:
    broken = [result for result in sweep.results if result.verdict != "survived"]
    for caller, results in _grouped(broken, lambda result: result.caller).items():
        yield caller or "(an unknown line)"
        results.sort(key=lambda result: VERDICTS.index(result.verdict))
        for alike in _grouped(results, lambda result: result.verdict).values():
            yield from _row(alike, config.get_terminal_writer().fullwidth)
        yield f"{'  rerun':{_VERDICT_WIDTH}}{_command(results[0], config)}"
        yield ""
    for result in broken:
        if result.traceback:
            yield f"{result.test}, call {result.call}, {result.fault}:"
            yield from Redactor().text(result.traceback).split("\n")
    for each in sweep.not_swept[:_MOST_NOT_SWEPT]:
        yield f"Not swept: {each.test}: {each.reason}."
    if sweep.not_swept[_MOST_NOT_SWEPT:]:
        yield f"Not swept: {len(sweep.not_swept) - _MOST_NOT_SWEPT} more, which --fault-sweep-json lists."
    yield _summary(sweep.results)


def _row(alike: list[Result], width: int) -> Iterator[str]:
    """The faults that had one verdict, and beneath them what happened, by the line where it did."""
    indent = " " * _VERDICT_WIDTH
    wrap = partial(
        textwrap.wrap, width=width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )
    faults = ", ".join(dict.fromkeys(each.fault for each in alike))
    yield from wrap(faults, initial_indent=f"  {alike[0].verdict}".ljust(_VERDICT_WIDTH))
    places = list(_grouped(alike, lambda result: result.line).items())
    for line, results in places[:_MOST_LINES]:
        reasons = ", ".join(dict.fromkeys(str(each.reason) for each in results))
        yield from wrap(f"{line}: {reasons}" if line else reasons, initial_indent=indent)
    if rest := places[_MOST_LINES:]:
        yield f"{indent}and {counted(len(rest), 'more line')}"


def _command(result: Result, config: pytest.Config) -> str:
    """The command that reruns one case, from the folder in which pytest was started."""
    path, separator, name = result.test.partition("::")
    test = os.path.relpath(config.rootpath / path, config.invocation_params.dir) + separator + name
    return shlex.join(["pytest", test, f"--fault-sweep={result.fault}", f"--fault-sweep-call={result.call}"])


def _summary(results: list[Result]) -> str:
    if not results:
        return "Nothing was swept. A test must pass, and make a model call that the chosen faults can meet."
    calls = counted(len({(each.test, each.call) for each in results}), "call")
    tests = counted(len({each.test for each in results}), "test")
    verdicts = Counter(each.verdict for each in results)
    return f"{counted(len(results), 'case')} at {calls} of {tests}: {_tally(verdicts)}"


def _tally(counts: Counter[Any]) -> str:
    return ", ".join(f"{counts[verdict]} {verdict}" for verdict in VERDICTS if counts[verdict])


def _grouped(results: Iterable[Result], key: Callable[[Result], Key]) -> dict[Key, list[Result]]:
    groups: dict[Key, list[Result]] = {}
    for result in results:
        groups.setdefault(key(result), []).append(result)
    return groups
