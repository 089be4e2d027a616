"""Counting a reply once in a store, however often and from wherever it is fetched later.

A recording gives its sink each finished reply that it sees fetched, such as a background response or one
result of a batch, as one ended attempt with a `response_id` and `late_reply="fetched"`, and no start.

- A fetched reply is merged into the attempt that has its `response_id`, in any run, or else stands alone.
- The attempt that asked may be stored after the fetch. It then takes the reply, and the lone attempt goes.
- Attempts that were not fetched are never merged with each other: some servers repeat their ids.
- A batch that holds a fetched reply is written with other writers held off, so neither misses the other.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from everycall._records.attempts import Attempt
from everycall._records.late import merged, reported_tokens
from everycall._store import rows, sums
from everycall._store.database import Access, Connection, chunks, marks
from everycall._store.rows import RunAttempt
from everycall._store.selecting import select, with_content
from everycall._store.unpacking import Unpacker

StoreAttempts = Callable[[list[RunAttempt], int], None]
"""Stores attempts in the run of this number, and adds them to its sums."""


@dataclass(eq=False)
class _Copy:
    """One run's record of an attempt. Nested recordings each have a copy."""

    attempt: Attempt
    run: int
    repeated: bool
    stored: Attempt | None = None
    """What the store holds now, or `None` for an attempt of the batch that is being written."""
    seq: int = 0
    is_absorbed: bool = False
    """It stood alone, and the attempt that asked for its reply has since arrived."""


def access_for(records: Iterable[object]) -> Access:
    """How to lock the store for writing these records."""
    fetched = any(isinstance(record, Attempt) and record.late_reply == "fetched" for record in records)
    return "exclusive" if fetched else "write"


def reconcile(
    connection: Connection, run: int, batch: list[RunAttempt], store: StoreAttempts
) -> list[RunAttempt]:
    """Update the stored attempts that share a reply with the batch's, and return what is left to insert."""
    hashes = [rows.response_hash(attempt) for attempt, _ in batch]
    keyed = [(key, attempt) for key, (attempt, _) in zip(hashes, batch, strict=True) if key is not None]
    of_fetched = {key for key, attempt in keyed if attempt.late_reply == "fetched"}
    stored = _load(connection, of_fetched, "TRUE")
    stored += _load(connection, {key for key, _ in keyed} - of_fetched, "late_reply IN ('fetched', 'merged')")
    if not stored and not of_fetched:
        return batch

    by_reply = defaultdict(list)
    for copy in stored:
        by_reply[copy.attempt.response_id].append(copy)
    arriving = [_Copy(attempt, run, repeated) for attempt, repeated in batch]
    for key, copy in zip(hashes, arriving, strict=True):
        if key is not None:
            others = by_reply[copy.attempt.response_id]
            (_add_fetched if copy.attempt.late_reply == "fetched" else _add_request)(copy, others)
    _write_changes(connection, stored, store)
    return [RunAttempt(copy.attempt, copy.repeated) for copy in arriving if not copy.is_absorbed]


def origin_in(connection: Connection, run: int, token: str, revision: int) -> rows.Origin:
    """Enter a writer in another's run, as one that has left, so that the run's followers see its change."""
    ((writer,),) = connection.rows(
        "INSERT INTO stored_writers (run, token, joined, machine, pid, seen_at, closed, revision)"
        " VALUES (?, ?, TRUE, '', 0, 0, TRUE, ?)"
        " ON CONFLICT (run, token) DO UPDATE SET revision = excluded.revision RETURNING seq",
        *(run, token, revision),
    )
    return rows.Origin(run, writer, revision)


def _load(connection: Connection, hashes: set[int], where: str) -> list[_Copy]:
    copies = []
    for chunk in chunks(list(hashes)):
        # Most batches match nothing, which the index alone can tell.
        matches = f"response_hash IN ({marks(chunk)}) AND {where}"
        if not connection.rows(f"SELECT 1 FROM stored_attempts WHERE {matches} LIMIT 1", *chunk):
            continue
        found = select(connection, rows.ATTEMPTS, matches, *chunk)
        for fields, attempt in zip(found, with_content(connection, found, Unpacker()), strict=True):
            copies.append(_Copy(attempt, fields["run"], bool(fields["repeated"]), attempt, fields["seq"]))
    return copies


def _add_request(new: _Copy, others: list[_Copy]) -> None:
    """Add an attempt that was seen being sent to the copies that have its `response_id`."""
    for other in others:
        stands_alone = other.attempt.late_reply == "fetched"
        if stands_alone or (other.attempt.late_reply and other.attempt.id == new.attempt.id):
            new.attempt = merged(new.attempt, other.attempt)
            other.is_absorbed = stands_alone
    others[:] = [*(other for other in others if not other.is_absorbed), new]


def _add_fetched(new: _Copy, others: list[_Copy]) -> None:
    """Add a fetched reply to the copies that have its `response_id`."""
    if all(other.attempt.id == new.attempt.id and other.run != new.run for other in others):
        # The reply is new, or this is a nested recording's copy of the one fetch.
        if others:
            new.repeated = not all(other.repeated for other in others)
        others.append(new)
        return
    new.is_absorbed = True
    # A retry may get the same reply as the attempt before it. Only one of them takes the usage.
    asker = max((other.attempt for other in others), key=lambda a: (reported_tokens(a), a.started_at))
    for other in others:
        if other.attempt.id == asker.id:
            other.attempt = merged(other.attempt, new.attempt)


def _write_changes(connection: Connection, stored: list[_Copy], store: StoreAttempts) -> None:
    before: dict[int, list[RunAttempt]] = defaultdict(list)
    after: dict[int, list[RunAttempt]] = defaultdict(list)
    for copy in stored:
        assert copy.stored is not None
        if copy.is_absorbed:
            # The writer of a nested recording may have just removed it.
            if connection.execute("DELETE FROM stored_attempts WHERE seq = ?", copy.seq):
                before[copy.run].append(RunAttempt(copy.stored, copy.repeated))
        elif copy.attempt != copy.stored:
            # Only a running row can be replaced.
            connection.execute("UPDATE stored_attempts SET outcome = 'running' WHERE seq = ?", copy.seq)
            before[copy.run].append(RunAttempt(copy.stored, copy.repeated))
            after[copy.run].append(RunAttempt(copy.attempt, copy.repeated))
    for run, attempts in before.items():
        sums.add(connection, run, attempts, {}, sign=-1)
        store(after[run], run)
