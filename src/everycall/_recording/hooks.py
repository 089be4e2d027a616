"""The patches that every recording needs: on from the first scope's start to the last one's end."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from everycall import _taps
from everycall._runtime import threads
from everycall._runtime.imports import when_imported
from everycall._runtime.locks import fork_safe_lock
from everycall.integrations import _installers as integrations

_lock = fork_safe_lock()
_installed = ExitStack()
_scopes = 0


@contextmanager
def hooks() -> Iterator[None]:
    global _scopes
    with _lock:
        if not _scopes:
            # One table each, since two of them may hook the same module.
            with ExitStack() as installing:
                for table in (threads.INSTALLERS, _taps.INSTALLERS, integrations.INSTALLERS):
                    installing.enter_context(when_imported(table))
                _installed.push(installing.pop_all())
        _scopes += 1
    try:
        yield
    finally:
        with _lock:
            _scopes -= 1
            if not _scopes:
                _installed.close()
