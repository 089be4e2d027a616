"""Installs hooks on modules that are already imported, or as soon as they are.

None of those modules is imported from here.
"""

import functools
import importlib
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from everycall._loading import Loading
from everycall._runtime.guard import fault
from everycall._runtime.locks import fork_safe_lock

Installer = Callable[[ModuleType], AbstractContextManager[object]]

_lock = fork_safe_lock()
_finders: list["_Finder"] = []
_own_meta_path: list[Any] = []


def deferred(home: str, function: str = "install") -> Installer:
    """An installer in our module `home`, which is imported only once the program has the hooked module."""

    def install(module: ModuleType) -> AbstractContextManager[object]:
        installer: Installer = getattr(_load(home), function)
        return installer(module)

    return install


def deferred_table(home: str, *names: str) -> dict[str, Installer]:
    """As `deferred`, for the entries of `home`'s own table of `INSTALLERS`."""
    return {name: functools.partial(_install_from_table, home, name) for name in names}


def _install_from_table(home: str, name: str, module: ModuleType) -> AbstractContextManager[object]:
    installer: Installer = _load(home).INSTALLERS[name]
    return installer(module)


@functools.cache
def _load(home: str) -> ModuleType:
    with Loading():
        return importlib.import_module(home)


@contextmanager
def when_imported(*tables: Mapping[str, Installer]) -> Iterator[None]:
    """Hold each table's `table[name](module)` open from the end of that module's import to the block's end.

    A submodule's installer runs when that submodule is complete, which may be before its package is.
    """
    installers: dict[str, list[Installer]] = {}
    for table in tables:
        for name, installer in table.items():
            installers.setdefault(name, []).append(installer)
    finder = _Finder(installers)
    _add(finder)
    try:
        for name in installers:
            if sys.modules.get(name) is not None:
                finder.install(name)
        yield
    finally:
        _remove(finder)
        finder.close()


class SharedHooks:
    """Hooks that any number of scopes may hold. They are on from the first one's start to the last one's end.

    Two tables may hook the same module.
    """

    def __init__(self, *tables: Mapping[str, Installer]) -> None:
        self._tables = tables
        self._lock = fork_safe_lock()
        self._installed = ExitStack()
        self._scopes = 0

    @contextmanager
    def held(self) -> Iterator[None]:
        with self._lock:
            if not self._scopes:
                self._installed.enter_context(when_imported(*self._tables))
            self._scopes += 1
        try:
            yield
        finally:
            with self._lock:
                self._scopes -= 1
                if not self._scopes:
                    self._installed.close()


def _add(finder: "_Finder") -> None:
    # Editing the list in place would make an import under way in another thread skip or repeat a finder.
    global _own_meta_path
    with _lock:
        if not _finders:
            _own_meta_path = sys.meta_path
        _finders.append(finder)
        sys.meta_path = [finder, *sys.meta_path]


def _remove(finder: "_Finder") -> None:
    with _lock:
        _finders.remove(finder)
        rest = [other for other in sys.meta_path or () if other is not finder]
        if not _finders:
            _own_meta_path[:] = rest
            rest = _own_meta_path
        sys.meta_path = rest


class _Finder:
    def __init__(self, installers: Mapping[str, Sequence[Installer]]) -> None:
        self._installers = installers
        self._installed: ExitStack | None = ExitStack()
        self._searching: set[tuple[int, str]] = set()

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self._installers:
            return None
        # Other libraries' import hooks search the whole list again, as this one does.
        search = (threading.get_ident(), name)
        if search in self._searching:
            return None
        self._searching.add(search)
        try:
            finders = (finder for finder in sys.meta_path if hasattr(finder, "find_spec"))
            spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        finally:
            self._searching.discard(search)
        if spec is not None and hasattr(spec.loader, "exec_module"):
            spec.loader = _Loader(spec, self)  # type: ignore[assignment]
        return spec

    def install(self, name: str, module: ModuleType | None = None) -> None:
        for installer in self._installers[name]:
            try:
                # import_module waits for an import that another thread has not finished.
                hooks = installer(module or importlib.import_module(name))
                with ExitStack() as entered:
                    entered.enter_context(hooks)
                    with _lock:
                        if self._installed is not None:
                            self._installed.push(entered.pop_all())
            except Exception:
                fault(f"hooking {name}")

    def close(self) -> None:
        with _lock:
            installed, self._installed = self._installed, None
        try:
            if installed is not None:
                installed.close()
        except Exception:
            fault("removing hooks")


class _Loader:
    """Stands in for a module's loader until the module runs, and leaves no trace on it."""

    def __init__(self, spec: ModuleSpec, finder: _Finder) -> None:
        self._spec, self._finder = spec, finder
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        if isinstance(self._spec.loader, _Loader):
            self._spec.loader = module.__loader__ = self._loader
        self._loader.exec_module(module)
        self._finder.install(self._spec.name, module)
