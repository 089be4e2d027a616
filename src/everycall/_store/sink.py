"""The writing side of a store: a bounded backlog, and a thread that empties it.

- No method waits longer than it says, whatever the database does. One thread at a time touches the database,
  and never while it holds the lock.
- Where no thread can start, as while Python 3.12 exits, whoever waits for the sink does its writing. The
  wait can then run over by one transaction.
- Every final record that is put is either stored or counted in `dropped`. Only a commit that the database
  never answers leaves a doubt: its records are counted, and may be stored as well.
- Once the sink is open, trouble with the store is logged, once a spell, and never raised.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from math import inf
from typing import NamedTuple

from everycall._records.attempts import Attempt
from everycall._records.memory import AnyRecord, is_final
from everycall._records.runs import Run
from everycall._records.unrecorded import Sightings
from everycall._runtime import native
from everycall._runtime.guard import fault, log
from everycall._runtime.threads import spawn
from everycall._store import liveness
from everycall._store.backlog import Backlog, QueuedRecord
from everycall._store.database import Database
from everycall._store.errors import Rejected, StoreError, Unreachable
from everycall._store.location import Where, checked
from everycall._store.repeats import Claims, claims_for
from everycall._store.writer import Progress, Writer

_ENTRY_WAIT_S = 1.5
_FORK_WAIT_S = 2.0
_STALLED_S = 30.0
_POLL_S = 0.1
_LAST_WRITE_S = 1.0
"""The end of a closing wait is kept for the run's outcome and its count of losses."""
_FIRST_RETRY_S = 0.02
_LONGEST_RETRY_S = 1.0
_QUIET_S = 2.0
"""Trouble that passes this quickly, such as another writer's turn at the lock, is not worth a log line."""

_OUTAGE_S = 30.0
_OUTAGE_WAIT_S = 0.25
_given_up: dict[str, float] = {}
"""When a sink last waited for a store in vain. A server with a scope a request must not wait in each."""


class Job(NamedTuple):
    """What one transaction writes."""

    entries: list[QueuedRecord]
    progress: Progress


class _TooLate(StoreError):
    """Rolls back a transaction whose records have been counted as lost."""


def open_sink(where: Where, run: Run, *, joined: bool = False) -> "Sink":
    """Raise `StoreError` for a store that can never work, and nothing for one that is only unreachable.

    A joined sink adds to a run that another process owns, and connects only once it has something to write.
    """
    return Sink(checked(where), run, joined)


