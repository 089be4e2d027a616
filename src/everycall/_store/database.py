"""What SQLite and PostgreSQL each provide. All else is written once, in the SQL that they share."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, Literal, Protocol, TypeVar

Row = tuple[Any, ...]
Access = Literal["read", "write", "exclusive"]
"""`read` sees one snapshot. `exclusive` waits for every `write`, and holds new ones off."""
Purpose = Literal["read", "record", "prune"]
"""Only `record` makes a missing store, and it alone is impatient with locks."""

T = TypeVar("T")


class Connection(Protocol):
    """Raises only `StoreError` and its subclasses. Parameters are written `?`."""

    dialect: Literal["sqlite", "postgres"]
    now: str
    """SQL for the database's clock, in epoch seconds."""

    def transaction(self, access: Access) -> AbstractContextManager[None]: ...

    def rows(self, sql: str, *parameters: object) -> list[Row]: ...

    def execute(self, sql: str, *parameters: object) -> int:
        """Return the number of rows changed."""

    def insert(self, table: str, columns: Sequence[str], rows: Sequence[Row], conflict: str) -> int:
        """Insert in a few statements, with `ON CONFLICT {conflict}`. Return the number of rows changed."""

    def json_member(self, column: str, name: str) -> str:
        """SQL for one member of a column's JSON object: a string as it is, and another value as its JSON."""

    def format(self) -> int:
        """The store's format, or 0 where there is nothing yet. Raises if the data is not ours."""

    def migrating(self) -> AbstractContextManager[None]:
        """A transaction that excludes writers and other migrations, even before the tables exist."""

    def set_format(self, number: int) -> None: ...

    def is_current(self) -> bool:
        """Whether the location still leads to what this connection has open."""

    def size(self) -> int:
        """Bytes on disk."""

    def reclaim(self) -> None:
        """Give the space of deleted rows back to the file system."""

    def shrink(self) -> int:
        """Give all free space back, however long writers must wait. Return the bytes that the data takes."""

    def scrub(self) -> None:
        """Rewrite the store, so that its files hold no trace of deleted rows. Writers wait meanwhile."""

    def interrupt(self) -> None:
        """From any thread: make the statement in progress fail."""

    def close(self) -> None: ...


class Database(Protocol):
    location: str
    """Safe to print."""
    survives_fork: bool
    """Whether a child process may inherit an open connection, provided that it never uses it."""

    def inspect(self) -> None:
        """Raise what can be known quickly, changing nothing and using no network."""

    def connect(self, purpose: Purpose) -> Connection: ...


def marks(values: Sequence[object]) -> str:
    """The placeholders of an `IN` list."""
    return ", ".join("?" * len(values))


def listed(numbers: Iterable[int]) -> str:
    """Row numbers of our own for an `IN` list, which may be longer than a database takes parameters."""
    return ", ".join(map(str, numbers))


def chunks(values: Sequence[T], size: int = 500) -> Iterator[Sequence[T]]:
    return (values[start : start + size] for start in range(0, len(values), size))
