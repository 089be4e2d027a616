"""Writes one process's share of one run, a transaction a batch. Used by one thread at a time.

- A batch may be written any number of times with the effect of once, since a commit can succeed and its
  answer be lost. Rows have keys, and only attempts that were not already there are added to the sums.
- What the writer knows of the store (its own rows, the parts stored) is good for one connection and one
  epoch. Every transaction checks the epoch under the write lock, and a rollback forgets the parts.
"""

import json
import os
from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec import to_builtins

from everycall._records.attempts import Attempt
from everycall._records.cache import Cache
from everycall._records.events import FallbackEvent
from everycall._records.memory import is_final
from everycall._records.runs import Run
from everycall._records.steps import Step
from everycall._records.unrecorded import Sightings
from everycall._store import late, liveness, rows, schema, sums
from everycall._store.backlog import QueuedRecord
from everycall._store.database import Connection, Database, Row, chunks, marks
from everycall._store.errors import Rejected
from everycall._store.parts import Packer
from everycall._store.rows import RunAttempt

_REMEMBERED_STEPS = 40_000


class Progress(NamedTuple):
    """What is stored beside each batch."""

    dropped: int
    closed: bool = False
    ended: Run | None = None
    sightings: Sightings = Sightings()


class _Registration(NamedTuple):
    """The numbers that the store knows the run and this writer by, which hold for one epoch."""

    epoch: int
    run: int
    writer: int
    packer: Packer


