"""The life of one recording in one process: open, forks, and the end."""

import functools
import os
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING

from msgspec.structs import replace

from everycall._prices import Prices
from everycall._recording import losses, mcp_servers
from everycall._recording.builder import Builder
from everycall._recording.children import locate
from everycall._recording.hooks import hooks
from everycall._recording.inbox import Inbox
from everycall._recording.kept import KeptRecords
from everycall._recording.pipeline import Pipeline
from everycall._recording.privacy import Privacy
from everycall._recording.process import flushing_on_sudden_exit, membership, sigterm_deferred
from everycall._records.runs import Run
from everycall._runtime import native
from everycall._runtime.context import PrivacyRules, process_wide
from everycall._runtime.endings import ABANDONED, Ending
from everycall._runtime.guard import fault
from everycall._runtime.observers import Observers

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

    from everycall._store.sink import Sink


@dataclass(frozen=True, kw_only=True, repr=False)
class Settings:
    store: "str | os.PathLike[str] | None"
    observers: Observers
    rules: PrivacyRules
    process: bool
    keep: int
    prices: Prices
    rates: Mapping[str, Mapping[str, float]] | None = None
    """What `prices` was made from, for a child process."""
    losses_folder: str | None = None
    """For a process that joins a run: where to report the losses that it cannot count in the store."""


class Recorder:
    def __init__(
        self, run: Run, settings: Settings, loop: "AbstractEventLoop | None", *, joined: bool
    ) -> None:
        """Open the recording. With `joined`, another process owns the run and will end it.

        The program did not ask for such a recording, so the privacy settings of its own ones bind it too.
        """
        self._run, self._settings, self._joined = run, settings, joined
        self._attached, self._in_process = ExitStack(), ExitStack()
        self.finished = False
        self._losses_folder = settings.losses_folder
        self._store = None if settings.store is None else locate(settings.store)
        self.inbox = Inbox(run.id, settings.rules, heeds_others=joined)
        open_sink = self._sink_opener()
        sink = open_sink() if open_sink and not joined else None
        self._start_pipeline(loop, open_sink)
        self.pipeline.sink = sink
        self._in_process.enter_context(membership(self))
        self._attached.enter_context(hooks())
        invitation = mcp_servers.Invitation(self._store, settings.rates, self._report_file)
        self._attached.enter_context(mcp_servers.inviting(self.inbox, invitation))
        if settings.process:
            self._attached.enter_context(process_wide(self.inbox))
        if joined:
            self._in_process.enter_context(flushing_on_sudden_exit())

    def _report_file(self) -> str:
        return self.pipeline.lookout.server_reports.path()

    def _sink_opener(self) -> "Callable[[], Sink] | None":
        if self._store is None:
            return None
        from everycall._store.sink import open_sink

        return functools.partial(open_sink, self._store, self._run, joined=self._joined)

    def _start_pipeline(
        self, loop: "AbstractEventLoop | None", open_sink: "Callable[[], Sink] | None"
    ) -> None:
        settings = self._settings
        settings.observers.start(loop)
        builder = Builder(self._run.id, Privacy(settings.rules), settings.prices)
        self.pipeline = Pipeline(
            self.inbox, builder, KeptRecords(settings.keep), settings.observers, open_sink
        )

    def detach(self) -> None:
        """Stop listening. This never waits."""
        self.pipeline.lookout.look_for_clues()
        self.inbox.close()
        self._attached.close()

    def finish(self, outcome: str, cut_short: Ending = ABANDONED) -> None:
        """Deliver what is left, after `detach`. The wait is bounded."""
        if self.finished:
            return
        ended = None if self._joined else replace(self._run, ended_at=native.time(), outcome=outcome)
        with sigterm_deferred(), self._in_process:
            self.finished = True
            try:
                if not self._joined and (sink := self.pipeline.sink):
                    sink.note_dropped(losses.collect(self._losses_folder))
                self.pipeline.finish(ended, cut_short)
                if self._joined:
                    losses.report(self._losses_folder, self.pipeline.unreported)
            except Exception:
                fault("ending a recording")

    def flush(self) -> bool:
        return self.finished or self.pipeline.flush()

    def process_ending(self, cut_short: Ending, *, in_good_order: bool = False) -> None:
        if self._joined and not self.finished and (in_good_order or cut_short is not ABANDONED):
            losses.report_shutdown(self._losses_folder, in_good_order=in_good_order)
        self.pipeline.lookout.look_for_clues()
        # The hooks stay: a signal may have come while this very thread was installing or removing one.
        self.inbox.close()
        self.finish("ok" if in_good_order else cut_short.outcome, cut_short)

    def before_fork(self) -> None:
        if self._store and self.inbox.is_open and not (self._joined or self._losses_folder):
            self._losses_folder = losses.make_folder()
        self._paused_sink = self.pipeline.sink
        if self._paused_sink is not None:
            self._paused_sink.before_fork()

    def after_fork_in_parent(self) -> None:
        if self._paused_sink is not None:
            self._paused_sink.after_fork()

    def after_fork_in_child(self) -> None:
        """Start afresh in the same run. What was queued or in flight is the parent's to record."""
        if not self.inbox.is_open:
            self.finished = True
            return
        if not self._joined and (self._store is not None or self._settings.observers.methods):
            self._in_process.enter_context(flushing_on_sudden_exit())
        self._joined = True
        self._start_pipeline(None, self._sink_opener())
