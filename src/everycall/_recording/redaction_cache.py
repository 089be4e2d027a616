"""Remembers what redaction did to each piece of content, so that what an agent resends is not redacted again.

- Content is known by its digest. Of content that redaction left alone, which is nearly all, the digest is
  all that has to be remembered.
- A long history is also remembered in stretches of about 16 messages, so that a million live messages take
  few entries. Stretches are cut by content, not position: a history that slides or is edited keeps most.
- A credential that is learnt later costs a plain search of resent content. Only what holds it is redacted
  again.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import repeat
from typing import Any, NamedTuple

from msgspec import Raw, Struct
from xxhash import xxh3_128_digest

from everycall._records.cache import Cache
from everycall._records.redaction import Redactor
from everycall._records.stretches import stretches_of

MAX_PARTS = 32_000
MAX_STRETCHES = 64_000
MAX_CHANGED_BYTES = 16 * 2**20
MAX_COPIED_BYTES = 16 * 2**20
_DIGEST_BYTES = 16
_UNCUT_PARTS = 4

Content = bytes | Raw


class Rule(NamedTuple):
    """One way of redacting. The same bytes may fare differently under another."""

    number: int
    redact: Callable[[bytes], bytes]
    suspects: Callable[[Sequence[bytes]], Iterable[int]] | None = None
    """The indexes of those parts that `redact` may change, where that is quicker told for many at once."""


class _Stretch(NamedTuple):
    key: bytes
    start: int
    end: int


class _Result(Struct, frozen=True, gc=False):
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
        self._unchanged = _Result(self._secrets_learnt, None)

    def redact(self, rule: Rule, content: Content) -> bytes:
        if self._secrets_learnt != self._redactor.learnt:
            self._renew_copies()
        digest = xxh3_128_digest(content, rule.number)
        return (self._copies.get(digest) or self._redact_parts(rule, (content,), (digest,)))[0]

    def redact_each(self, rule: Rule, contents: Sequence[Content]) -> list[bytes]:
        """For contents that have nothing to do with each other."""
        if self._secrets_learnt != self._redactor.learnt:
            self._renew_copies()
        return self._redact_parts(rule, contents, list(map(xxh3_128_digest, contents, repeat(rule.number))))

    def redact_all(self, rule: Rule, contents: Sequence[Content]) -> tuple[bytes, ...]:
        """For a list that may be sent again, such as a history."""
        if self._secrets_learnt != self._redactor.learnt:
            self._renew_copies()
        digests = list(map(xxh3_128_digest, contents, repeat(rule.number)))
        if len(digests) <= _UNCUT_PARTS:
            known: list[Any] = list(map(self._copies.get, digests))
            return sum(known, ()) if all(known) else tuple(self._redact_parts(rule, contents, digests))
        parts: list[bytes] = []
        new_stretches: list[_Stretch] = []
        # The last stretch is still growing, so its parts are looked up one by one.
        for stretch in stretches_of(b"".join(digests))[:-1]:
            key, start = xxh3_128_digest(stretch), new_stretches[-1].end if new_stretches else len(parts)
            end = start + len(stretch) // _DIGEST_BYTES
            if found := self._copies.get(key) or self._recall(self._stretches, key, contents[start:end]):
                if new_stretches:
                    parts += self._redact_stretches(rule, contents[:start], digests, new_stretches)
                    new_stretches = []
                parts += found
            else:
                new_stretches.append(_Stretch(key, start, end))
        if new_stretches:
            return (*parts, *self._redact_stretches(rule, contents, digests, new_stretches))
        return (*parts, *self._redact_parts(rule, contents[len(parts) :], digests[len(parts) :]))

    def _redact_stretches(
        self, rule: Rule, contents: Sequence[Content], digests: list[bytes], stretches: list[_Stretch]
    ) -> list[bytes]:
        """Redact the contents from the first of these adjoining stretches on, and remember each stretch."""
        first = stretches[0].start
        sent = list(map(bytes, contents[first:]))
        parts = self._redact_parts(rule, sent, digests[first : len(contents)])
        for key, start, end in stretches:
            old, new = sent[start - first : end - first], parts[start - first : end - first]
            changed = None if new == old else {at: part for at, part in enumerate(new) if part != old[at]}
            self._remember(self._stretches, key, changed)
        return parts

    def _redact_parts(self, rule: Rule, contents: Sequence[Content], digests: Sequence[bytes]) -> list[bytes]:
        """Look each part up by itself, and redact together those that are new."""
        if self._parts.among(digests):
            parts, new = self._look_up(contents, digests)
        else:
            parts = list(map(bytes, contents))
            new = dict(zip(digests, parts, strict=True))
        if not new:
            return parts
        changed = self._changes(rule, new)
        self._parts.update(dict.fromkeys(new.keys() - changed if changed else new, self._unchanged))
        for digest, clean in changed.items():
            self._remember(self._parts, digest, {0: clean})
        return list(map(changed.get, digests, parts)) if changed else parts

    def _look_up(
        self, contents: Sequence[Content], digests: Sequence[bytes]
    ) -> tuple[list[bytes], dict[bytes, bytes]]:
        """The parts as redacted before or, failing that, as they are; and the latter by digest."""
        parts: list[bytes] = []
        new: dict[bytes, bytes] = {}
        for content, digest in zip(contents, digests, strict=True):
            found = self._copies.get(digest) or self._recall(self._parts, digest, (content,))
            parts.append(found[0] if found else new.setdefault(digest, bytes(content)))
        return parts, new

    def _changes(self, rule: Rule, new: dict[bytes, bytes]) -> dict[bytes, bytes]:
        """Those of the new parts that redaction changes, as it leaves them, by digest."""
        digests, parts, changed = list(new), list(new.values()), {}
        for at in rule.suspects(parts) if rule.suspects else range(len(parts)):
            if (clean := rule.redact(parts[at])) != parts[at]:
                changed[digests[at]] = clean
        return changed

    def _remember(self, results: Cache[bytes, _Result], key: bytes, changed: dict[int, bytes] | None) -> None:
        if changed:
            results.put(key, _Result(self._secrets_learnt, changed), sum(map(len, changed.values())))
        else:
            results.put(key, self._unchanged)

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
            self._remember(results, key, result.changed)
        return self._copies.put(key, tuple(parts), sum(map(len, parts)))
