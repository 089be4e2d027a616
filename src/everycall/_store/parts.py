"""Content, stored once by hash: messages, tool schemas, system prompts and large params.

A history is a list of hashes, and too long to repeat in each attempt. So it is cut into pieces after the
hashes that begin with a low byte, every piece but the last becomes a part of its own, and the same is done
to the list of those. The attempt keeps only each level's last piece. Cuts depend on content, not position,
so histories that share a stretch share its pieces: one that grows, one whose end varies, one that slides.
Readers need not know how lists are cut.

`Packer` remembers what it has stored. That holds only within one epoch, and until a rollback.
"""

import re
from collections.abc import Callable, Iterable
from typing import Any

from xxhash import xxh3_128_digest

from everycall._store.database import Connection, Row, chunks, marks
from everycall._store.errors import StoreError

HASH_BYTES = 16

# From 2 to 16 hashes, about 8, and whatever is left at the end.
_pieces = re.compile(rb"(?:.{16}){1,14}?[\x00-\x1f].{15}|.{1,256}", re.DOTALL).findall
split: Callable[[bytes], list[bytes]] = re.compile(rb".{16}", re.DOTALL).findall

_COLUMNS = ("hash", "epoch", "members", "body", "exact")
# Renewing the epoch is what keeps a prune from taking a part that has just come into use again.
_CONFLICT = "(hash) DO UPDATE SET epoch = excluded.epoch WHERE stored_parts.epoch < excluded.epoch"
_REMEMBERED_BYTES = 8 << 20
_REMEMBERED_HASHES = 16_000
_ENTRY_BYTES = 150


class _Memo(dict[Any, bytes]):
    """A hit costs no Python call, which matters for histories of thousands."""

    def __init__(self, compute: Callable[[Any], bytes]) -> None:
        self._compute = compute

    def __missing__(self, key: Any) -> bytes:
        value = self[key] = self._compute(key)
        return value


class Packer:
    def __init__(self, epoch: int) -> None:
        self._epoch = epoch
        self._stored: set[bytes] = set()
        self._new: list[Row] = []
        self._held = 0
        self._memos = texts, lists, prompts, sets = (
            _Memo(self._add_text),
            _Memo(self._add_list),
            _Memo(lambda prompt: self._add_text(prompt.encode("utf-8", "surrogatepass"))),
            _Memo(lambda bodies: self._add_list(self.history(bodies))),
        )
        self.text: Callable[[bytes], bytes] = texts.__getitem__
        self.prompt: Callable[[str], bytes] = prompts.__getitem__
        self.whole: Callable[[tuple[bytes, ...]], bytes] = sets.__getitem__
        """One hash for a list that seldom changes, such as the tools."""
        self._list = lists.__getitem__

    def history(self, bodies: tuple[bytes, ...]) -> bytes:
        hashes, rest = b"".join(map(self.text, bodies)), b""
        while len(hashes) > 4 * HASH_BYTES:
            pieces = _pieces(hashes)
            rest = pieces.pop() + rest
            hashes = b"".join(map(self._list, pieces))
        return hashes + rest

    def _add_text(self, body: bytes) -> bytes:
        digest = xxh3_128_digest(body)
        self._held += len(body) + _ENTRY_BYTES
        if digest not in self._stored:
            self._stored.add(digest)
            text = body.decode("utf-8", "replace").replace("\0", "\ufffd")
            exact = body if "\ufffd" in text and text.encode() != body else None
            self._new.append((digest, self._epoch, None, text, exact))
        return digest

    def _add_list(self, members: bytes) -> bytes:
        digest = xxh3_128_digest(members, 1)
        self._held += len(members) + _ENTRY_BYTES
        if digest not in self._stored:
            self._stored.add(digest)
            self._new.append((digest, self._epoch, members, None, None))
        return digest

    def store(self, connection: Connection) -> None:
        """Write the parts that are new since the last call."""
        new, self._new = self._new, []
        if connection.dialect == "postgres":
            new.sort()  # Writers that lock rows in one order cannot deadlock.
        connection.insert("stored_parts", _COLUMNS, new, _CONFLICT)
        if self._held > _REMEMBERED_BYTES:
            self.release()
        if len(self._stored) > _REMEMBERED_HASHES:
            self._stored.clear()
            self.release()

    def release(self) -> None:
        """Let go of the content, without waiting for the collector."""
        self._held = 0
        for memo in self._memos:
            memo.clear()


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
