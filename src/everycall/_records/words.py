"""Finds any of a fixed list of words in bytes.

The Aho-Corasick library is twenty times as fast as `re`, but each call of it lets go of the GIL. Getting
that back takes a switch of threads, and up to 5 ms beside a busy one, so short texts are given to `re`.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from operator import itemgetter
from typing import TypeAlias

from ahocorasick_rs import BytesAhoCorasick, Implementation

Hit: TypeAlias = tuple[int, int, int]
"""A word's index in the list, and its start and end in the text."""

SHORT_BYTES = 600
_COMMONEST_FIRST = b' etaoinsr"lcd0123456789hum\\p_f,g.:ybwv-(/k'
"""In code, prose and JSON. Any other byte is rarer still."""


class Words:
    def __init__(self, words: Iterable[bytes]) -> None:
        self._words = list(words)

    def find(self, text: bytes) -> list[Hit]:
        """Every word in `text`, overlapping ones too, in order of their ends and then their starts."""
        if len(text) > SHORT_BYTES:
            return self._automaton.find_matches_as_indexes(text, overlapping=True)
        search = self._pattern.search
        if (found := search(text)) is None:
            return []
        hits = []
        while found:
            at = found.start()
            for index, word, offset in self._by_rarest_byte[text[at]]:
                if at >= offset and text.startswith(word, at - offset):
                    hits.append((index, at - offset, at - offset + len(word)))
            found = search(text, at + 1)
        return sorted(hits, key=itemgetter(2, 1))

    @cached_property
    def _automaton(self) -> BytesAhoCorasick:
        return BytesAhoCorasick(self._words, implementation=Implementation.DFA)

    @cached_property
    def _by_rarest_byte(self) -> dict[int, list[tuple[int, bytes, int]]]:
        """Each word with its index, and with the offset of that byte in it."""
        groups = defaultdict(list)
        for index, word in enumerate(self._words):
            rarest = max(word, key=lambda byte: _COMMONEST_FIRST.find(byte) % 256)
            groups[rarest].append((index, word, word.index(rarest)))
        return groups

    @cached_property
    def _pattern(self) -> re.Pattern[bytes]:
        """Matches from a word's rarest byte on, since `re` is quick only at skipping to a first byte."""
        branches = []
        for byte, group in self._by_rarest_byte.items():
            rests = (b"%b(?<=%b)" % (re.escape(word[at + 1 :]), re.escape(word)) for _, word, at in group)
            branches.append(b"%b(?:%b)" % (re.escape(bytes([byte])), b"|".join(rests)))
        return re.compile(b"|".join(branches))
