"""Starts the program of a run.

A SQLite store is only checked beforehand. The run is stored, and all that this takes is imported, while the
program is already running.
"""

import os
import time
from collections.abc import Mapping, Sequence

from everycall._launch import child, settings
from everycall._launch.command_line import CannotRun, command_line, is_our_option
from everycall._launch.settings import RunSettings
from everycall._recording import children, losses
from everycall._recording.children import JoinedRun
from everycall._runtime.config import SettingsError
from everycall._runtime.ids import new_run_id
from everycall._store import location
from everycall._store.errors import StoreError

_CANNOT_START = 126


class Launch:
    """One program and its run. Raises `StoreError` for a store that is neither a path nor a URL."""

    def __init__(self, words: Sequence[str], argv: Sequence[str], store: str, own: RunSettings) -> None:
        self.words, self.argv, self.settings = words, argv, own
        self.joined = JoinedRun(
            children.locate(store), new_run_id(), redact=own.redact_name, rates=own.rates, folders=own.folders
        )
        """What the program is told of the run. Options may change it until `start`."""
        self.started_at = time.time()
        self.error: OSError | None = None
        """Why the program could not start."""

    def may_start_first(self) -> bool:
        """Whether the store is known to be usable without being opened. Raises `StoreError` if it is bad."""
        if "://" in self.joined.store:
            return False  # Only the server can say whether it takes our password.
        location.checked(self.joined.store)
        return True

    def start(
        self, signals: child.Signals, argv: Sequence[str] = (), variables: Mapping[str, str] | None = None
    ) -> None:
        """`argv` and `variables` are for a program that is pointed at a proxy."""
        self.joined = self.joined._replace(losses_folder=losses.make_folder())
        environment = os.environ | dict(variables or {}) | children.environment(self.joined)
        try:
            self._program = child.Program(argv or self.argv, environment, signals)
        except OSError as error:
            self.error = error

    def wait(self) -> int:
        """The program's exit status, or minus the signal that ended it."""
        return _CANNOT_START if self.error else self._program.wait()


def plain_launch(words: Sequence[str]) -> Launch | None:
    """The launch for these words after `everycall run`, if it is ready to start.

    `None` if there are options, if the store must be opened first, or if anything is wrong. The whole
    command then deals with them, and words the error.
    """
    store = os.environ.get(location.STORE_VARIABLE) or location.DEFAULT_STORE
    if not words or is_our_option(words[0]) or "://" in store:
        return None
    try:
        launch = Launch(words, command_line(words), store, settings.load(None, None))
        return launch if launch.may_start_first() else None
    except (CannotRun, SettingsError, StoreError):
        return None
