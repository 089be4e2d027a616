"""`record()` and the object that it gives."""

import os
from collections.abc import Callable, Iterable, Mapping
from contextvars import Token
from typing import TYPE_CHECKING, Self

from everycall._loading import Loading
from everycall._recording.recorder import Recorder, RunStart, Settings
from everycall._runtime import native
from everycall._runtime.context import Context, PrivacyRules, context_var, current_context, restore
from everycall._runtime.endings import ending_of
from everycall._runtime.ids import new_run_id
from everycall._runtime.loops import in_thread, result_of, started
from everycall._runtime.tasks import running_loop, running_trio
from everycall._runtime.threads import spawn

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

    from everycall._recording.pipeline import Pipeline
    from everycall._records.attempts import Attempt, Outcome
    from everycall._records.events import FallbackEvent
    from everycall._records.steps import Step
    from everycall._records.totals import Totals
    from everycall._runtime.observers import Observers


class Recording:
    """One run. Open it once, with `with` or `async with`; read it during or after the block."""

    def __init__(self, settings: Settings, name: str | None) -> None:
        self.id = new_run_id()
        self.name = name and _redacted(name)
        self._settings = settings
        self._used = False
        self._outcome: Outcome = "running"
        self._recorder: Recorder | None = None
        self._entry: tuple[Context, Token[Context]] | None = None

    @property
    def attempts(self) -> "list[Attempt]":
        """The newest attempts, in start order. Those in flight read `running`."""
        return self._current().kept.attempts()

    @property
    def steps(self) -> "list[Step]":
        return self._current().kept.steps()

    @property
    def fallback_events(self) -> "list[FallbackEvent]":
        return self._current().kept.events()

    @property
    def totals(self) -> "Totals":
        """Of every attempt, whether or not it is still in `attempts`."""
        with Loading():
            from everycall._records.totals import Totals

        return sum(self._current().kept.by_model().values(), Totals())

    @property
    def dropped(self) -> int:
        """Records lost on the way to memory, to the store or to an observer."""
        return self._current().dropped

    @property
    def unrecorded(self) -> dict[str, int]:
        """The connections that no tap saw, by the `host:port` of a host that serves models."""
        with Loading():
            from everycall._records import unrecorded

        return unrecorded.by_address(self._current().lookout.so_far().known)

    def summary(self) -> str:
        with Loading():
            from everycall._recording.summary import summarize
            from everycall._records import gaps, unrecorded
            from everycall._records.runs import Run
            from everycall._records.totals import Totals

        pipeline = self._current()
        by_model = pipeline.kept.by_model()
        totals = sum(by_model.values(), Totals())
        if not self._opened().finished:
            self._opened().look_for_clues()
        sightings = pipeline.lookout.so_far()
        run = Run(
            id=self.id,
            started_at=0.0,
            totals=totals,
            dropped=pipeline.dropped,
            unrecorded_by=unrecorded.of_run([sightings]),
            likely_cause=gaps.likely_cause(sightings.clues, self._outcome),
        )
        return summarize(run, by_model.items(), pipeline.kept.event_counts())

    def flush(self) -> bool:
        """Wait up to 10 s for the store, and 2 s of that for observers. True if all have everything."""
        return self._opened().flush()

    def __enter__(self) -> Self:
        self._claim()
        self._open(running_loop())
        self._enter_context()
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self._outcome = ending_of(error).outcome
        self._leave_context().finish(self._outcome)

    async def __aenter__(self) -> Self:
        loop = running_loop()
        if loop is None and running_trio() is None:
            return self.__enter__()
        self._claim()
        opening = started(lambda: self._open(loop))
        try:
            await result_of(opening)
        except BaseException:
            opening.add_done_callback(lambda _: spawn("closer", self._give_up))
            raise
        self._enter_context()
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if running_loop() is None and running_trio() is None:
            return self.__exit__(kind, error, trace)
        recorder, self._outcome = self._leave_context(), ending_of(error).outcome
        # If this wait is cancelled, the thread still finishes.
        await in_thread(lambda: recorder.finish(self._outcome))

    def _claim(self) -> None:
        if self._used:
            raise RuntimeError("This recording has been opened before. Call everycall.record() for each run.")
        self._used = True

    def _open(self, loop: "AbstractEventLoop | None") -> None:
        run = RunStart(self.id, self.name, native.time())
        self._recorder = Recorder(run, self._settings, loop, joined=False)

    def _give_up(self) -> None:
        if self._recorder is not None:
            self._leave_context().finish("cancelled")

    def _enter_context(self) -> None:
        if not self._settings.process:
            outer = current_context()
            still_open = (each for each in outer.recordings if each.is_open)
            context = outer.with_recordings((*still_open, self._opened().inbox))
            self._entry = (context, context_var.set(context))

    def _leave_context(self) -> Recorder:
        recorder, entry, context = self._opened(), self._entry, current_context()
        self._entry = None
        recorder.detach()
        # Scopes may end out of order, or in another context than they began in.
        if not (entry and entry[0] is context and restore(entry[1])) and recorder.inbox in context.recordings:
            context_var.set(
                context.with_recordings(tuple(each for each in context.recordings if each.is_open))
            )
        return recorder

    def _opened(self) -> Recorder:
        if self._recorder is None:
            raise RuntimeError("This recording is not open yet. Write `with everycall.record() as run:`.")
        return self._recorder

    def _current(self) -> "Pipeline":
        recorder = self._opened()
        if not recorder.finished:
            recorder.pipeline.catch_up()
        return recorder.pipeline


