"""The credentials that requests have carried, and where they recur.

A service may use thousands, so each is searched for by its anchor, a few of its characters that no escaping
changes, and is compared whole only where that anchor stands.
"""

import json
import re
from collections.abc import Iterator
from functools import cached_property
from itertools import islice

from ahocorasick_rs import BytesAhoCorasick, Implementation

from everycall._records.detection import escapes
from everycall._records.detection.escapes import Span
from everycall._records.detection.scanning import utf8, windows

MAX_CREDENTIALS = 8192
_MAX_PLACEHOLDERS = 64
_ANCHOR_BYTES = 8
# Up to this many anchors are looked for one by one.
_FEW = 4
# An automaton is many times as fast, but lets go of the GIL. So up to this many bytes get a plain search.
_PLAIN_SEARCH_BYTES = 40_000
# An automaton cannot grow, so the newest anchors get a small one of their own, until there are this many.
_MAX_RECENT = 128

# Placeholder keys such as "EMPTY", "ollama" or "anything" are also words, so content keeps them.
_WORDLIKE = re.compile(r".{,7}|[a-z]{,12}", re.DOTALL)
_NEVER_ESCAPED = re.compile(rb"[\w.-]{4,}")
_MASKED = re.compile(rb"(?<![\w*-])([\w-]{0,40}+)(?:\*{3,200}+|\.\.\.)([\w-]{0,40})")


class _Anchors:
    """A fixed list of anchors to search for."""

    def __init__(self, anchors: list[bytes]) -> None:
        self.anchors = anchors

    @cached_property
    def _automaton(self) -> BytesAhoCorasick:
        return BytesAhoCorasick(self.anchors, implementation=Implementation.ContiguousNFA)

    def find(self, text: bytes) -> Iterator[tuple[bytes, int]]:
        """Each anchor in `text`, with its position."""
        if len(self.anchors) * (len(text) + 100) > _PLAIN_SEARCH_BYTES:
            for index, at, _ in self._automaton.find_matches_as_indexes(text, overlapping=True):
                yield self.anchors[index], at
            return
        for anchor in self.anchors:
            at = -1
            while (at := text.find(anchor, at + 1)) >= 0:
                yield anchor, at


class LearntCredentials:
    """Remembers up to `MAX_CREDENTIALS`, and forgets those first that have gone unused the longest."""

    def __init__(self) -> None:
        self.count = 0
        """How many distinctive credentials it has learnt, forgotten ones included."""
        self._numbers: dict[str, int] = {}  # The count at which each was learnt, in the order of last use.
        self._placeholders: dict[bytes, None] = {}
        self._latest: list[set[bytes]] = []  # The anchors of the last few that were learnt.
        self._clear_index()

    def _clear_index(self) -> None:
        self._spellings: set[bytes] = set()
        self._places: dict[bytes, set[Span]] = {}  # Where spellings start and end, relative to an anchor.
        self._newest: dict[bytes, int] = {}  # The number of the newest credential with an anchor.
        self._endings: set[bytes] = set()
        self.are_anchors_plain = True
        """Whether each anchor stands in a text as it is, however often the text was escaped."""
        self._settled = self._recent = _Anchors([])

    def add(self, credential: str) -> None:
        if credential in self._numbers:
            self._numbers[credential] = self._numbers.pop(credential)
        elif not _WORDLIKE.fullmatch(credential):
            if len(self._numbers) >= MAX_CREDENTIALS:
                self._forget_oldest()
            self.count += 1
            self._numbers[credential] = self.count
            self._latest = [*self._latest, self._index(credential, self.count)][-_FEW:]
        elif len(credential) >= 4:
            self._placeholders[utf8(credential)] = None
            if len(self._placeholders) > _MAX_PLACEHOLDERS:
                del self._placeholders[next(iter(self._placeholders))]

    def find(self, text: bytes) -> list[Span]:
        """Where the distinctive credentials are."""
        return [
            (at + start, at + end)
            for anchor, at in self._anchors_in(text)
            for start, end in self._places[anchor]
            if at + start >= 0 and at + end <= len(text) and text[at + start : at + end] in self._spellings
        ]

    def possible_places(self, text: bytes) -> list[int]:
        """Where the anchors are."""
        if len(self._places) <= _FEW and len(text) < _PLAIN_SEARCH_BYTES:
            for anchor in self._places:
                if anchor in text:
                    break
            else:
                return []
        return [at for _, at in self._anchors_in(text)]

    def find_echoes(self, text: bytes) -> list[Span]:
        """What only an error message gives away: a placeholder key, or a key with its middle masked."""
        spans = [
            found.span()
            for word in self._placeholders
            if word in text
            for found in re.finditer(rb"(?<!\w)%b(?!\w)" % re.escape(word), text)
        ]
        if b"***" in text or b"..." in text:
            endings = {word[-4:] for word in self._placeholders}
            for masked in _MASKED.finditer(text):
                is_known = masked[2] in self._endings or masked[2] in endings
                if is_known or (masked[1].startswith(b"sk-") and b"*" in masked[0]):
                    spans.append(masked.span())
        return spans

    def any_since(self, data: bytes, count: int) -> bool:
        """False if `data` holds no credential that was learnt after `self.count` was `count`."""
        if count == self.count:
            return False
        if self.count - count <= len(self._latest):
            anchors = [anchor for each in self._latest[count - self.count :] for anchor in each]
            return any(window.find(anchor) >= 0 for _, window in windows(data) for anchor in anchors)
        return any(
            self._newest[anchor] > count
            for _, window in windows(data)
            for anchor, _ in self._anchors_in(window)
        )

    def _anchors_in(self, text: bytes) -> Iterator[tuple[bytes, int]]:
        unsettled = len(self._places) - len(self._settled.anchors)
        if unsettled > _MAX_RECENT:
            self._settled, self._recent = _Anchors(list(self._places)), _Anchors([])
        elif unsettled != len(self._recent.anchors):
            self._recent = _Anchors(list(islice(reversed(self._places), unsettled)))
        yield from self._settled.find(text)
        yield from self._recent.find(text)

    def _index(self, credential: str, number: int) -> set[bytes]:
        """Make a credential findable however JSON spells it, and return its anchors."""
        plain, anchors = utf8(credential), set()
        written = {plain, *(utf8(json.dumps(credential, ensure_ascii=each)[1:-1]) for each in (True, False))}
        if b'"' in plain:  # A decoded quote still tells how deep in JSON it was.
            written |= {plain.replace(b'"', bytes([quote])) for quote in escapes.DOUBLE_QUOTES}
        for spelling in written | set(map(escapes.decoded, written)):
            if len(spelling) < _ANCHOR_BYTES:
                continue
            # The end of a key tells it from others better than its start.
            anchor = max(_NEVER_ESCAPED.findall(spelling), key=len, default=spelling)[-_ANCHOR_BYTES:]
            start = -spelling.rindex(anchor)
            anchors.add(anchor)
            self.are_anchors_plain &= _NEVER_ESCAPED.fullmatch(anchor) is not None
            self._spellings.add(spelling)
            self._places.setdefault(anchor, set()).add((start, start + len(spelling)))
            self._newest[anchor] = max(number, self._newest.get(anchor, 0))
        self._endings.add(plain[-4:])
        return anchors

    def _forget_oldest(self) -> None:
        self._numbers = dict(islice(self._numbers.items(), MAX_CREDENTIALS // 4, None))
        self._clear_index()
        for credential, number in self._numbers.items():
            self._index(credential, number)
