"""Removes the content that no attempt uses, by marking and sweeping.

Marking takes no lock, and is safe because a new epoch begins first: from then on, a writer renews the epoch
of every part that it uses, and the sweep takes only parts and bundles of earlier epochs.
"""

from collections.abc import Iterator

from everycall._store import bundles, rows, schema
from everycall._store.database import Connection, Row, chunks, listed
from everycall._store.hashes import split

_PAGE_ROWS = 5000
_DELETED_TOGETHER = 200
_REWRITTEN_TOGETHER = 50
"""Bundles in one transaction, which holds writers off."""


def remove_unused_parts(connection: Connection) -> int:
    """Return the number of texts removed."""
    with connection.transaction("exclusive"):
        epoch = schema.begin_epoch(connection)
    used = _mark(connection)
    return len(_sweep_rows(connection, epoch, used) | _sweep_bundles(connection, epoch, used))


def _mark(connection: Connection) -> set[bytes]:
    used: set[bytes] = set()
    for page in _scan(connection, rows.ATTEMPTS.name, ", ".join(rows.PART_COLUMNS)):
        used.update(split(b"".join({hashes for row in page for hashes in row[1:] if hashes})))
    lists: dict[bytes, bytes] = {}
    for page in _scan(connection, "stored_parts", "hash, members", "members IS NOT NULL"):
        lists.update(row[1:] for row in page)
    unvisited = used & lists.keys()
    while unvisited:
        members = set(split(b"".join(lists[digest] for digest in unvisited))) - used
        used |= members
        unvisited = members & lists.keys()
    return used


def _sweep_rows(connection: Connection, epoch: int, used: set[bytes]) -> set[bytes]:
    removed: set[bytes] = set()
    for page in _scan(connection, "stored_parts", "hash", f"epoch < {epoch}"):
        if unused := listed(seq for seq, digest in page if digest not in used):
            with connection.transaction("exclusive"):
                sql = f"DELETE FROM stored_parts WHERE seq IN ({unused}) AND epoch < {epoch}"
                texts = connection.rows(f"{sql} AND members IS NULL RETURNING hash")
                connection.execute(sql)
            removed.update(digest for (digest,) in texts)
    return removed


def _sweep_bundles(connection: Connection, epoch: int, used: set[bytes]) -> set[bytes]:
    """Call after the rows are swept. The texts of a bundle that no row names are unused, or are copies."""
    pages = _scan(connection, "stored_parts", "bundle", "bundle IS NOT NULL")
    named = {number for page in pages for _, number in page}
    removed: set[bytes] = set()
    for page in _scan(connection, "stored_bundles", "hashes", f"epoch < {epoch}"):
        unused = {number: set(split(hashes)) - used for number, hashes in page}
        removed.update(*unused.values())
        for some in chunks([number for number in unused if number not in named], _DELETED_TOGETHER):
            with connection.transaction("exclusive"):
                connection.execute(f"DELETE FROM stored_bundles WHERE seq IN ({listed(some)})")
        for numbers in chunks(
            [n for n, texts in unused.items() if texts and n in named], _REWRITTEN_TOGETHER
        ):
            with connection.transaction("exclusive"):
                for number in numbers:
                    bundles.keep_only(connection, number, used)
    return removed


def _scan(connection: Connection, table: str, columns: str, where: str = "TRUE") -> Iterator[list[Row]]:
    """Pages of `seq` and the columns, up to the last row there is now, so that writers cannot outrun it."""
    with connection.transaction("read"):
        ((last,),) = connection.rows(f"SELECT coalesce(max(seq), 0) FROM {table}")
    sql = f"SELECT seq, {columns} FROM {table} WHERE seq > ? AND seq <= ? AND {where} ORDER BY seq"
    after = 0
    while True:
        with connection.transaction("read"):
            page = connection.rows(f"{sql} LIMIT {_PAGE_ROWS}", after, last)
        if not page:
            return
        yield page
        after = page[-1][0]