def record(
    store: "str | os.PathLike[str] | None" = None,
    observers: Iterable[object] = (),
    content: bool = True,
    process: bool = False,
    keep: int = 10_000,
    name: str | None = None,
    redact: Callable[[str], str] | None = None,
    prices: Mapping[str, Mapping[str, float]] | None = None,
) -> Recording:
    """Record every model call made in the block, and in the tasks, threads and pool jobs that it starts.

    Args:
        store: A SQLite path or a `postgresql://` URL. With none, records stay in memory.
        observers: Objects with observer methods, or the names of installed ones.
        content: False keeps messages, reply text, tool arguments and error text out of everything.
        process: True sees the whole process, as a server needs.
        keep: How many attempts, steps and fallback events stay in memory, each.
        name: The run's name in the store.
        redact: Your own `str -> str`, run on recorded text after credentials are removed.
        prices: Dollars a million tokens (`input`, `output`, `cache_read`, `cache_write`) by model pattern.
    """
    expectations = (
        ("store", store, isinstance(store, str | os.PathLike | None), "a path or a postgresql:// URL"),
        ("content", content, isinstance(content, bool), "True or False"),
        ("process", process, isinstance(process, bool), "True or False"),
        ("keep", keep, type(keep) is int, "a whole number"),
        ("name", name, isinstance(name, str | None), "a string"),
        ("redact", redact, redact is None or callable(redact), "a function from str to str"),
    )
    for argument, value, is_right, expected in expectations:
        if not is_right:
            raise TypeError(f"`{argument}` takes {expected}, not a {type(value).__name__}.")
    if keep < 0:
        raise ValueError(f"`keep` cannot be {keep}. Give how many records to hold in memory, or 0 for none.")
    settings = Settings(
        store=store,
        observers=None
        if isinstance(observers, tuple | list) and not observers
        else _checked_observers(observers),
        rules=PrivacyRules(content, () if redact is None else (redact,)),
        process=process,
        keep=keep,
        rates=None if prices is None else _checked_rates(prices),
    )
    return Recording(settings, name)


def _checked_observers(observers: Iterable[object]) -> "Observers":
    with Loading():
        from everycall._runtime.observers import Observers

    return Observers(observers)


def _checked_rates(prices: Mapping[str, Mapping[str, float]]) -> dict[str, dict[str, float]]:
    """A copy, since the rates are read only at the first call."""
    with Loading():
        from everycall._prices import Prices

    Prices(prices)
    return {model: dict(rates) for model, rates in prices.items()}


def _redacted(name: str) -> str:
    with Loading():
        from everycall._records.redaction import Redactor

    return Redactor().label(name)
