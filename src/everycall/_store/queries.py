"""Reading a store: everything that the commands and the viewer ask. Internal.

Each query, and each page of an iterator, opens a connection, reads one snapshot and closes it. So no
lock or handle is held between calls, any thread may call, and a replaced file is simply read afresh.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from typing import Self, TypeVar

from everycall._records.attempts import Attempt
from everycall._records.events import FallbackEvent
from everycall._records.runs import Run
from everycall._records.steps import Step
from everycall._records.totals import Totals, total
from everycall._store import changes, costs, liveness, rows, schema, tallies
from everycall._store.database import Connection, Database
from everycall._store.errors import StoreError, Unreachable
from everycall._store.location import Where, locate
from everycall._store.parts import Unpacker, split
from everycall._store.pruning import Pruned, prune
from everycall._store.rows import Fields, Table
from everycall._store.selecting import PAGE_ROWS, RUN_COLUMNS, run_key, select, unended

__all__ = ["Pruned", "Queries", "open_queries", "prune"]

T = TypeVar("T")

_CONTENT_PAGE_ROWS = 500
_CONTENT_PAGE_BYTES = 64 << 20


def open_queries(where: Where) -> "Queries":
    """Raise `StoreError` if the store is missing, unreachable, foreign, newer or damaged."""
    return Queries(locate(where))


class Queries:
    """Every method raises `StoreError` for a store that cannot be read. Iterators are in start order."""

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
    ) -> list[Run]:
        """Newest first.

        `search` finds text in a run's id or name, or in a model, provider, session, side task, leg or
        step name of its attempts, whatever the case of its ASCII letters. `failed` keeps only the runs
        with an attempt whose outcome is `error`.
        """
        with self._snapshot() as connection:
            where, parameters = _run_filter(connection, search, outcome, failed)
            order = f"ORDER BY started_at DESC, seq DESC LIMIT {_count(limit)} OFFSET {_count(offset)}"
            return _runs(connection, _run_fields(connection, f"WHERE {where} {order}", *parameters))

    def count_runs(
        self, *, search: str | None = None, outcome: str | None = None, failed: bool = False
    ) -> int:
        with self._snapshot() as connection:
            where, parameters = _run_filter(connection, search, outcome, failed)
            return int(connection.rows(f"SELECT count(*) FROM stored_runs WHERE {where}", *parameters)[0][0])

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
            found = _run_fields(connection, f"WHERE substr(id, 1, {len(prefix)}) = ? LIMIT 4", prefix)
            if len(found) == 1:
                return _runs(connection, found)[0]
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
            found = _runs(connection, _run_fields(connection, "WHERE id = ?", rows.printable(run_id)))
        return found[0] if found else None

    def runs(self) -> Iterator[Run]:
        where = ""
        after: tuple[object, ...] = ()
        while True:
            with self._snapshot() as connection:
                found = _run_fields(connection, f"{where} ORDER BY started_at, seq LIMIT 500", *after)
                page = _runs(connection, found)
            yield from page
            if len(page) < 500:
                return
            where, after = "WHERE (started_at, seq) > (?, ?)", (found[-1]["started_at"], found[-1]["seq"])

    def attempts(self, run_id: str | None = None) -> Iterator[Attempt]:
        """With their content. Equal messages are mostly the same bytes object."""
        build = partial(_with_content, unpacker=Unpacker())
        return self._pages(rows.ATTEMPTS, run_id, None, build, _CONTENT_PAGE_ROWS)

    def outlines(self, run_id: str | None = None, *, since: str | None = None) -> Iterator[Attempt]:
        """Attempts without `system_prompt`, `messages`, `tools`, `params` and `text`. Much faster."""
        return self._pages(
            rows.OUTLINES, run_id, since, lambda _, page: [rows.attempt_from(f, None) for f in page]
        )

    def attempt(self, run_id: str, attempt_id: str) -> Attempt | None:
        """One attempt, with its content."""
        with self._snapshot() as connection:
            # The inner query reads only the index.
            where = "t.seq IN (SELECT seq FROM stored_attempts WHERE run = ? AND id = ?)"
            key = run_key(connection, run_id), rows.printable(attempt_id)
            found = select(connection, rows.ATTEMPTS, where, *key)
            page = _with_content(connection, [fields for _, fields in found], Unpacker())
        return page[0] if page else None

    def earlier(self, attempt: Attempt, limit: int) -> list[Attempt]:
        """Newest first, with content: the attempts of earlier calls in its run, session and side task."""
        where = "t.run = ? AND t.started_at <= ? AND t.call_id <> ?"
        texts = [attempt.call_id]
        for column, text in (("session_id", attempt.session_id), ("aux_task", attempt.aux_task)):
            where += f" AND t.{column} {'IS NULL' if text is None else '= ?'}"
            texts += [] if text is None else [text]
        with self._snapshot() as connection:
            values = run_key(connection, attempt.run_id), attempt.started_at, *map(rows.printable, texts)
            found = select(connection, rows.ATTEMPTS, where, *values, limit=_count(limit), order="DESC")
            return _with_content(connection, [fields for _, fields in found], Unpacker())

    def attempt_ids(self, run_id: str, suffix: str, limit: int = 5) -> list[str]:
        """The ids of the run's attempts that end so, or are so."""
        with self._snapshot() as connection:
            ending = f"substr(id, length(id) - {len(suffix)} + 1) = ?"
            sql = f"SELECT id FROM stored_attempts WHERE run = ? AND {ending} LIMIT {_count(limit)}"
            return [
                row[0] for row in connection.rows(sql, run_key(connection, run_id), rows.printable(suffix))
            ]

    def steps(self, run_id: str | None = None, *, since: str | None = None) -> Iterator[Step]:
        return self._pages(rows.STEPS, run_id, since, lambda _, page: list(map(rows.step_from, page)))

    def fallback_events(
        self, run_id: str | None = None, *, since: str | None = None
    ) -> Iterator[FallbackEvent]:
        return self._pages(rows.EVENTS, run_id, since, lambda _, page: list(map(rows.event_from, page)))

    def _pages(
        self,
        table: Table,
        run_id: str | None,
        since: str | None,
        build: Callable[[Connection, list[Fields]], list[T]],
        size: int = PAGE_ROWS,
    ) -> Iterator[T]:
        """`build` may take only the start of a page."""
        after: tuple[object, ...] = ()
        while True:
            with self._snapshot() as connection:
                where = f"t.{table.time} >= ? AND (t.{table.time} > ? OR t.seq > ?)" if after else "TRUE"
                if run_id is not None:
                    run = run_key(connection, run_id)
                    where += f" AND t.run = {run}"
                    if since is not None:
                        where += f" AND {changes.changed_since(connection, run, since)}"
                found = select(connection, table, where, *after, limit=size)
                page = build(connection, [fields for _, fields in found])
            yield from page
            if len(page) == len(found) < size:
                return
            seq, last = found[len(page) - 1]
            after = last[table.time], last[table.time], seq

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

    def costs(self, by: tallies.Grouping, run_id: str | None = None) -> list[tuple[str | None, Totals]]:
        """Totals by key, dearest first; the key is `None` for attempts that have none.

        Over the whole store, an attempt that nested recordings stored twice counts once.
        """
        if by not in tallies.KEYS:
            raise StoreError(f"Costs cannot be grouped by {by!r}. Choose one of: {', '.join(tallies.KEYS)}.")
        with self._snapshot() as connection:
            return costs.grouped(connection, by, None if run_id is None else run_key(connection, run_id))


