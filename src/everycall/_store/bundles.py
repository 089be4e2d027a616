"""Texts that were new together, compressed into one row of `stored_bundles`.

A row for each message of a new history costs more to write than all else that recording does, and more room
than the messages. Bundles are ordinary zlib streams; ISA-L only makes them four times as fast.
"""

from collections.abc import Container, Iterator

from isal import isal_zlib
from msgspec import DecodeError, msgpack

from everycall._store.database import Connection
from everycall._store.errors import StoreError
from everycall._store.hashes import split

FIRST_FORMAT = 3
_LEVEL = 1
_READ_TOGETHER = 20

Bundle = dict[bytes, bytes]
"""Texts by their hashes."""


def store(connection: Connection, epoch: int, hashes: list[bytes], texts: list[bytes]) -> int:
    """Return the new bundle's number."""
    sql = "INSERT INTO stored_bundles (epoch, hashes, texts) VALUES (?, ?, ?) RETURNING seq"
    return int(connection.rows(sql, epoch, *_encoded(hashes, texts))[0][0])


def load(connection: Connection, number: int) -> Bundle:
    """Empty if there is no such bundle."""
    found = connection.rows("SELECT hashes, texts FROM stored_bundles WHERE seq = ?", number)
    return _decoded(*found[0]) if found else {}


def load_all(connection: Connection) -> Iterator[tuple[int, Bundle]]:
    """Each bundle of the store, with its number."""
    sql = f"SELECT seq, hashes, texts FROM stored_bundles WHERE seq > ? ORDER BY seq LIMIT {_READ_TOGETHER}"
    number = 0
    while connection.format() >= FIRST_FORMAT and (page := connection.rows(sql, number)):
        for number, hashes, texts in page:
            yield number, _decoded(hashes, texts)


def keep_only(connection: Connection, number: int, wanted: Container[bytes]) -> None:
    """Rewrite a bundle without its other texts. Call in a transaction that excludes writers."""
    kept = {digest: text for digest, text in load(connection, number).items() if digest in wanted}
    connection.execute(
        "UPDATE stored_bundles SET hashes = ?, texts = ? WHERE seq = ?",
        *_encoded(list(kept), list(kept.values())),
        number,
    )


def _encoded(hashes: list[bytes], texts: list[bytes]) -> tuple[bytes, bytes]:
    return b"".join(hashes), isal_zlib.compress(msgpack.encode(texts), _LEVEL)


def _decoded(hashes: bytes, texts: bytes) -> Bundle:
    try:
        return dict(zip(split(hashes), msgpack.decode(isal_zlib.decompress(texts)), strict=True))
    except (isal_zlib.error, DecodeError, ValueError):  # type: ignore[misc]
        raise missing_messages() from None


def missing_messages() -> StoreError:
    return StoreError(
        "The store is damaged: an attempt's messages are missing. Restore it from a backup; "
        "costs and the SQL views still work."
    )
