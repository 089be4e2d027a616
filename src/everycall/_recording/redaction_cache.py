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
        self._renew_copies()

    def _renew_copies(self) -> None:
        """Results that hold for the credentials known now. Reusing them spares copying and comparing."""
        self._copies: Cache[bytes, tuple[bytes, ...]] = Cache(8000, MAX_COPIED_BYTES)
        self._secrets_learnt = self._redactor.learnt

    def redact(self, rule: Rule, content: Content) -> bytes:
        if self._secrets_learnt != self._redactor.learnt:
            self._renew_copies()
        digest = xxh3_128_digest(content, rule.number)
        return (self._copies.get(digest) or self._part(rule, content, digest))[0]

    def redact_all(self, rule: Rule, contents: Sequence[Content]) -> tuple[bytes, ...]:
        if self._secrets_learnt != self._redactor.learnt:
            self._renew_copies()
        digests, copy_of = list(map(xxh3_128_digest, contents, repeat(rule.number))), self._copies.get
        parts: list[bytes] = []
        for stretch in _cut(b"".join(digests))[:-1] if len(digests) > 4 else ():
            key, start = xxh3_128_digest(stretch), len(parts)
            end = start + len(stretch) // _DIGEST_BYTES
            parts += copy_of(key) or self._stretch(rule, contents[start:end], digests[start:end], key)
        # The last stretch is still growing, so its parts are looked up one by one.
        for at in range(len(parts), len(digests)):
            parts += copy_of(digests[at]) or self._part(rule, contents[at], digests[at])
        return tuple(parts)

    def _part(self, rule: Rule, content: Content, digest: bytes) -> tuple[bytes, ...]:
        if self._parts.get(digest) and (found := self._recall(self._parts, digest, (content,))):
            return found
        clean = rule.redact(raw := bytes(content))
        changed = None if clean == raw else {0: clean}
        self._parts.put(digest, _Result(self._secrets_learnt, changed), len(clean) if changed else 0)
        return (clean,)

    def _stretch(
        self, rule: Rule, contents: Sequence[Content], digests: list[bytes], key: bytes
    ) -> tuple[bytes, ...]:
        if found := self._recall(self._stretches, key, contents):
            return found
        parts = tuple(self._part(rule, *each)[0] for each in zip(contents, digests, strict=True))
        changed = {at: part for at, part in enumerate(parts) if part != bytes(contents[at])}
        size = sum(map(len, changed.values()))
        self._stretches.put(key, _Result(self._secrets_learnt, changed or None), size)
        return parts

    def _recall(
        self, results: Cache[bytes, _Result], key: bytes, contents: Sequence[Content]
    ) -> tuple[bytes, ...] | None:
        """The contents as redacted before, or `None` if they are new or hold a credential learnt since."""
        if (result := results.get(key)) is None:
            return None
        parts = list(map(bytes, contents))
        for position, part in (result.changed or {}).items():
            parts[position] = part
        if result.secrets_learnt != self._secrets_learnt:
            if self._redactor.holds_learnt_since(b"\n".join(parts), result.secrets_learnt):
                return None
            result.secrets_learnt = self._secrets_learnt
        return self._copies.put(key, tuple(parts), sum(map(len, parts)))
