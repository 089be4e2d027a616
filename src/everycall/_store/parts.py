"""Stores content once, by hash: messages, tool schemas, system prompts and large params.

A history is a list of hashes, and too long to repeat in each attempt. So it is cut into pieces after the
hashes that begin with a low byte, every piece but the last becomes a part of its own, and the same is done
to the list of those. The attempt keeps only each level's last piece. Cuts depend on content, not position,
so histories that share a stretch share its pieces: one that grows, one whose end varies, one that slides.
Readers need not know how lists are cut.

- A list is stored in the same transaction as its members, or a later one. So a list that the store has in
  this epoch vouches for everything beneath it, and a writer looks no deeper than the part that is new.
- What the SQL views show is plain text in a row: a last message, a system prompt, params. Other new texts go
  into a bundle, if there is enough of them.
- A bundled text needs no row while only the list that brought it refers to it, since that list's row names
  the bundle. For any other use it gets a row that does. A row names only a bundle of its own epoch.
"""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable
from enum import Enum, auto
from itertools import accumulate, chain
from typing import NamedTuple

from xxhash import xxh3_128_digest

from everycall._records.cache import Cache
from everycall._records.stretches import stretches_of
from everycall._store import bundles
from everycall._store.database import Connection, chunks, marks
from everycall._store.hashes import HASH_BYTES

# From 2 to 16 lists, about 8, and whatever is left at the end.
_list_pieces = re.compile(rb"(?:.{16}){1,14}?[\x00-\x1f].{15}|.{1,256}", re.DOTALL).findall

# Renewing the epoch is what keeps a prune from taking a part that has just come into use again.
_CONFLICT = (
    "(hash) DO UPDATE SET epoch = excluded.epoch, bundle = excluded.bundle,"
    " body = coalesce(stored_parts.body, excluded.body), exact = coalesce(stored_parts.exact, excluded.exact)"
    " WHERE stored_parts.epoch < excluded.epoch OR (stored_parts.body IS NULL AND excluded.body IS NOT NULL)"
)
_UNCUT_MESSAGES, _UNCUT_LISTS = 4, 8
_REMEMBERED_HASHES = 32_000
_ASKED_ONE_IN = 20
_LEAST_BUNDLE_BYTES = 2048
_FULL_BUNDLE_BYTES = 512 * 1024


class _Row(NamedTuple):
    hash: bytes
    epoch: int
    members: bytes | None = None
    bundle: int | None = None
    body: str | None = None
    exact: bytes | None = None


class _Has(Enum):
    """What the store is known to have of a part."""

    ROW = auto()
    PLAIN_TEXT = auto()


_Places = dict[bytes, _Has | int]
"""By hash. A number is that of the bundle which has a text that has no row."""


