"""Reading a store: everything that the commands and the viewer ask. Internal.

Each query, and each page of an iterator, opens a connection, reads one snapshot and closes it. So no
lock or handle is held between calls, any thread may call, and a replaced file is simply read afresh.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from typing import TYPE_CHECKING, Self, TypeVar

from everycall._records.attempts import Attempt
from everycall._records.events import FallbackEvent
from everycall._records.runs import Run
from everycall._records.steps import Step
from everycall._records.totals import GroupTotals, Totals
from everycall._records.unrecorded import Unrecorded, of_run, summed
from everycall._store import belonging, changes, costs, keys, rows, runs, schema, sums
from everycall._store.costs import KeyedTotals
from everycall._store.database import Connection, Database, chunks, listed
from everycall._store.errors import BadQuestion, StoreError, Unreachable
from everycall._store.filters import EVERYTHING, Filter, parse_key
from everycall._store.location import Where, locate
from everycall._store.pruning import Pruned, prune
from everycall._store.rows import Fields, Table
from everycall._store.selecting import run_key, select, with_content
from everycall._store.unpacking import Unpacker

if TYPE_CHECKING:
    from everycall._store.search import Hit

__all__ = ["Pruned", "Queries", "open_queries", "prune"]

T = TypeVar("T")

_PAGE_ROWS = 2000
_CONTENT_PAGE_ROWS = 500
_CONTENT_PAGE_BYTES = 64 << 20


def open_queries(where: Where) -> "Queries":
    """Raise `StoreError` if the store is missing, unreachable, foreign, newer or damaged."""
    return Queries(locate(where))


class Queries:
    """Every method raises `StoreError` for a store that cannot be read. Iterators are in start order.

    Given a run, `since` keeps the records that changed after a `marker()`, and `newest` keeps that many of
    its latest records, and any ties.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self._closed = False
        self.location = database.location
        """Safe to print: a path, or a URL without its password."""
        try:
            database.inspect()
        except Unreachable as error:
            if not error.brief:
                raise
        with self._snapshot():
            pass

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._closed = True

    @contextmanager
    def _snapshot(self) -> Iterator[Connection]:
        if self._closed:
            raise StoreError(f"The store {self.location} was closed. Read it inside its `with` block.")
        with closing(self._database.connect("read")) as connection, connection.transaction("read"):
            if not schema.known_format(connection, self.location):
                raise schema.missing(self.location)
            yield connection

    def newest_runs(
        self,
        limit: int = 50,
        offset: int = 0,
        *,
        search: str | None = None,
        outcome: str | None = None,
        failed: bool = False,
        chosen: Filter = EVERYTHING,
        order: runs.Order = "started",
        ascending: bool = False,
    ) -> list[Run]:
        """Newest first, unless another `order` is given.

        `search` finds text in a run's id or name, or in a step's name, or in a model, provider, session, side
        task or leg of its attempts, whatever the case of its ASCII letters. `failed` keeps only the runs
        with an attempt whose outcome is `error`, and `chosen` those with a record that it keeps.
        """
        with self._snapshot() as connection:
            where, parameters = runs.condition(connection, search, outcome, failed, chosen)
            page = f"ORDER BY {runs.ordering(order, ascending)} LIMIT {_count(limit)} OFFSET {_count(offset)}"
            found = runs.select(connection, f"WHERE {where} {page}", *parameters)
            return runs.with_totals(connection, found)

    def count_runs(
        self,
        *,
        search: str | None = None,
        outcome: str | None = None,
        failed: bool = False,
        chosen: Filter = EVERYTHING,
    ) -> int:
        with self._snapshot() as connection:
            where, parameters = runs.condition(connection, search, outcome, failed, chosen)
            return int(connection.rows(f"SELECT count(*) FROM stored_runs WHERE {where}", *parameters)[0][0])

    def total_of_runs(
        self,
        *,
        search: str | None = None,
        outcome: str | None = None,
        failed: bool = False,
        chosen: Filter = EVERYTHING,
    ) -> Totals:
        """The sum of the whole totals of the runs that `newest_runs` would list."""
        with self._snapshot() as connection:
            where, parameters = runs.condition(connection, search, outcome, failed, chosen)
            return runs.totals_of_all(connection, where, *parameters)

    def unrecorded(self, chosen: Filter = EVERYTHING) -> tuple[Unrecorded, ...]:
        """The connections that no tap saw, over the runs that the filter keeps."""
        with self._snapshot() as connection:
            by_run = runs.sightings(connection, "TRUE")
            if chosen and by_run:
                kept = connection.rows(
                    f"SELECT seq FROM stored_runs WHERE {runs.kept_by(connection, chosen)}"
                )
                by_run = {run: by_run[run] for (run,) in kept}
        return summed(each for shares in by_run.values() for each in of_run(shares))

    def resolve(self, reference: str | None = None) -> Run:
        """The run with this id, or the only one whose id starts so, or with `None` the newest."""
        if not reference:
            for run in self.newest_runs(1):
                return run
            raise StoreError(f"The store {self.location} has no runs yet. Record one with `everycall run`.")
        if exact := self.run(reference):
            return exact
        with self._snapshot() as connection:
            prefix = rows.printable(reference)
            found = runs.select(connection, f"WHERE substr(id, 1, {len(prefix)}) = ? LIMIT 4", prefix)
            if len(found) == 1:
                return runs.with_totals(connection, found)[0]
        if not found:
            raise StoreError(
                f"No run in {self.location} has the id {reference!r}. `everycall runs` lists them."
            )
        some = ", ".join(fields["id"] for fields in found)
        raise StoreError(
            f"Several runs have ids that start with {reference!r}, such as {some}. Give more of it."
        )

    def run(self, run_id: str) -> Run | None:
        with self._snapshot() as connection:
            found = runs.select(connection, "WHERE id = ?", rows.printable(run_id))
            return runs.with_totals(connection, found)[0] if found else None

    def runs(self, chosen: Filter = EVERYTHING) -> Iterator[Run]:
        with self._snapshot() as connection:
            sql = f"SELECT seq FROM stored_runs WHERE {runs.kept_by(connection, chosen)}"
            kept = connection.rows(f"{sql} ORDER BY started_at, seq")
        for some in chunks(kept):
            with self._snapshot() as connection:
                among = f"WHERE seq IN ({listed(seq for (seq,) in some)}) ORDER BY started_at, seq"
                page = runs.with_totals(connection, runs.select(connection, among))
            yield from page

    def attempts(self, run_id: str | None = None, chosen: Filter = EVERYTHING) -> Iterator[Attempt]:
        """With their content. Equal messages are mostly the same bytes object."""
        build = partial(_with_content, unpacker=Unpacker())
        return self._pages(rows.ATTEMPTS, run_id, None, None, build, _CONTENT_PAGE_ROWS, chosen)

    def related(self, run_id: str, chosen: Filter) -> belonging.Related:
        """The calls and steps that go with the run's chosen attempts."""
        with self._snapshot() as connection:
            return belonging.related(connection, chosen.in_run(run_id))

    def outlines(
        self, run_id: str | None = None, *, since: str | None = None, newest: int | None = None
    ) -> Iterator[Attempt]:
        """Attempts without the request's content, `text`, `reasoning` and `other_choices`. Much faster."""
        return self._pages(rows.OUTLINES, run_id, since, newest, lambda _, page: map(rows.attempt_from, page))

    def attempt(self, run_id: str, attempt_id: str) -> Attempt | None:
        """One attempt, with its content."""
        with self._snapshot() as connection:
            # The inner query reads only the index.
            newest = "SELECT seq FROM stored_attempts WHERE run = ? AND id = ? ORDER BY started_at DESC"
            key = run_key(connection, run_id), rows.printable(attempt_id)
            found = select(connection, rows.ATTEMPTS, f"t.seq = ({newest} LIMIT 1)", *key)
            return with_content(connection, found, Unpacker())[0] if found else None

    def answered_with(self, response_id: str, run_id: str) -> Attempt | None:
        """The outline of the newest billed attempt whose reply has this id, in this run if there is one."""
        with self._snapshot() as connection:
            if not schema.present(connection, rows.ATTEMPTS.name, ["response_hash"]):
                return None
            where = "t.response_hash = ?"
            key = rows.hash_of_response_id(response_id)
            for scope in (f"{where} AND t.run = {run_key(connection, run_id):d}", where):
                for fields in select(connection, rows.OUTLINES, scope, key, limit=1, order="DESC"):
                    return rows.attempt_from(fields)
        return None

    def earlier(self, attempt: Attempt, limit: int) -> list[Attempt]:
        """Newest first, with content: the attempts of earlier calls in its run, session and side task.

        In a long run, only the 20,000 attempts before it are searched.
        """
        before = "run = ? AND started_at <= ?"
        oldest = f"SELECT started_at FROM stored_attempts WHERE {before} ORDER BY started_at DESC"
        where = f"{before} AND started_at >= coalesce(({oldest} LIMIT 1 OFFSET 20000), 0) AND call_id <> ?"
        texts = [attempt.call_id]
        for column, text in (("session_id", attempt.session_id), ("aux_task", attempt.aux_task)):
            where += f" AND t.{column} {'IS NULL' if text is None else '= ?'}"
            texts += [] if text is None else [text]
        with self._snapshot() as connection:
            start = run_key(connection, attempt.run_id), attempt.started_at
            values = (*start, *start, *map(rows.printable, texts))
            found = select(connection, rows.ATTEMPTS, where, *values, limit=_count(limit), order="DESC")
            return _with_content(connection, found, Unpacker())

    def attempt_id_at(self, run_id: str, index: int) -> str | None:
        """The id of the run's attempt at this place in start order, from 0."""
        with self._snapshot() as connection:
            sql = "SELECT id FROM stored_attempts WHERE run = ? ORDER BY started_at, seq"
            found = connection.rows(f"{sql} LIMIT 1 OFFSET {_count(index)}", run_key(connection, run_id))
        return found[0][0] if found else None

    def steps(
        self, run_id: str | None = None, *, since: str | None = None, newest: int | None = None
    ) -> Iterator[Step]:
        return self._pages(rows.STEPS, run_id, since, newest, lambda _, page: map(rows.step_from, page))

    def fallback_events(
        self, run_id: str | None = None, *, since: str | None = None, newest: int | None = None
    ) -> Iterator[FallbackEvent]:
        return self._pages(rows.EVENTS, run_id, since, newest, lambda _, page: map(rows.event_from, page))

    def _pages(
        self,
        table: Table,
        run_id: str | None,
        since: str | None,
        newest: int | None,
        build: Callable[[Connection, list[Fields]], Iterable[T]],
        size: int = _PAGE_ROWS,
        chosen: Filter = EVERYTHING,
    ) -> Iterator[T]:
        """Records, a snapshot a page. Rows that `build` leaves at a page's end start the next page."""
        after: tuple[object, ...] = ()
        while True:
            with self._snapshot() as connection:
                where = f"t.{table.time} >= ? AND (t.{table.time} > ? OR t.seq > ?)" if after else "TRUE"
                where += f" AND {keys.attempts(connection, chosen)}"
                if run_id is not None:
                    run = run_key(connection, run_id)
                    where += f" AND t.run = {run}"
                    if since is not None:
                        where += f" AND {changes.changed_since(connection, run, since)}"
                    if newest is not None and not after:
                        where += f" AND {_among_newest(table, run, newest)}"
                found = select(connection, table, where, *after, limit=size)
                page = list(build(connection, found))
            yield from page
            if len(page) == len(found) < size:
                return
            last = found[len(page) - 1]
            after = last[table.time], last[table.time], last["seq"]

    def count_events(self, run_id: str) -> dict[str, int]:
        """The run's fallback events, by name."""
        with self._snapshot() as connection:
            sql = "SELECT name, count(*) FROM stored_events WHERE run = ? GROUP BY name"
            return dict(connection.rows(sql, run_key(connection, run_id)))

    def marker(self, run_id: str | None = None) -> str:
        """Changes when the run, or with `None` any run, gains a record, ends, dies or is pruned.

        Take a run's marker before reading its records. Given as `since` later, it selects those that
        were added or changed meanwhile, and perhaps some more.
        """
        with self._snapshot() as connection:
            if run_id is None:
                return changes.store_marker(connection)
            return changes.run_marker(connection, run_key(connection, run_id))

    def costs(self, by: sums.Grouping, run_id: str | None = None) -> list[GroupTotals]:
        """Totals by key, dearest first; the key is `None` for attempts that have none.

        Over the whole store, an attempt that nested recordings stored twice counts once.
        """
        if by not in sums.KEYS:
            raise StoreError(f"Costs cannot be grouped by {by!r}. Choose one of: {', '.join(sums.KEYS)}.")
        groups = self.breakdown([by], EVERYTHING.in_run(run_id))
        return [GroupTotals(key, totals) for (key,), totals in groups]

    def breakdown(self, by: Sequence[str], chosen: Filter = EVERYTHING) -> list[KeyedTotals]:
        """The totals of the chosen attempts by any keys, dearest first. With no key there is one group.

        Raises `BadQuestion` for an unknown key.
        """
        with self._snapshot() as connection:
            return costs.grouped(connection, list(map(parse_key, by)), chosen)

    def search(self, text: str, chosen: Filter = EVERYTHING, limit: int | None = None) -> "list[Hit]":
        """The first chosen attempts whose messages, reply, tool calls or error hold the text, in any case.

        A message that is resent counts where it first appears in its run and session.
        """
        from everycall._store import search  # It loads every provider's API, which other queries can skip.

        if not text.strip():
            raise BadQuestion("There is nothing to search for. Give a word or a phrase.")
        with self._snapshot() as connection:
            return search.hits(connection, text, chosen, limit)


def _count(number: int) -> int:
    return min(max(int(number), 0), 1 << 62)


def _among_newest(table: Table, run: int, count: int) -> str:
    times = f"SELECT {table.time} FROM {table.name} WHERE run = {run} ORDER BY {table.time} DESC"
    return f"t.{table.time} >= coalesce(({times} LIMIT 1 OFFSET {_count(count - 1)}), 0)"


def _with_content(connection: Connection, page: list[Fields], unpacker: Unpacker) -> list[Attempt]:
    """The attempts at the start of the page whose requests fit in memory together."""
    size = 0
    for count, fields in enumerate(page, 1):
        size += fields["request_bytes"] or 0
        if size > _CONTENT_PAGE_BYTES:
            page = page[:count]
            break
    return with_content(connection, page, unpacker)