class Writer:
    def __init__(self, database: Database, run: Run, joined: bool) -> None:
        self._database = database
        self._run = run
        self._joined = joined
        self._must_inspect = joined  # An owner connects straight after `open_sink` has looked.
        self._token = os.urandom(8).hex()
        self._connection: Connection | None = None
        self._registration: _Registration | None = None
        self._step_names: Cache[str, str] = Cache(_REMEMBERED_STEPS)
        self._starts: dict[tuple[str, str], float] = {}
        self._progress = Progress(0)
        self._revision = 0
        self._stored = 0
        self.vanished = 0
        """Records that were stored, in a store that has since been deleted or replaced."""

    def write(
        self, entries: Sequence[QueuedRecord], progress: Progress, before_commit: Callable[[], None]
    ) -> None:
        """Raises `Rejected`, or whatever a malformed record causes, if the fault lies with a record.

        `before_commit` may raise, and then nothing is written.
        """
        try:
            self._transact(entries, progress, before_commit, careful=False)
        except Rejected:
            self._transact(entries, progress, before_commit, careful=True)

    def _transact(
        self,
        entries: Sequence[QueuedRecord],
        progress: Progress,
        before_commit: Callable[[], None],
        *,
        careful: bool,
    ) -> None:
        connection = self._connect()
        if entries or progress != self._progress:
            self._revision += 1
        try:
            with connection.transaction(late.access_for(entry.record for entry in entries)):
                registration = self._register(connection)
                stored = self._store(connection, registration, entries, careful) if entries else 0
                self._store_progress(connection, registration, progress)
                before_commit()
        except BaseException:
            self._registration = None
            raise
        self._stored += stored
        self._progress = progress

    def _connect(self) -> Connection:
        if self._connection and not self._connection.is_current():
            self.disconnect()
        if self._connection is None:
            if self._must_inspect:
                self._database.inspect()
            self._must_inspect = True
            self._connection = self._database.connect("record")
            try:
                schema.migrate(self._connection, self._database.location)
            except BaseException:
                self.disconnect()
                raise
        return self._connection

    def disconnect(self) -> None:
        connection, self._connection = self._connection, None
        self._registration = None
        if connection:
            connection.close()

    def interrupt(self) -> None:
        if connection := self._connection:
            connection.interrupt()

    def _register(self, connection: Connection) -> _Registration:
        ((epoch,),) = connection.rows("SELECT epoch FROM everycall_store")
        if self._registration and self._registration.epoch == epoch:
            return self._registration
        schema.known_format(connection, self._database.location)
        row = rows.made_storable(
            rows.RUNS, (self._run.id, self._run.name, self._run.started_at, "running", None)
        )
        is_first = connection.insert(rows.RUNS.name, rows.RUNS.columns, [row], rows.RUNS.conflict)
        ((run,),) = connection.rows("SELECT seq FROM stored_runs WHERE id = ?", row[0])
        is_new = connection.execute(
            "INSERT INTO stored_writers (run, token, joined, machine, pid, born, seen_at)"
            f" VALUES (?, ?, ?, ?, ?, ?, {connection.now}) ON CONFLICT DO NOTHING",
            *(run, self._token, self._joined, liveness.machine(), os.getpid(), liveness.birth(os.getpid())),
        )
        if is_new and not (is_first or self._joined):
            # A process that has joined the run got here before its owner, and knew neither of these.
            sql = "UPDATE stored_runs SET name = ?, started_at = ?, exact = ? WHERE seq = ?"
            connection.execute(sql, row[1], row[2], row[4], run)
        if is_new:
            self.vanished += self._stored
            self._stored = 0
        sql = "SELECT seq FROM stored_writers WHERE run = ? AND token = ?"
        ((writer,),) = connection.rows(sql, run, self._token)
        self._registration = _Registration(epoch, run, writer, Packer(epoch))
        return self._registration

    def _store(
        self,
        connection: Connection,
        registration: _Registration,
        entries: Sequence[QueuedRecord],
        careful: bool,
    ) -> int:
        """Return the number of final records."""
        _, run, writer, packer = registration
        origin = rows.Origin(run, writer, self._revision)
        attempts: dict[str, RunAttempt] = {}
        steps: dict[str, Step] = {}
        events: list[tuple[FallbackEvent, int]] = []
        for entry in entries:
            record = entry.record
            if isinstance(record, Attempt):
                if record.id not in attempts or attempts[record.id].attempt.outcome == "running":
                    attempts[record.id] = RunAttempt(record, entry.repeated)
            elif isinstance(record, Step):
                if record.id not in steps or steps[record.id].outcome == "running":
                    steps[record.id] = record
            else:
                events.append((record, entry.number))

        def insert(table: rows.Table, values: list[Row]) -> int:
            if careful:
                values = [rows.made_storable(table, row) for row in values]
            return connection.insert(table.name, table.columns, values, table.conflict)

        def store_attempts(batch: list[RunAttempt], into: int) -> None:
            writing = origin if into == run else late.origin_in(connection, into, self._token, self._revision)
            values = [rows.attempt_row(each, writing, packer) for each in batch]
            packer.store(connection)
            if insert(rows.ATTEMPTS, values) != len(values):
                raise Rejected("An attempt is in the store already.")
            ended = [each for each in batch if is_final(each.attempt)]
            step_ids = {attempt.step_id for attempt, _ in ended if attempt.step_id}
            names = {each: name for each in step_ids if (name := self._step_names.get(each)) is not None}
            sums.add(connection, into, ended, names)

        final = sum(is_final(each.attempt) for each in attempts.values())
        final += sum(map(is_final, steps.values())) + len(events)
        if steps:
            for step in steps.values():
                self._step_names.put(step.id, step.name)
            self._follow_starts(connection, rows.STEPS, run, list(steps.values()))
            insert(rows.STEPS, [rows.step_row(step, origin) for step in steps.values()])
        if events:
            insert(rows.EVENTS, [rows.event_row(event, origin, number) for event, number in events])
        if attempts and careful:
            for known in _already_ended(connection, run, [attempt for attempt, _ in attempts.values()]):
                attempts.pop(known, None)
        if attempts:
            self._follow_starts(connection, rows.ATTEMPTS, run, [each.attempt for each in attempts.values()])
            store_attempts(late.reconcile(connection, run, list(attempts.values()), store_attempts), run)
        return final

    def _follow_starts(
        self, connection: Connection, table: rows.Table, run: int, records: Sequence[Attempt | Step]
    ) -> None:
        """A row's key holds its start time. An end that corrects the time must still replace its start."""
        starts = self._starts
        for record in records:
            key = table.name, record.id
            if record.outcome == "running":
                starts[key] = record.started_at
            elif (start := starts.get(key)) == record.started_at:
                del starts[key]
            elif start is not None:
                sql = f"DELETE FROM {table.name} WHERE run = ? AND started_at = ? AND id = ?"
                connection.execute(f"{sql} AND outcome = 'running'", run, start, record.id)

    def _store_progress(
        self, connection: Connection, registration: _Registration, progress: Progress
    ) -> None:
        if ended := progress.ended:
            sql = "UPDATE stored_runs SET ended_at = ?, outcome = ? WHERE seq = ?"
            connection.execute(sql, ended.ended_at, ended.outcome, registration.run)
        connection.execute(
            f"UPDATE stored_writers SET seen_at = {connection.now}, revision = ?, dropped = ?"
            f"{', closed = TRUE' if progress.closed else ''} WHERE seq = ?",
            *(self._revision, progress.dropped + self.vanished, registration.writer),
        )
        if progress.sightings.revision and (
            progress.sightings != self._progress.sightings or progress.closed
        ):
            sql = "UPDATE stored_writers SET sightings = ? WHERE seq = ?"
            connection.execute(sql, json.dumps(to_builtins(progress.sightings)), registration.writer)
        if ended or progress.dropped or self.vanished:
            # Whichever comes last, the run's end or a loss in one of its processes, must see the other.
            connection.execute(
                "UPDATE stored_runs SET outcome = 'incomplete' WHERE seq = ? AND outcome = 'ok'"
                " AND EXISTS (SELECT 1 FROM stored_writers WHERE run = ? AND dropped > 0)",
                *(registration.run, registration.run),
            )


def _already_ended(connection: Connection, run: int, attempts: list[Attempt]) -> list[str]:
    found: list[str] = []
    for chunk in chunks(attempts):
        times = [attempt.started_at for attempt in chunk]
        sql = f"SELECT id FROM stored_attempts WHERE run = ? AND started_at IN ({marks(times)})"
        found += (known for (known,) in connection.rows(f"{sql} AND outcome <> 'running'", run, *times))
    return found
