"""The life of one recording in one process: open, forks, and the end.

Opening one hooks the libraries that the program has, and opens the store of a run that this process owns.
The pipeline, which needs most of everycall's code, is imported and made by whoever first has work for it.
"""

import functools
import os
import sys
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import TYPE_CHECKING, NamedTuple

from everycall._loading import Loading
from everycall._recording import losses, mcp_servers
from everycall._recording.children import locate
from everycall._recording.hooks import hooks
from everycall._recording.inbox import Inbox
from everycall._recording.process import flushing_on_sudden_exit, membership, sigterm_deferred
from everycall._runtime import native, outside
from everycall._runtime.context import PrivacyRules, process_wide
from everycall._runtime.endings import ABANDONED, Ending
from everycall._runtime.guard import fault

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

    from everycall._recording.pipeline import Pipeline
    from everycall._records.attempts import Outcome
    from everycall._records.runs import Run
    from everycall._records.unrecorded import ClueKind
    from everycall._runtime.observers import Observers
    from everycall._store.sink import Sink

_UNREADABLE_LIBRARIES = ("pycurl", "curl_cffi", "primp", "awscrt", "llama_cpp", "vllm", "grpc")


class RunStart(NamedTuple):
    """What is known of a run when it opens. Unlike a `Run`, it takes no msgspec to make."""

    id: str
    name: str | None
    started_at: float


class Settings(NamedTuple):
    store: "str | os.PathLike[str] | None"
    observers: "Observers | None"
    rules: PrivacyRules
    process: bool
    keep: int
    rates: Mapping[str, Mapping[str, float]] | None = None
    """The user's own, already checked."""
    losses_folder: str | None = None
    """For a process that joins a run: where to report the losses that it cannot count in the store."""

    def __repr__(self) -> str:
        return "<Settings>"  # The store's URL may hold a password, and error trackers print locals.


