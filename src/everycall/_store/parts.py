"""Content, stored once by hash: messages, tool schemas, system prompts and large params.

A history is a list of hashes, and too long to repeat in each attempt. So it is cut into pieces after the
hashes that begin with a low byte, every piece but the last becomes a part of its own, and the same is done
to the list of those. The attempt keeps only each level's last piece. Cuts depend on content, not position,
so histories that share a stretch share its pieces: one that grows, one whose end varies, one that slides.
Readers need not know how lists are cut.

A list is stored in the same transaction as its members, or a later one. So a list that the store has in
this epoch vouches for everything beneath it, and a writer looks no deeper than the part that is new.
"""

import re
from collections.abc import Callable, Iterable

from xxhash import xxh3_128_digest

from everycall._records.cache import Cache
from everycall._store.database import Connection, Row, chunks, marks
from everycall._store.errors import StoreError

HASH_BYTES = 16

# From 2 to 16 hashes, about 8, and whatever is left at the end.
_pieces = re.compile(rb"(?:.{16}){1,14}?[\x00-\x1f].{15}|.{1,256}", re.DOTALL).findall
split: Callable[[bytes], list[bytes]] = re.compile(rb".{16}", re.DOTALL).findall

_COLUMNS = ("hash", "epoch", "members", "body", "exact")
# Renewing the epoch is what keeps a prune from taking a part that has just come into use again.
_CONFLICT = "(hash) DO UPDATE SET epoch = excluded.epoch WHERE stored_parts.epoch < excluded.epoch"
_REMEMBERED_HASHES = 32_000


class Packer:
    """Gives content its hashes, and stores the parts that are new. Good for one epoch, until a rollback."""

    def __init__(self, epoch: int) -> None:
        self._epoch = epoch
        self._stored: Cache[bytes, bool] = Cache(_REMEMBERED_HASHES)
        # Of the batch being written: the hashes that its rows hold, and all the parts beneath them.
        self._referenced: list[bytes] = []
        self._texts: dict[bytes, bytes] = {}
        self._lists: dict[bytes, bytes] = {}

    def text(self, body: bytes) -> bytes:
        digest = xxh3_128_digest(body)
        self._texts[digest] = body
        self._referenced.append(digest)
        return digest

    def prompt(self, prompt: str) -> bytes:
        return self.text(prompt.encode("utf-8", "surrogatepass"))

    def whole(self, bodies: tuple[bytes, ...]) -> bytes:
        """One hash for a list that seldom changes, such as the tools."""
        self._referenced.append(digest := self._list(self._tree(bodies)))
        return digest

    def history(self, bodies: tuple[bytes, ...]) -> bytes:
        """A few hashes, end to end, that stand for all of `bodies`."""
        self._referenced += split(hashes := self._tree(bodies))
        return hashes

    def _tree(self, bodies: tuple[bytes, ...]) -> bytes:
        digests = list(map(xxh3_128_digest, bodies))
        self._texts.update(zip(digests, bodies, strict=True))
        hashes, rest = b"".join(digests), b""
        while len(hashes) > 4 * HASH_BYTES:
            pieces = _pieces(hashes)
            rest = pieces.pop() + rest
            hashes = b"".join(map(self._list, pieces))
        return hashes + rest

    def _list(self, members: bytes) -> bytes:
        digest = xxh3_128_digest(members, 1)
        self._lists[digest] = members
        return digest

    def store(self, connection: Connection) -> None:
        """Write what the store lacks of the content given since the last call."""
        wanted, texts, lists = self._referenced, self._texts, self._lists
        self._referenced, self._texts, self._lists = [], {}, {}
        new: list[Row] = []
        while unknown := [digest for digest in dict.fromkeys(wanted) if not self._stored.get(digest)]:
            present = self._present(connection, [digest for digest in unknown if digest in lists])
            wanted = []
            for digest in unknown:
                self._stored.put(digest, True)
                if digest in texts:
                    new.append(self._text_row(digest, texts[digest]))
                elif digest not in present:
                    new.append((digest, self._epoch, lists[digest], None, None))
                    wanted += split(lists[digest])
        # PostgreSQL refuses a key twice in one statement, which a forgotten hash could cause.
        new = list({row[0]: row for row in new}.values())
        if connection.dialect == "postgres":
            new.sort()  # Writers that lock rows in one order cannot deadlock.
        connection.insert("stored_parts", _COLUMNS, new, _CONFLICT)

    def _present(self, connection: Connection, digests: list[bytes]) -> set[bytes]:
        present: set[bytes] = set()
        for chunk in chunks(digests):
            sql = f"SELECT hash FROM stored_parts WHERE epoch >= ? AND hash IN ({marks(chunk)})"
            present.update(digest for (digest,) in connection.rows(sql, self._epoch, *chunk))
        return present

    def _text_row(self, digest: bytes, body: bytes) -> Row:
        text = body.decode("utf-8", "replace").replace("\0", "\ufffd")
        exact = body if "\ufffd" in text and text.encode() != body else None
        return digest, self._epoch, None, text, exact


class Unpacker:
    """Reads parts a page of attempts at a time, and keeps them for the next page, which shares most."""

    def __init__(self) -> None:
        self._texts: dict[bytes, bytes] = {}
        self._lists: dict[bytes, list[bytes]] = {}

    def load(self, connection: Connection, hashes: Iterable[bytes]) -> None:
        old_texts, old_lists = self._texts, self._lists
        texts, lists = self._texts, self._lists = {}, {}
        wanted = set(hashes)
        while wanted:
            texts.update({digest: old_texts[digest] for digest in wanted if digest in old_texts})
            lists.update({digest: old_lists[digest] for digest in wanted if digest in old_lists})
            for chunk in chunks([digest for digest in wanted if digest not in texts and digest not in lists]):
                sql = f"SELECT hash, members, body, exact FROM stored_parts WHERE hash IN ({marks(chunk)})"
                found = connection.rows(sql, *chunk)
                if len(found) < len(chunk):
                    raise StoreError(
                        "The store is damaged: an attempt's messages are missing. Restore it from a backup; "
                        "costs and the SQL views still work."
                    )
                for digest, members, body, exact in found:
                    if members is None:
                        texts[digest] = exact or body.encode()
                    else:
                        lists[digest] = split(members)
            below = {member for digest in wanted for member in lists.get(digest, ())}
            wanted = {digest for digest in below if digest not in texts and digest not in lists}

    def text(self, digest: bytes) -> bytes:
        return self._texts[digest]

    def texts(self, hashes: bytes) -> tuple[bytes, ...]:
        found: list[bytes] = []
        self._gather(split(hashes), found)
        return tuple(found)

    def _gather(self, hashes: list[bytes], found: list[bytes]) -> None:
        for digest in hashes:
            if (text := self._texts.get(digest)) is None:
                self._gather(self._lists[digest], found)
            else:
                found.append(text)
