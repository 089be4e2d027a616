"""The `replay` marker.

The block opens before the test's own fixtures and closes with its body, so that a miss is the test's
failure. Its fixtures' teardown gets a block and a file of its own. A fixture of wider scope is set up by
whichever test comes first, so it belongs in no test's file.
"""

import hashlib
import re
from collections.abc import Generator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pytest

from everycall.testing import replay

_LONGEST_NAME = 100


class Replays:
    def __init__(self) -> None:
        self._block = ExitStack()
        self._waiting: pytest.Item | None = None
        self._opened: tuple[Path, dict[str, Any]] | None = None

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, None, None]:
        self._waiting, self._opened = item if item.get_closest_marker("replay") else None, None
        try:
            return (yield)
        except BaseException:
            with self._block:
                raise

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: "pytest.FixtureDef[Any]") -> Generator[None, object, object]:
        if fixturedef.scope == "function":
            self._open()
        return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> Generator[None, None, None]:
        with self._block:
            self._open()
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(self) -> Generator[None, None, None]:
        with self._block:
            if self._opened is not None:
                path, options = self._opened
                self._block.enter_context(replay(path.with_suffix(f".teardown{path.suffix}"), **options))
            return (yield)

    def _open(self) -> None:
        item, self._waiting = self._waiting, None
        if item is None or (marker := item.get_closest_marker("replay")) is None:
            return
        try:
            path, options = _arguments(item, *marker.args, **marker.kwargs)
        except TypeError:
            pytest.fail(
                "The marker takes replay(path=None, mode=None, ignore=(), ignore_fields=()).", pytrace=False
            )
        self._block.enter_context(replay(path, **options))
        self._opened = path, options
        # This runs after the teardown of the test's own fixtures, and before that of wider ones.
        item.addfinalizer(self._block.close)


def _arguments(
    item: pytest.Item,
    path: str | Path | None = None,
    mode: str | None = None,
    ignore: object = (),
    *,
    ignore_fields: object = (),
) -> tuple[Path, dict[str, Any]]:
    where = item.path.parent / "replays" / item.path.stem if path is None else item.config.rootpath / path
    if path is None or not where.suffix or where.is_dir():
        where /= _file_name(item)
    return where, {
        "mode": item.config.getoption("replay_mode") or mode,
        "ignore": ignore,
        "ignore_fields": ignore_fields,
    }


def _file_name(item: pytest.Item) -> str:
    """A name that every file system takes, and that no other test in the module has, whatever the case."""
    classes = [node.name for node in item.listchain() if isinstance(node, pytest.Class)]
    name = ".".join([*classes, item.name])
    safe = re.sub(r"[^\w.\[\]-]+", "_", name, flags=re.ASCII)[:_LONGEST_NAME]
    parameters = name.partition("[")[2]
    if safe != name or parameters != parameters.lower():
        safe += "-" + hashlib.sha256(name.encode("utf-8", "replace")).hexdigest()[:8]
    return f"{safe}.jsonl"