class Recorder:
    def __init__(
        self, run: RunStart, settings: Settings, loop: "AbstractEventLoop | None", *, joined: bool
    ) -> None:
        """Open the recording. With `joined`, another process owns the run and will end it.

        The program did not ask for such a recording, so the privacy settings of its own ones bind it too.
        """
        self._run, self._settings, self._joined = run, settings, joined
        self._attached, self._in_process = ExitStack(), ExitStack()
        self.finished = False
        self._losses_folder = settings.losses_folder
        self._store = None if settings.store is None else locate(settings.store, is_checked=joined)
        self.inbox = Inbox(run.id, settings.rules, heeds_others=joined)
        open_sink = None if joined else self._sink_opener()
        self._open_inbox(loop, open_sink() if open_sink else None)
        self._in_process.enter_context(membership(self))
        self._attached.enter_context(hooks())
        invitation = mcp_servers.Invitation(self._store, settings.rates, self._report_file)
        self._attached.enter_context(mcp_servers.inviting(self.inbox, invitation))
        if settings.process:
            self._attached.enter_context(process_wide(self.inbox))
        if joined:
            self._in_process.enter_context(flushing_on_sudden_exit())

    @property
    def pipeline(self) -> "Pipeline":
        return self._pipeline or self._start_pipeline()

    def _report_file(self) -> str:
        return self.pipeline.lookout.server_reports.path()

    def _run_record(self, ended_at: float | None = None, outcome: "Outcome" = "running") -> "Run":
        with Loading():
            from everycall._records.runs import Run

        return Run(**self._run._asdict(), ended_at=ended_at, outcome=outcome)

    def _sink_opener(self) -> "Callable[[], Sink] | None":
        if self._store is None:
            return None
        with Loading():
            from everycall._store.sink import open_sink

        return functools.partial(open_sink, self._store, self._run_record(), joined=self._joined)

    def _open_inbox(self, loop: "AbstractEventLoop | None", sink: "Sink | None") -> None:
        self._owners_sink = sink
        self._pipeline: Pipeline | None = None
        self._connecting = native.RLock()
        """Keeps a pipeline from being connected while the recording ends. Nothing waits under it."""
        self._calls_outside = outside.calls
        self.inbox.open(self._start_pipeline)
        if self._settings.observers is not None:
            self._settings.observers.start(loop)
            self._start_pipeline()

    def _start_pipeline(self) -> "Pipeline":
        """Several threads may come here at once, and a finaliser at any line. All get the same pipeline."""
        with Loading():
            from everycall._prices import Prices
            from everycall._recording.builder import Builder
            from everycall._recording.kept import KeptRecords
            from everycall._recording.pipeline import Pipeline
            from everycall._recording.privacy import Privacy
            from everycall._runtime.observers import Observers

        settings = self._settings
        builder = Builder(self._run.id, Privacy(settings.rules), Prices(settings.rates))
        observers = settings.observers or Observers(())
        made = Pipeline(self.inbox, builder, KeptRecords(settings.keep), observers, self._sink_opener())
        made.sink = self._owners_sink
        with self._connecting:
            pipeline = self._pipeline = self._pipeline or made
            if not self.finished:
                pipeline.connect()
        return pipeline

    def look_for_clues(self) -> None:
        """Note why there may be no attempts. Call while the recording is open, or as it ends."""
        if outside.calls != self._calls_outside:
            self._note_clue("outside_scope")
        if library := next((name for name in _UNREADABLE_LIBRARIES if name in sys.modules), None):
            self._note_clue("library", library)

    def _note_clue(self, kind: "ClueKind", name: str = "") -> None:
        try:
            with Loading():
                from everycall._records.unrecorded import Clue

            self.pipeline.lookout.add(Clue(kind, name))
        except Exception:
            fault("noting a clue")

    def _close_inbox(self) -> None:
        self.look_for_clues()
        with self._connecting:
            self.inbox.close()

    def detach(self) -> None:
        """Stop listening. This never waits for the worker or the store."""
        self._close_inbox()
        self._attached.close()

    def finish(self, outcome: "Outcome", cut_short: Ending = ABANDONED) -> None:
        """Deliver what is left, after `detach`. The wait is bounded."""
        if self.finished:
            return
        ended_at = native.time()
        with sigterm_deferred(), self._in_process:
            with self._connecting:
                self.finished = True
            try:
                if self._owners_sink is not None:
                    self._owners_sink.note_dropped(losses.collect(self._losses_folder))
                    self.pipeline.finish(self._run_record(ended_at, outcome), cut_short)
                elif self._pipeline is not None:
                    self._pipeline.finish(None, cut_short)
                if self._joined:
                    lost = self._pipeline.unreported if self._pipeline else self.inbox.refused
                    losses.report(self._losses_folder, lost)
            except Exception:
                fault("ending a recording")

    def flush(self) -> bool:
        return self.finished or not (self._pipeline or self._owners_sink) or self.pipeline.flush()

    def process_ending(self, cut_short: Ending, *, in_good_order: bool = False) -> None:
        if self._joined and not self.finished and (in_good_order or cut_short is not ABANDONED):
            losses.report_shutdown(self._losses_folder, in_good_order=in_good_order)
        # The hooks stay: a signal may have come while this very thread was installing or removing one.
        self._close_inbox()
        self.finish("ok" if in_good_order else cut_short.outcome, cut_short)

    def before_fork(self) -> None:
        if self._store and self.inbox.is_open and not (self._joined or self._losses_folder):
            self._losses_folder = losses.make_folder()
        self._paused_sink = self._pipeline.sink if self._pipeline else self._owners_sink
        if self._paused_sink is not None:
            self._paused_sink.before_fork()

    def after_fork_in_parent(self) -> None:
        if self._paused_sink is not None:
            self._paused_sink.after_fork()

    def after_fork_in_child(self) -> None:
        """Start afresh in the same run. What was queued or in flight is the parent's to record."""
        if not self.inbox.is_open:
            self.finished, self._connecting = True, native.RLock()
            return
        observers = self._settings.observers
        if not self._joined and (self._store is not None or (observers and observers.methods)):
            self._in_process.enter_context(flushing_on_sudden_exit())
        self._joined = True
        self._open_inbox(None, None)
