"""The worker of one recording in one process: inbox -> records -> memory, store and observers.

- Records are built on the queue's thread, in the order of events, and delivered as they are built.
- Each start gets exactly one end: its own, or the recording's. Work that starts and ends between two
  deliveries reaches the store once, already ended.
- A fetch of a late reply gives one ended record, or none if it brings no news.
- A fault costs the one record that caused it.
- The count of losses is exact. At the end, whatever the inbox accepted and the worker has not delivered is
  lost, wherever it may be, and a worker that is still busy can deliver nothing more.
"""

from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Literal

from everycall._recording.builder import Builder, OpenAttempt, OpenStep
from everycall._recording.inbox import Inbox
from everycall._recording.kept import KeptRecords
from everycall._recording.late import Merge
from everycall._recording.lookout import Lookout
from everycall._recording.process import sigterm_deferred
from everycall._recording.work_items import WorkItem
from everycall._records.attempts import Attempt
from everycall._records.memory import AnyRecord, is_final, size_of
from everycall._records.runs import Run
from everycall._records.unrecorded import Clue
from everycall._runtime import native
from everycall._runtime.dropped import DROPPED
from everycall._runtime.endings import ABANDONED, Ending
from everycall._runtime.fetches import PendingFetch
from everycall._runtime.guard import fault, log
from everycall._runtime.observers import Observers
from everycall._runtime.pending import Exchange, PendingAttempt
from everycall._runtime.queues import WorkerQueue
from everycall._runtime.sightings import Sighting
from everycall._runtime.steps import ActiveStep

if TYPE_CHECKING:
    from everycall._store.sink import Sink

STORE_WAIT_S = 10.0
OBSERVER_WAIT_S = 2.0
_PAUSE_S = 0.05
_BATCH = 1024
_ITEMS_TOGETHER, _BYTES_TOGETHER = 128, 2 * 2**20
_DELIVER_EVERY_S = 0.05
_THREADS_END_S = 0.25
_STEADY_RESULTS, _STEADY_S = 500, 2.0
"""The end of a recording waits on for as long as this many results of a batch are read in this time."""


