"""The public way to read a store."""

from collections.abc import Iterator
from typing import Self

from everycall._records.attempts import Attempt
from everycall._records.events import FallbackEvent
from everycall._records.runs import Run
from everycall._records.steps import Step
from everycall._store.location import Where
from everycall._store.queries import Queries, open_queries


def open_store(where: Where) -> "Store":
    """Read the store at a SQLite path or a `postgresql://` URL. It is neither created nor changed.

    Raises `StoreError` if it is missing, unreachable, foreign, damaged or from a newer release.
    """
    return Store(open_queries(where))


class Store:
    """Stored records, read lazily and in start order. Any thread may use it, and it holds nothing open.

    Without a `run_id`, a method gives the records of every run. An unknown `run_id` gives none.
    """

    def __init__(self, queries: Queries) -> None:
        self._queries = queries

    def __repr__(self) -> str:
        return f"<everycall.Store {self._queries.location}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._queries.close()

    def runs(self) -> Iterator[Run]:
        return self._queries.runs()

    def attempts(self, run_id: str | None = None) -> Iterator[Attempt]:
        return self._queries.attempts(run_id)

    def steps(self, run_id: str | None = None) -> Iterator[Step]:
        return self._queries.steps(run_id)

    def fallback_events(self, run_id: str | None = None) -> Iterator[FallbackEvent]:
        return self._queries.fallback_events(run_id)
