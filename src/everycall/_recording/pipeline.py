"""The worker of one recording in one process: inbox -> records -> memory, store and observers.

- Everything here that is private runs on the lane's thread, in the order of events.
- Each start gets exactly one end: its own, or the recording's.
- Work that starts and ends within one batch reaches the store once, already ended.
- A fault costs the one record that caused it.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

from everycall._recording.builder import Builder, Started
from everycall._recording.inbox import Inbox, Item
from everycall._recording.ledger import Ledger, attempt_size, event_size, step_size
from everycall._records.attempts import Attempt
from everycall._records.events import FallbackEvent
from everycall._records.runs import Run
from everycall._records.steps import Step
from everycall._runtime import native
from everycall._runtime.endings import ABANDONED, Ending
from everycall._runtime.guard import fault, log
from everycall._runtime.observers import Observers
from everycall._runtime.pending import PendingAttempt
from everycall._runtime.queues import WorkerQueue
from everycall._runtime.steps import ActiveStep

if TYPE_CHECKING:
    from everycall._store.sink import Sink

STORE_WAIT_S = 10.0
OBSERVER_WAIT_S = 2.0
_PAUSE_S = 0.05
_BATCH = 1024


class Pipeline:
    def __init__(
        self,
        inbox: Inbox,
        builder: Builder,
        ledger: Ledger,
        observers: Observers,
        open_sink: "Callable[[], Sink] | None",
    ) -> None:
        self.ledger = ledger
        self.sink: Sink | None = None
        self._inbox, self.observers, self._open_sink = inbox, observers, open_sink
        self._builder: Builder | None = builder
        self._queue: WorkerQueue[Item] = WorkerQueue("recorder", self._handle, batch=_BATCH, pause=_PAUSE_S)
        self._uploading: dict[str, PendingAttempt] = {}
        self._in_flight: dict[str, tuple[PendingAttempt, Started]] = {}
        self._steps: dict[str, tuple[ActiveStep, Step]] = {}
        self._new_attempts: dict[str, Attempt] = {}
        self._new_steps: dict[str, Step] = {}
        self._new_events: list[FallbackEvent] = []
        self._lost = self._lost_and_noted = 0
        inbox.open(self._queue, self)

    @property
    def dropped(self) -> int:
        in_store = self.sink.dropped if self.sink else 0
        return self._inbox.refused + self._lost + in_store + self.observers.dropped

    def due_in_s(self) -> float:
        return -1.0 if self.sink is not None and self.sink.is_writing else self._queue.due_in_s

    def catch_up(self) -> bool:
        """Wait until the ledger holds everything that has happened so far."""
        return self._queue.mark().wait(STORE_WAIT_S)

    def flush(self) -> bool:
        deadline = native.monotonic() + STORE_WAIT_S
        parsed = self.catch_up()
        told = self.observers.flush(min(OBSERVER_WAIT_S, _left(deadline)))
        stored = self.sink is None or self.sink.flush(_left(deadline))
        return parsed and told and stored

    def finish(self, ended: Run | None, cut_short: Ending) -> None:
        """End what is still going as `cut_short`, and deliver everything. The inbox must be closed."""
        # Half a second is held back for the threads to end in.
        deadline = native.monotonic() + STORE_WAIT_S - 0.5
        if self._in_flight or self._steps or self._uploading or not self._queue.idle:
            self._queue.put((cut_short, False, 0))
        if not self._queue.mark().wait(_left(deadline) - OBSERVER_WAIT_S):
            self._lost += (
                sum(is_start for _, is_start, _ in self._queue.discard()) + len(self._in_flight) or 1
            )
        self._builder = None
        self._queue.close(0.25)
        self.observers.close(OBSERVER_WAIT_S)
        if self.sink is not None:
            self._note_losses(self.sink)
            self.sink.close(ended, _left(deadline))
        if self.dropped:
            log.warning("everycall lost %d records of run %s.", self.dropped, self._inbox.run_id)

    def _handle(self, batch: list[Item]) -> None:
        builder = self._builder
        if builder is None:
            return
        size = 0
        for work, is_start, held in batch:
            size += held
            try:
                if isinstance(work, PendingAttempt):
                    if not is_start:
                        if work.id in self._in_flight or self._uploading:
                            self._update_attempt(builder, work)
                    elif work.uploading:
                        self._uploading[work.id] = work
                    else:
                        self._start_attempt(builder, work)
                elif isinstance(work, ActiveStep):
                    self._advance_step(builder, work, is_start)
                elif isinstance(work, Ending):
                    self._end_all(builder, work)
                else:
                    self._new_events.append(event := builder.event(work))
                    self.observers.tell("on_fallback", event, event_size(event))
            except Exception:
                self._lost += 1
                fault("building a record")
        self._inbox.handled(size)
        self._deliver()

    def _start_attempt(self, builder: Builder, pending: PendingAttempt) -> None:
        started = builder.start_attempt(pending)
        if started is None:
            return
        if pending.ending is not None and not self.observers.methods:
            # Only observers care in what order things ended, so this need not wait for its turn.
            self._new_attempts[pending.id] = builder.end_attempt(pending, started, None)
        else:
            self._in_flight[pending.id] = (pending, started)
            builder.stays_in_flight(pending, started)
            self._emit_attempt(started[0], "pre")

    def _update_attempt(self, builder: Builder, pending: PendingAttempt) -> None:
        if self._uploading.pop(pending.id, None) is not None:
            self._start_attempt(builder, pending)
        if pending.ending is not None:
            self._end_attempt(builder, pending, ABANDONED)

    def _end_attempt(self, builder: Builder, pending: PendingAttempt, cut_short: Ending) -> None:
        if (entry := self._in_flight.pop(pending.id, None)) is not None:
            self._emit_attempt(builder.end_attempt(pending, entry[1], cut_short), "post")

    def _emit_attempt(self, attempt: Attempt, when: str) -> None:
        self._new_attempts[attempt.id] = attempt
        if self.observers.methods:
            size = attempt_size(attempt)
            sort = "api_request" if attempt.aux_task is None else "auxiliary_call"
            self.observers.tell(f"{when}_{sort}", attempt, size)
            self.observers.tell(f"{when}_attempt", attempt, size)

    def _advance_step(
        self, builder: Builder, step: ActiveStep, is_start: bool, cut_short: Ending = ABANDONED
    ) -> None:
        if is_start:
            record = builder.start_step(step)
            self._steps[step.id] = (step, record)
        elif (entry := self._steps.pop(step.id, None)) is not None:
            record = builder.end_step(step, entry[1], cut_short)
        else:
            return
        self._new_steps[step.id] = record
        if self.observers.methods:
            self.observers.tell("pre_step" if is_start else "post_step", record, step_size(record))

    def _end_all(self, builder: Builder, cut_short: Ending) -> None:
        while self._uploading:
            self._start_attempt(builder, self._uploading.popitem()[1])
        for pending, _ in list(self._in_flight.values()):
            self._end_attempt(builder, pending, cut_short)
        for step, _ in reversed(list(self._steps.values())):
            self._advance_step(builder, step, False, cut_short)

    def _deliver(self) -> None:
        attempts, steps, events = self._new_attempts.values(), self._new_steps.values(), self._new_events
        self._new_attempts, self._new_steps, self._new_events = {}, {}, []
        size = self.ledger.add(attempts, steps, events)
        if self._open_sink is not None and size:
            self._store([*steps, *attempts, *events], size, self._open_sink)

    def _store(
        self, records: list[Attempt | Step | FallbackEvent], size: int, open_sink: "Callable[[], Sink]"
    ) -> None:
        if self.sink is None:
            try:
                self.sink = open_sink()
            except Exception as error:
                # Only a child process opens its store this late, when its program cannot be told.
                if not self._lost:
                    log.warning("everycall cannot write this process's records: %s", error)
                self._lost += len(records)
                return
        self.sink.wait_for_room()
        self.sink.put(records, size)
        self._note_losses(self.sink)

    def _note_losses(self, sink: "Sink") -> None:
        lost = self._inbox.refused + self._lost
        if lost > self._lost_and_noted:
            if not self._lost_and_noted:
                log.warning("everycall is losing records; `run.dropped` counts them.")
            sink.note_dropped(lost - self._lost_and_noted)
            self._lost_and_noted = lost


def _left(deadline: float) -> float:
    return max(deadline - native.monotonic(), 0.0)
