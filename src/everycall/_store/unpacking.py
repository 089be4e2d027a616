"""Reads back the content that `parts` has stored."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from everycall._store import bundles
from everycall._store.database import Connection, chunks, marks
from everycall._store.hashes import split


class Unpacker:
    """Reads parts a page of attempts at a time, and keeps them for the next page, which shares most."""

    def __init__(self, bundled: Mapping[bytes, int] | None = None) -> None:
        """`bundled` says which bundle has a text, for one that is asked for without its list."""
        self._bundled = bundled or {}
        self._texts: dict[bytes, bytes] = {}
        self._lists: dict[bytes, list[bytes]] = {}

    def load(self, connection: Connection, hashes: Iterable[bytes]) -> None:
        old_texts, old_lists = self._texts, self._lists
        texts, lists = self._texts, self._lists = {}, {}
        wanted = set(hashes)
        bundled = {digest: self._bundled[digest] for digest in wanted if digest in self._bundled}
        seen = set(wanted)
        while wanted:
            texts.update({digest: old_texts[digest] for digest in wanted if digest in old_texts})
            lists.update({digest: old_lists[digest] for digest in wanted if digest in old_lists})
            self._read_rows(connection, [d for d in wanted if d not in texts and d not in lists], bundled)
            wanted = {member for digest in wanted for member in lists.get(digest, ())} - seen
            seen |= wanted
        by_bundle = defaultdict(list)
        for digest in seen - texts.keys() - lists.keys():
            by_bundle[bundled.get(digest)].append(digest)
        for number, digests in by_bundle.items():
            bundle = {} if number is None else bundles.load(connection, number)
            if not all(digest in bundle for digest in digests):
                raise bundles.missing_messages()
            texts.update({digest: bundle[digest] for digest in digests})

    def _read_rows(self, connection: Connection, digests: list[bytes], bundled: dict[bytes, int]) -> None:
        """Take what the rows hold, and note in `bundled` where they say that the rest is."""
        column = "bundle" if digests and connection.format() >= bundles.FIRST_FORMAT else "NULL"
        sql = f"SELECT hash, members, body, exact, {column} FROM stored_parts"
        for chunk in chunks(digests):
            found = connection.rows(f"{sql} WHERE hash IN ({marks(chunk)})", *chunk)
            for digest, members, body, exact, bundle in found:
                if members is not None:
                    self._lists[digest] = split(members)
                    for member in self._lists[digest] if bundle else ():
                        bundled.setdefault(member, bundle)
                elif body is not None:
                    self._texts[digest] = exact or body.encode()
                else:
                    bundled[digest] = bundle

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