class Sink:
    def __init__(self, database: Database, run: Run, joined: bool) -> None:
        self._database = database
        self._run_id = run.id
        self._writer = Writer(database, run, joined)
        self._claims: Claims | None = claims_for(database.location)
        self._changed = native.Condition()
        self._thread: native.Thread | None = None
        self._backlog = Backlog()
        self._lost = self._lost_upstream = 0
        self._sightings = Sightings()
        self._stored: Progress | None = Progress(0) if joined else None
        self._closing = self._abandoned = self._stopped = False
        self._ended: Run | None = None
        self._forks = 0
        self._busy_since: float | None = None
        self._next_try = 0.0
        self._tries = self._failures_in_a_row = 0
        self._trouble: StoreError | None = None
        self._trouble_since = 0.0
        self._logged: set[str] = set()
        self._entering = not joined
        if not joined:
            self._enter()

    def __repr__(self) -> str:
        return f"<Sink {self._database.location}>"

    def _enter(self) -> None:
        try:
            self._wait_for(lambda: self._tries > 0, self._patience(_ENTRY_WAIT_S))
            with self._changed:
                self._entering = False
                if self._trouble and not isinstance(self._trouble, Unreachable):
                    raise self._trouble
        except BaseException:
            self._stop()
            raise

    def _patience(self, timeout: float) -> float:
        in_outage = native.monotonic() - _given_up.get(self._database.location, -inf) < _OUTAGE_S
        return min(timeout, _OUTAGE_WAIT_S) if in_outage else timeout

    @property
    def dropped(self) -> int:
        """The records that this sink lost."""
        return self._lost + self._writer.vanished

    @property
    def unreported(self) -> int:
        """The losses, noted ones included, that the stored run's `dropped` lacks."""
        return self._progress().dropped - (self._stored.dropped if self._stored else 0)

    @property
    def down_s(self) -> float:
        """For how long every write has failed."""
        return native.monotonic() - self._trouble_since if self._trouble else 0.0

    @property
    def is_writing(self) -> bool:
        """It has records, and a store that takes them."""
        return self._trouble is None and len(self._backlog) > 0

    def put(self, records: Sequence[AnyRecord]) -> None:
        """Accept this run's records without waiting."""
        is_full = False
        with self._changed:
            if self._closing or (claims := self._claims) is None:
                self._lost += sum(map(is_final, records))
                return
            for record in records:
                try:
                    repeated = isinstance(record, Attempt) and claims.is_repeat(record, self._run_id)
                    if not self._backlog.add(record, repeated) and is_final(record):
                        self._lost, is_full = self._lost + 1, True
                except TypeError as error:  # A field is not of its type.
                    self._drop_malformed(record, error)
            self._wake()
        if is_full:
            where = self._database.location
            self._log_once("full", f"The store {where} cannot take more: records are being lost.")

    def wait_for_room(self) -> None:
        """For a worker that can outrun a sound store. It does not wait for one that is in trouble."""
        if self._thread is None and native.monotonic() > self._next_try + _QUIET_S:
            self._wait_for(lambda: bool(self._thread) or not self._has_work(), 0.0)
        if self._backlog.is_half_full():
            self._wait_for(
                lambda: bool(self._trouble or self._stopped) or not self._backlog.is_half_full(),
                (self._busy_since or native.monotonic()) + _QUIET_S - native.monotonic(),
            )

    def note_dropped(self, count: int) -> None:
        """Add records that were lost before they got here to the run's stored `dropped`."""
        with self._changed:
            self._lost_upstream += count
            self._wake()

    def note_sightings(self, sightings: Sightings) -> None:
        """Replace what this process has said of the connections that no tap saw."""
        with self._changed:
            self._sightings = sightings
            self._wake()

    def flush(self, timeout: float) -> bool:
        """Wait for what was put so far. Give up early if the store has just failed in a way that lasts."""
        with self._changed:
            accepted, due, tries = self._backlog.accepted, self._progress(), self._tries
            self._next_try = 0.0

        def done() -> bool:
            stored = self._stored
            if stored is None or (self._closing and not stored.closed):
                return False
            is_noted = stored.dropped >= due.dropped and stored.sightings.revision >= due.sightings.revision
            return self._backlog.settled >= accepted and is_noted

        def hopeless() -> bool:
            # The try that was under way may have begun before the trouble was mended.
            lasting = self._trouble and not getattr(self._trouble, "brief", False)
            return self._stopped or bool(lasting and min(self._tries - tries, self._failures_in_a_row) > 1)

        self._wait_for(lambda: done() or hopeless(), timeout)
        with self._changed:
            return done()

    def _wait_for(self, condition: Callable[[], bool], timeout: float) -> None:
        """Wait, and have a store in trouble tried often meanwhile. With no thread, do the writing too."""
        deadline = native.monotonic() + timeout
        while True:
            with self._changed:
                self._wake()
                job = None if self._thread or condition() else self._take_job()
                if job is None:
                    if self._changed.wait_for(condition, min(deadline - native.monotonic(), _POLL_S)):
                        return
                    self._next_try = 0.0
            if job is not None:
                self._do(*job)
            if native.monotonic() >= deadline:
                return

    def close(self, ended: Run | None, timeout: float) -> None:
        """Store the backlog and the run's end, within `timeout` seconds. What is left over is dropped."""
        began, patience = native.monotonic(), self._patience(timeout)
        deadline, for_records = began + timeout, timeout - min(timeout / 2, _LAST_WRITE_S)
        with self._changed:
            if self._closing:
                return
            unused = not (self._thread or self._tries or self._has_work())
            self._closing, self._ended = True, ended
        try:
            stored = unused or self.flush(min(patience, for_records))
            if not stored and self._patience(timeout) > patience:  # The outage has just ended.
                stored = self.flush(began + for_records - native.monotonic())
            reason = self._trouble or f"The store {self._database.location} did not answer in time."
            if not stored:
                self._abandon_backlog()
                if self._patience(timeout) == timeout:
                    stored = self.flush(deadline - native.monotonic())
        finally:
            dropped_backlog = self._abandoned and self.dropped
            self._stop()
        if self._thread:
            self._thread.join(max(deadline - native.monotonic(), _POLL_S) if stored else _POLL_S)
        if not stored and native.monotonic() - began > _QUIET_S:
            _given_up[self._database.location] = native.monotonic()
        if not stored or dropped_backlog:
            lost = {0: "", 1: ": 1 record was lost"}.get(self.dropped, f": {self.dropped} records were lost")
            log.warning("%s The run was not stored whole%s.", reason, lost)

    def _abandon_backlog(self) -> None:
        with self._changed:
            self._abandoned = True
            self._lost += self._backlog.abandon()

    def _stop(self) -> None:
        with self._changed:
            self._abandon_backlog()
            self._stopped, self._claims = True, None
            if self._busy_since is not None:
                self._writer.interrupt()
            elif self._thread is None:
                self._writer.disconnect()
            self._changed.notify_all()

    def before_fork(self) -> None:
        """Pause, with no connection open that a child must not inherit."""
        if self._database.survives_fork:
            return
        with self._changed:
            self._forks += 1
            if self._changed.wait_for(lambda: self._busy_since is None, _FORK_WAIT_S):
                self._writer.disconnect()

    def after_fork(self) -> None:
        """Resume, in the parent."""
        with self._changed:
            self._forks = max(self._forks - 1, 0)
            self._changed.notify_all()

    def _progress(self) -> Progress:
        return Progress(self._lost + self._lost_upstream, sightings=self._sightings)

    def _has_work(self) -> bool:
        return bool(self._backlog) or self._closing or self._progress() != self._stored

    def _wake(self) -> None:
        if self._thread is None and not self._stopped and self._has_work():
            # Threads cannot start while the interpreter exits, or past a limit. The next call tries again.
            with suppress(RuntimeError):
                self._thread = spawn("store", self._work)
        if self._busy_since is not None and native.monotonic() - self._busy_since > _STALLED_S:
            # A connection that has gone silent may never fail by itself.
            self._busy_since = native.monotonic()
            self._writer.interrupt()
        self._changed.notify_all()

    def _work(self) -> None:
        try:
            while (job := self._next_job()) is not None:
                self._do(*job)
                del job
        finally:
            with self._changed:
                self._busy_since = native.monotonic()
            self._writer.disconnect()
            with self._changed:
                self._busy_since = None
                self._changed.notify_all()

    def _next_job(self) -> Job | None:
        """Wait until there is something to write or a heartbeat is due. `None` when the thread is to end."""
        heartbeat = native.monotonic() + liveness.HEARTBEAT_S
        with self._changed:
            while not self._is_over():
                wait = (self._next_try if self._has_work() else heartbeat) - native.monotonic()
                if wait <= 0 and (job := self._take_job()):
                    return job
                self._changed.wait(wait if wait > 0 else _POLL_S)
        return None

    def _is_over(self) -> bool:
        """A store that was only slow still gets the run's end, after `close` has stopped waiting for it."""
        if self._stopped and (self._trouble or self._ended is None):
            return True
        return self._stored is not None and self._stored.closed

    def _take_job(self) -> Job | None:
        """The next transaction, if one may begin now. Whoever takes it must pass it to `_do`."""
        if self._forks or self._busy_since is not None or self._next_try > native.monotonic():
            return None
        self._busy_since = native.monotonic()
        entries, progress = self._backlog.oldest(), self._progress()
        if self._closing and not entries:
            progress = progress._replace(closed=True, ended=self._ended)
        return Job(entries, progress)

    def _do(self, entries: list[QueuedRecord], progress: Progress) -> None:
        vanished = self._writer.vanished
        trouble = None
        try:
            self._write(entries, progress)
        except _TooLate:
            return self._put_job_down()
        except StoreError as error:
            trouble = error.with_traceback(None)
        except Exception:
            fault("writing to the store")
            trouble = StoreError(
                f"An internal error kept everycall from writing to {self._database.location}."
            )
        except BaseException:  # Ctrl-C, where the program's own thread does the writing.
            self._put_job_down()
            raise
        if trouble:
            self._writer.disconnect()
        if gone := self._writer.vanished - vanished:
            where = self._database.location
            log.warning("The store %s was deleted or replaced, and %d records went with it.", where, gone)
        with self._changed:
            now = native.monotonic()
            if trouble is None:
                self._stored = progress
            elif self._trouble is None:
                self._trouble_since = now
            lasted = now - self._trouble_since
            self._next_try = now + min(_FIRST_RETRY_S + lasted / 20, _LONGEST_RETRY_S) if trouble else 0.0
            will_raise = self._entering and not isinstance(trouble, Unreachable)
            self._trouble, self._busy_since = trouble, None
            self._tries += 1
            self._failures_in_a_row = self._failures_in_a_row + 1 if trouble else 0
            self._changed.notify_all()
            caught_up = not self._backlog
        if trouble is None:
            _given_up.pop(self._database.location, None)
            if caught_up and self._logged & {"trouble", "full"}:
                self._logged -= {"trouble", "full"}
                log.info("The store %s has caught up.", self._database.location)
        elif not (will_raise or self._stopped) and (
            lasted > _QUIET_S or not getattr(trouble, "brief", False)
        ):
            self._log_once("trouble", f"{trouble} Calls go on; their records wait in memory.")

    def _put_job_down(self) -> None:
        with self._changed:
            self._busy_since = None
            self._changed.notify_all()

    def _write(self, entries: list[QueuedRecord], progress: Progress) -> None:
        """Settle the entries in order. Halving a batch that is refused finds the record at fault."""

        def before_commit() -> None:
            if (entries and self._abandoned) or (self._stopped and self._ended is None):
                raise _TooLate

        refusal = None
        try:
            self._writer.write(entries, progress, before_commit)
        except Exception as error:
            if not entries or (isinstance(error, StoreError) and not isinstance(error, Rejected)):
                raise
            if len(entries) > 1:
                self._write(entries[: len(entries) // 2], progress)
                self._write(entries[len(entries) // 2 :], progress)
                return
            refusal = error.with_traceback(None)
        with self._changed:
            if not self._abandoned:
                self._backlog.settle(len(entries))
                if refusal:
                    self._drop_malformed(entries[0].record, refusal)
            elif not refusal:
                # They were counted as lost while their commit was under way.
                self._lost -= sum(is_final(entry.record) for entry in entries)

    def _drop_malformed(self, record: AnyRecord, error: Exception) -> None:
        self._lost += is_final(record)
        what, why = type(record).__name__, type(error).__name__
        self._log_once("record", f"A record ({what}) could not be stored, and was dropped: {why}.")

    def _log_once(self, topic: str, message: str) -> None:
        if topic not in self._logged:
            self._logged.add(topic)
            log.warning("%s", message)