def _count(number: int) -> int:
    return min(max(int(number), 0), 1 << 62)


def _with_content(connection: Connection, page: list[Fields], unpacker: Unpacker) -> list[Attempt]:
    size = 0
    for count, fields in enumerate(page, 1):
        size += fields["request_bytes"] or 0
        if size > _CONTENT_PAGE_BYTES:
            page = page[:count]
            break
    lists = {fields[column] for fields in page for column in rows.PART_COLUMNS}
    unpacker.load(connection, split(b"".join(filter(None, lists))))
    return [rows.attempt_from(fields, unpacker) for fields in page]


def _live_runs(connection: Connection) -> set[int]:
    """A run lives as long as its owner. Children that outlive the owner cannot end it."""
    return {run for run, joined in liveness.live_writers(connection).values() if not joined}


def _run_filter(
    connection: Connection, search: str | None, outcome: str | None, failed: bool
) -> tuple[str, list[str]]:
    conditions, parameters = ["TRUE"], []
    if outcome in ("running", "interrupted"):
        live = f"outcome = 'running' AND seq IN ({', '.join(map(str, {0, *_live_runs(connection)}))})"
        conditions.append(
            live if outcome == "running" else f"outcome IN ('running', 'interrupted') AND NOT ({live})"
        )
    elif outcome:
        conditions.append("outcome = ?")
        parameters.append(rows.printable(outcome))
    if failed:
        tally = f"run = stored_runs.seq AND dimension = '{tallies.WHOLE_RUN}'"
        conditions.append(f"EXISTS (SELECT 1 FROM stored_tallies WHERE {tally} AND failed > 0)")
    if search:
        like = f"{'LIKE' if connection.dialect == 'sqlite' else 'ILIKE'} ? ESCAPE '!'"
        conditions.append(
            f"(id {like} OR name {like} OR EXISTS (SELECT 1 FROM stored_tallies WHERE run = stored_runs.seq"
            f" AND key <> 'null' AND dimension <> '{tallies.UNNAMED_STEP}' AND key {like}))"
        )
        literal = "".join(f"!{c}" if c in "!%_" else c for c in rows.printable(search[:1000]))
        parameters += [f"%{literal}%"] * 3
    return " AND ".join(conditions), parameters


def _run_fields(connection: Connection, clauses: str, *parameters: object) -> list[Fields]:
    found = connection.rows(f"SELECT {', '.join(RUN_COLUMNS)} FROM stored_runs {clauses}", *parameters)
    return [rows.fields_of(RUN_COLUMNS, row) for row in found]


def _runs(connection: Connection, found: Sequence[Fields]) -> list[Run]:
    if not found:
        return []
    among = f"run IN ({', '.join(str(fields['seq']) for fields in found)})"
    dropped: dict[int, int] = dict(
        connection.rows(f"SELECT run, sum(dropped) FROM stored_writers WHERE {among} GROUP BY run")
    )
    sql = f"SELECT run, {tallies.SUMS_SQL} FROM stored_tallies WHERE {among} AND dimension = ? GROUP BY run"
    totals = {row[0]: tallies.totals_from(row[1:]) for row in connection.rows(sql, tallies.WHOLE_RUN)}
    in_flight = defaultdict(list)
    for attempt in unended(connection, f"t.{among}"):
        in_flight[attempt.run_id].append(attempt)
    live = _live_runs(connection) if any(fields["outcome"] == "running" for fields in found) else set()
    runs = []
    for fields in found:
        seq, outcome = fields["seq"], fields["outcome"]
        sums = totals.get(seq, Totals())
        runs.append(
            Run(
                id=fields["id"],
                name=fields["name"],
                started_at=fields["started_at"],
                ended_at=fields["ended_at"],
                outcome="interrupted" if outcome == "running" and seq not in live else outcome,
                totals=sums + total(in_flight[fields["id"]]) if fields["id"] in in_flight else sums,
                dropped=int(dropped.get(seq, 0)),
            )
        )
    return runs
