"""Remembers what redaction did to each piece of content, so that what an agent resends is not redacted again.

- Content is known by its digest. Of content that redaction left alone, which is nearly all, the digest is
  all that has to be remembered.
- A long history is also remembered in stretches of about 16 messages, so that a million live messages take
  few entries. Stretches are cut by content, not position: a history that slides or is edited keeps most.
- A credential that is learnt later costs a plain search of resent content. Only what holds it is redacted
  again.
"""

import re
from collections.abc import Callable, Sequence
from itertools import repeat
from typing import NamedTuple

from msgspec import Raw, Struct
from xxhash import xxh3_128_digest

from everycall._records.cache import Cache
from everycall._records.redaction import Redactor

MAX_PARTS = 32_000
MAX_STRETCHES = 64_000
MAX_CHANGED_BYTES = 16 * 2**20
MAX_COPIED_BYTES = 16 * 2**20
_DIGEST_BYTES = 16

# Cuts digests, end to end, after one that begins with a low byte: from 4 to 32 of them, then the rest.
_cut = re.compile(rb"(?:.{16}){3,30}?[\x00-\x0f].{15}|.{1,512}", re.DOTALL).findall

Content = bytes | Raw


class Rule(NamedTuple):
    """One way of redacting. The same bytes may fare differently under another."""

    number: int
    redact: Callable[[bytes], bytes]


class _Result(Struct, gc=False):
    """What redaction did to one part, or to a stretch of them."""

    secrets_learnt: int
    """How many credentials the redactor had learnt when this was last checked."""
    changed: dict[int, bytes] | None
    """The parts that it changed, by position."""


class RedactionCache:
    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._parts: Cache[bytes, _Result] = Cache(MAX_PARTS, MAX_CHANGED_BYTES)
        self._stretches: Cache[bytes, _Result] = Cache(MAX_STRETCHES, MAX_CHANGED_BYTES)
        # Handing out the same objects each time spares copying them, and comparing them further on.
        self._copies: Cache[bytes, tuple[bytes, ...]] = Cache(8000, MAX_COPIED_BYTES)

    def redact(self, rule: Rule, content: Content) -> bytes:
        return self._part(rule, content, xxh3_128_digest(content, rule.number))

    def redact_all(self, rule: Rule, contents: Sequence[Content]) -> tuple[bytes, ...]:
        digests = list(map(xxh3_128_digest, contents, repeat(rule.number)))
        parts: list[bytes] = []
        # The last stretch is still growing, so its parts are looked up one by one.
        for stretch in _cut(b"".join(digests))[:-1]:
            span, key = (
                slice(len(parts), len(parts) + len(stretch) // _DIGEST_BYTES),
                xxh3_128_digest(stretch),
            )
            members = contents[span]
            if (found := self._recall(self._stretches, key, members)) is None:
                learnt = self._redactor.learnt
                found = tuple(map(self._part, repeat(rule), members, digests[span]))
                self._remember(self._stretches, key, members, found, learnt)
            parts += found
        parts += map(self._part, repeat(rule), contents[len(parts) :], digests[len(parts) :])
        return tuple(parts)

    def _part(self, rule: Rule, content: Content, digest: bytes) -> bytes:
        if (found := self._recall(self._parts, digest, (content,))) is None:
            learnt = self._redactor.learnt
            found = (rule.redact(bytes(content)),)
            self._remember(self._parts, digest, (content,), found, learnt)
        return found[0]

    def _recall(
        self, results: Cache[bytes, _Result], key: bytes, contents: Sequence[Content]
    ) -> tuple[bytes, ...] | None:
        if (result := results.get(key)) is None:
            return None
        if (parts := self._copies.get(key)) is None:
            copies = list(map(bytes, contents))
            for position, part in (result.changed or {}).items():
                copies[position] = part
            parts = self._copies.put(key, tuple(copies), sum(map(len, copies)))
        if result.secrets_learnt != self._redactor.learnt:
            if self._redactor.holds_learnt_since(b"\n".join(parts), result.secrets_learnt):
                return None
            result.secrets_learnt = self._redactor.learnt
        return parts

    def _remember(
        self,
        results: Cache[bytes, _Result],
        key: bytes,
        contents: Sequence[Content],
        parts: tuple[bytes, ...],
        secrets_learnt: int,
    ) -> None:
        changed = {at: part for at, part in enumerate(parts) if part != bytes(contents[at])}
        results.put(key, _Result(secrets_learnt, changed or None), sum(map(len, changed.values())))
        self._copies.pop(key)