class Pipeline:
    item_type = WorkItem

    def __init__(
        self,
        inbox: Inbox,
        builder: Builder,
        kept: KeptRecords,
        observers: Observers,
        open_sink: "Callable[[], Sink] | None",
    ) -> None:
        self.kept = kept
        self.lookout = Lookout()
        self.sink: Sink | None = None
        self._inbox, self.observers, self._open_sink = inbox, observers, open_sink
        self._builder: Builder | None = builder
        """`None` once the recording has ended, which stops the worker and frees its caches."""
        self._queue: WorkerQueue[WorkItem] = WorkerQueue(
            "recorder", self._handle, batch=_BATCH, pause=_PAUSE_S
        )
        self._uploading: dict[str, WorkItem] = {}
        self._fetching: dict[str, WorkItem] = {}
        self._in_flight: dict[str, OpenAttempt] = {}
        self._steps: dict[str, OpenStep] = {}
        self._built: deque[AnyRecord] = deque()
        self._merges: deque[Merge] = deque()
        self._delivering = native.RLock()
        """Guards the counts and the way to memory and the store. No redaction runs under it."""
        self._delivered = self._not_model_calls = self._lost = self._lost_and_noted = 0
        self._results_read = 0
        self._is_counted = False

    def connect(self) -> None:
        """Take the inbox's work from now on. Doing so again changes nothing."""
        self._inbox.connect(self._queue, self)
        DROPPED.add(self)

    @property
    def dropped(self) -> int:
        in_store = self.sink.dropped if self.sink else 0
        return self._inbox.refused + self._lost + in_store + self.observers.dropped

    @property
    def unreported(self) -> int:
        """The records that the store lacks, and that the stored run's `dropped` does not count."""
        return self.sink.unreported if self.sink else self._inbox.refused + self._lost

    def due_in_s(self) -> float:
        return -1.0 if self.sink is not None and self.sink.is_writing else self._queue.due_in_s

    def catch_up(self) -> bool:
        """Wait until `kept` holds everything that has happened so far."""
        return self._queue.wait(STORE_WAIT_S)

    def flush(self) -> bool:
        deadline = native.monotonic() + STORE_WAIT_S
        with sigterm_deferred():
            parsed = self.catch_up()
            self._store_sightings()
            told = self.observers.flush(min(OBSERVER_WAIT_S, _left(deadline)))
            stored = self.sink is None or self.sink.flush(_left(deadline))
        return parsed and told and stored

    def finish(self, ended: Run | None, cut_short: Ending) -> None:
        """End what is still going as `cut_short`, and deliver everything. The inbox must be closed."""
        deadline = native.monotonic() + STORE_WAIT_S - 2 * _THREADS_END_S
        if self._in_flight or self._steps or self._uploading or self._fetching or not self._queue.idle:
            self._queue.put(WorkItem(cut_short, is_start=False, size=0))
        results, caught_up = self._results_read, self._queue.wait(STORE_WAIT_S * 0.7)
        # A program often ends as soon as it has downloaded a batch, long before all its results are read.
        while not caught_up and cut_short is ABANDONED and self._results_read - results >= _STEADY_RESULTS:
            results, caught_up = self._results_read, self._queue.wait(_STEADY_S)
            deadline += _STEADY_S
        self._builder = None
        self._queue.discard()
        self._count_losses()
        self._store_sightings()
        self.lookout.server_reports.close()
        self._queue.close(_THREADS_END_S if caught_up else 0.0)
        self.observers.close(OBSERVER_WAIT_S)
        if self.sink is not None:
            self.sink.close(ended, max(_left(deadline), _THREADS_END_S))
        DROPPED.end(self)
        if not caught_up and self._lost:
            log.warning("everycall's worker was still behind when the recording ended. Is `redact` slow?")
        if self.dropped:
            log.warning("everycall lost %d records of run %s.", self.dropped, self._inbox.run_id)

    def _count_losses(self) -> None:
        with self._delivering:
            try:
                self._deliver()
            except Exception:
                fault("delivering the last records")
            self._is_counted = True
            self._lost = self._inbox.count_accepted() - self._not_model_calls - self._delivered
            self._note_losses()

    def _handle(self, batch: list[WorkItem]) -> None:
        batch.reverse()  # Popping frees each request's body as soon as it has been read.
        while batch and (builder := self._builder):
            # The user's own redaction may take any time, so no finished record waits for it.
            due = 0.0 if builder.runs_users_code else native.monotonic() + _DELIVER_EVERY_S
            size = self._build_some(builder, batch)
            while batch and native.monotonic() < due:
                size += self._build_some(builder, batch)
            self._inbox.handled(size, holds_more=bool(batch))
            self._deliver()
            if self.lookout.has_news:
                self._store_sightings()
            if self.sink is not None:
                self.sink.wait_for_room()

    def _build_some(self, builder: Builder, batch: list[WorkItem]) -> int:
        """Pop and handle as many items as are worth reading together. Return the bytes that they held."""
        items, exchanges, size, reply_bytes = [], [], 0, 0
        for _ in range(min(len(batch), 1 if builder.runs_users_code else _ITEMS_TOGETHER)):
            items.append(item := batch.pop())
            size += item.size
            if item.is_start and type(work := item.work) is Exchange and not (work.uploading or item.rules):
                exchanges.append(work)
                reply_bytes += len(work.reply_body) if work.ending else 0
            if size + reply_bytes > _BYTES_TOGETHER:
                break
        if len(exchanges) > 1:
            try:
                builder.read_ahead(exchanges)
            except Exception:  # Each is then read by itself, so the fault costs only its own record.
                fault("reading exchanges")
        for item in items:
            self._guarded(self._build, builder, item)
        return size

    def _guarded(self, build: Callable[..., None], *arguments: object) -> None:
        try:
            build(*arguments)
        except Exception:
            with self._delivering:
                self._lost += not self._is_counted
            fault("building a record")

    def _build(self, builder: Builder, item: WorkItem) -> None:
        work = item.work
        if isinstance(work, PendingFetch):
            if item.is_start and work.ending is None:
                self._fetching[work.id] = item
            elif start := item if item.is_start else self._fetching.pop(work.id, None):
                self._end_fetch(builder, start)
        elif isinstance(work, PendingAttempt):
            if item.is_start and work.uploading:
                self._uploading[work.id] = item
            elif start := item if item.is_start else self._uploading.pop(work.id, None):
                self._start_attempt(builder, start)
            if not item.is_start and work.ending and work.id in self._in_flight:
                self._end_attempt(builder, work.id, ABANDONED)
        elif isinstance(work, ActiveStep):
            if item.is_start:
                self._steps[work.id] = opened = builder.start_step(work, item.rules)
                self._emit(opened.record, "pre_step")
            elif work.id in self._steps:
                self._end_step(builder, work.id, ABANDONED)
        elif isinstance(work, Sighting | Clue):
            self.lookout.add(work)
        elif isinstance(work, Ending):
            self._end_all(builder, work)
        else:
            self._emit(builder.event(work, item.rules), "on_fallback")

    def _start_attempt(self, builder: Builder, start: WorkItem) -> None:
        pending: PendingAttempt = start.work
        opened = builder.start_attempt(pending, start.rules)
        if opened is None:
            self._not_model_calls += 1
            return
        self.lookout.note_attempt(opened.record.base_url)
        if pending.ending is not None and not self.observers.methods:
            # Only observers care in what order things ended, so this need not wait for its turn.
            self._emit_ended(builder, builder.end_attempt(opened, None))
        else:
            builder.stays_in_flight(opened)
            self._in_flight[pending.id] = opened
            self._emit(opened.record, *_methods("pre", opened.record))

    def _end_attempt(self, builder: Builder, attempt_id: str, cut_short: Ending) -> None:
        self._emit_ended(builder, builder.end_attempt(self._in_flight.pop(attempt_id), cut_short))

    def _end_fetch(self, builder: Builder, start: WorkItem) -> None:
        is_result = start.work.route.fetch.results is not None
        self._results_read += is_result
        if (records := builder.fetched(start.work, start.rules)) is None:
            self._not_model_calls += 1
            return
        running, ended = records
        self._tell(running, *_methods("pre", running))
        if is_result:
            self._emit(ended, *_methods("post", ended))
        else:
            self._emit_ended(builder, ended)

    def _emit_ended(self, builder: Builder, record: Attempt) -> None:
        """Emit an attempt that may share its reply with an earlier one."""
        for_observers, merge = builder.late.add(record)
        self._built.append(record)
        if merge is not None:
            self._merges.append(merge)
        if self.observers.methods:
            self._tell(for_observers, *_methods("post", record))

    def _end_step(self, builder: Builder, step_id: str, cut_short: Ending) -> None:
        self._emit(builder.end_step(self._steps.pop(step_id), cut_short), "post_step")

    def _emit(self, record: AnyRecord, *observer_methods: str) -> None:
        self._built.append(record)
        self._tell(record, *observer_methods)

    def _tell(self, record: AnyRecord, *observer_methods: str) -> None:
        if self.observers.methods and not self._is_counted:
            size = size_of(record)
            for method in observer_methods:
                self.observers.tell(method, record, size)

    def _end_all(self, builder: Builder, cut_short: Ending) -> None:
        while self._uploading:
            self._guarded(self._start_attempt, builder, self._uploading.popitem()[1])
        for attempt_id in list(self._in_flight):
            self._guarded(self._end_attempt, builder, attempt_id, cut_short)
        while self._fetching:
            self._guarded(self._end_fetch, builder, self._fetching.popitem()[1])
        for step_id in reversed(list(self._steps)):
            self._guarded(self._end_step, builder, step_id, cut_short)

    def _deliver(self) -> None:
        """Hand what has been built to memory and the store. This never waits for either."""
        with self._delivering:
            # Merges are taken first, so that none is of a record that is still to come.
            merges = [self._merges.popleft() for _ in range(len(self._merges))]
            built = [self._built.popleft() for _ in range(len(self._built))]
            if self._is_counted:
                return
            latest = {getattr(record, "id", None) or id(record): record for record in built}
            records = self.kept.add(latest.values(), merges)
            final = sum(map(is_final, records))
            if records and (sink := self._opened_sink()):
                sink.put(records)
            if self.sink is None and self._open_sink is not None:
                self._lost += final
            else:
                self._delivered += final
            self._note_losses()

    def _opened_sink(self) -> "Sink | None":
        if self.sink is None and self._open_sink is not None:
            try:
                self.sink = self._open_sink()
            except Exception as error:
                # Only a child process opens its store this late, when its program cannot be told.
                if not self._lost:
                    log.warning("everycall cannot write this process's records: %s", error)
        return self.sink

    def _store_sightings(self) -> None:
        with self._delivering:
            if (sightings := self.lookout.changes()) and (sink := self._opened_sink()):
                sink.note_sightings(sightings)

    def _note_losses(self) -> None:
        lost = self._inbox.refused + self._lost
        if lost != self._lost_and_noted and (sink := self._opened_sink()):
            if not self._lost_and_noted:
                log.warning("everycall is losing records; `run.dropped` counts them.")
            sink.note_dropped(lost - self._lost_and_noted)
            self._lost_and_noted = lost


def _methods(when: Literal["pre", "post"], attempt: Attempt) -> tuple[str, ...]:
    """The observers' methods that are told of this attempt's start or end."""
    return f"{when}_{'api_request' if attempt.aux_task is None else 'auxiliary_call'}", f"{when}_attempt"


def _left(deadline: float) -> float:
    return max(deadline - native.monotonic(), 0.0)