class Packer:
    """Gives content its hashes, and stores the parts that are new. Good for one epoch, until a rollback."""

    def __init__(self, epoch: int) -> None:
        self._epoch = epoch
        self._stored: Cache[bytes, _Has | int] = Cache(_REMEMBERED_HASHES)
        self._begin_batch()

    def _begin_batch(self) -> None:
        self._referenced: list[bytes] = []
        """The hashes that the batch's rows hold."""
        self._shown: list[bytes] = []
        """Those that the views show."""
        self._texts: dict[bytes, bytes] = {}
        self._lists: dict[bytes, list[bytes]] = {}
        self._last_cut: tuple[tuple[bytes, ...], list[bytes]] = (), []
        """The last history up to its last cut, with the hashes of those pieces. The next often begins so."""
        self._wholes: dict[tuple[bytes, ...], bytes] = {}
        self._prompts: dict[str, bytes] = {}

    def text(self, body: bytes) -> bytes:
        digest = xxh3_128_digest(body)
        self._texts[digest] = body
        self._shown.append(digest)
        return digest

    def prompt(self, prompt: str) -> bytes:
        if (digest := self._prompts.get(prompt)) is None:
            self._prompts[prompt] = digest = self.text(prompt.encode("utf-8", "surrogatepass"))
        return digest

    def whole(self, bodies: tuple[bytes, ...]) -> bytes:
        """One hash for a list that seldom changes, such as the tools."""
        if (digest := self._wholes.get(bodies)) is None:
            self._wholes[bodies] = digest = self._list(self._tree(bodies))
            self._referenced.append(digest)
        return digest

    def history(self, bodies: tuple[bytes, ...]) -> bytes:
        """A few hashes, end to end, that stand for all of `bodies`."""
        if hashes := self._tree(bodies):
            self._referenced += hashes
            self._shown.append(self._referenced.pop())
        return b"".join(hashes)

    def _tree(self, bodies: tuple[bytes, ...]) -> list[bytes]:
        if len(bodies) <= _UNCUT_MESSAGES:
            return self._hashes(bodies)
        closed, lists = self._last_cut
        if len(bodies) <= len(closed) or bodies[: len(closed)] != closed:
            closed, lists = (), []
        new_lists, rest = self._cut(self._hashes(bodies[len(closed) :]), stretches_of)
        lists = lists + new_lists
        self._last_cut = bodies[: -len(rest)], lists
        if len(new_lists) > 1 and len(rest) > 2 and not self._stored.among(lists):
            # In a history that is all new, one more list spares the last few texts their rows.
            rest = [self._list(rest[:-1]), rest[-1]]
        while len(lists) > _UNCUT_LISTS:
            lists, left_over = self._cut(lists, _list_pieces)
            rest = left_over + rest
        return lists + rest

    def _cut(
        self, hashes: list[bytes], pieces_of: Callable[[bytes], list[bytes]]
    ) -> tuple[list[bytes], list[bytes]]:
        """A list's hash for each piece but the last, and the hashes of that last piece."""
        lists, start = [], 0
        for piece in pieces_of(b"".join(hashes))[:-1]:
            lists.append(self._list(hashes[start : (start := start + len(piece) // HASH_BYTES)]))
        return lists, hashes[start:]

    def _hashes(self, bodies: tuple[bytes, ...]) -> list[bytes]:
        digests = list(map(xxh3_128_digest, bodies))
        self._texts.update(zip(digests, bodies, strict=True))
        return digests

    def _list(self, members: list[bytes]) -> bytes:
        digest = xxh3_128_digest(b"".join(members), 1)
        self._lists[digest] = members
        return digest

    def store(self, connection: Connection) -> None:
        """Write what the store lacks of the content given since the last call."""
        lists = self._new_lists(connection)
        places, plain = self._place_texts(connection, chain(*lists.values(), self._referenced))
        rows = list(map(self._plain_row, plain))
        need_rows = self._referenced
        for digest, members in lists.items():
            numbers = {place for place in set(map(places.get, members)) if type(place) is int}
            rows.append(_Row(digest, self._epoch, b"".join(members), newest := max(numbers, default=None)))
            if len(numbers) > 1:
                need_rows += (member for member in members if places.get(member) != newest)
        for digest in need_rows:
            if type(number := places.get(digest)) is int:
                rows.append(_Row(digest, self._epoch, bundle=number))
                places[digest] = _Has.ROW
        self._stored.update(places)
        self._stored.update(dict.fromkeys(lists, _Has.ROW))
        self._begin_batch()
        rows.sort()  # Writers that lock rows in one order cannot deadlock.
        connection.insert("stored_parts", _Row._fields, rows, _CONFLICT)

    def _place_texts(self, connection: Connection, digests: Iterable[bytes]) -> tuple[_Places, list[bytes]]:
        """Where the shown texts and those among these parts are to be, and which still need a plain row."""
        stored, texts = self._stored.get, self._texts
        places: _Places = dict.fromkeys(self._shown, _Has.PLAIN_TEXT)
        plain = [digest for digest in places if stored(digest) is not _Has.PLAIN_TEXT]
        new = {digest: texts[digest] for digest in digests if digest in texts and digest not in places}
        for digest, place in self._stored.among(new).items():
            places[digest] = place
            del new[digest]
        if sum(map(len, new.values())) < _LEAST_BUNDLE_BYTES:
            return places | dict.fromkeys(new, _Has.PLAIN_TEXT), [*plain, *new]
        places |= self._bundle(connection, new)
        return places, plain

    def _new_lists(self, connection: Connection) -> dict[bytes, list[bytes]]:
        """The lists that the store lacks, with their members."""
        stored, lists = self._stored.get, self._lists
        new: dict[bytes, list[bytes]] = {}
        level: Iterable[bytes] = self._referenced
        while unknown := list({d: 0 for d in level if d in lists and not stored(d) and d not in new}):
            self._stored.update(present := self._present(connection, unknown))
            found = {digest: lists[digest] for digest in unknown if digest not in present}
            new |= found
            level = chain(*found.values())
        return new

    def _bundle(self, connection: Connection, new: dict[bytes, bytes]) -> _Places:
        """Bundle those of these texts that have no row, and say where each one is."""
        # Asking after every text of a new history costs half as much as compressing it. One that is missed
        # here is merely stored twice.
        digests = list(new)
        is_sampled = len(digests) > 2 * _ASKED_ONE_IN
        is_all_new = is_sampled and not self._present(connection, digests[::_ASKED_ONE_IN])
        places = {} if is_all_new else self._present(connection, digests)
        for digest in places:
            del new[digest]
        digests, texts = list(new), list(new.values())
        ends, start = list(accumulate(map(len, texts), initial=0)), 0
        while start < len(texts):
            stop = bisect_left(ends, ends[start] + _FULL_BUNDLE_BYTES)
            number = bundles.store(connection, self._epoch, digests[start:stop], texts[start:stop])
            places.update(dict.fromkeys(digests[start:stop], number))
            start = stop
        return places

    def _present(self, connection: Connection, digests: list[bytes]) -> _Places:
        """Those that have a row of this epoch."""
        present: _Places = {}
        for chunk in chunks(digests):
            sql = f"SELECT hash FROM stored_parts WHERE epoch >= ? AND hash IN ({marks(chunk)})"
            present.update((digest, _Has.ROW) for (digest,) in connection.rows(sql, self._epoch, *chunk))
        return present

    def _plain_row(self, digest: bytes) -> _Row:
        body = self._texts[digest]
        text = body.decode("utf-8", "replace").replace("\0", "\ufffd")
        exact = body if "\ufffd" in text and text.encode() != body else None
        return _Row(digest, self._epoch, None, None, text, exact)
