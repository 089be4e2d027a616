"""Finds prompts in the text of requests.

- A pattern is one message of one variant of a prompt: literal fragments that must occur in order.
  The amount of white space counts for nothing, and a fragment neither starts nor ends inside a word.
- A short pattern of lone words could turn up by chance, so it must start and end where a sentence does.
- Text that a longer prompt accounts for is no evidence of a shorter one, unless the source builds the
  longer from the shorter.
- Patterns are indexed by their rarest words, so the cost of a text does not grow with the number of prompts.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from everycall._coverage import templates
from everycall._coverage.items import Item
from everycall._coverage.templates import BREAK, HOLE
from everycall._records.redaction import Redactor

_SENTENCE_ENDS = ".!?\u3002\uff01\uff1f"
# From here on come the scripts that put no spaces between words.
_UNSPACED = "\u0e00"
_TWO_WORDS = re.compile(r"\w\S* \S*\w")

_Span = tuple[int, int]
_Anchor = str | tuple[str, str]


@dataclass(eq=False)
class Prompt:
    item: Item
    readings: list[str]
    includes: "set[Prompt]" = field(default_factory=set)


class _Fragment(NamedTuple):
    text: str
    starts_word: bool
    ends_word: bool
    spaced: bool
    """A space parts it from the hole that follows."""


class Pattern:
    def __init__(self, template: str, prompt: Prompt) -> None:
        self.prompt = prompt
        self.weight = templates.weight(template)
        pieces = template.split(HOLE)
        self.fragments = [
            _Fragment(
                text,
                starts_word=index == 0 or piece[0].isspace(),
                ends_word=index == len(pieces) - 1 or piece[-1].isspace(),
                spaced=index < len(pieces) - 1 and piece[-1] == " " and text[-1].isalnum(),
            )
            for index, piece in enumerate(pieces)
            if (text := " ".join(piece.split()))
        ]
        self.longest = max((fragment.text for fragment in self.fragments), key=len)
        text = templates.bare(template)
        several = " " in text
        is_phrase = any(_TWO_WORDS.search(fragment.text) for fragment in self.fragments)
        is_sentence = several and text[-1] in _SENTENCE_ENDS
        short = self.weight < templates.DISTINCTIVE_BYTES and not (is_phrase or is_sentence)
        # A space at either end of a one-line prompt is there to meet more text.
        one_line = "\n" not in template
        open_start = not pieces[0].strip() or (one_line and template[0] == " ")
        open_end = not pieces[-1].strip()[-1:].isalnum() or (one_line and template[-1] == " ")
        self._comes_after = "\n>" + _SENTENCE_ENDS + ":" * several if short and not open_start else None
        self._comes_before = "\n<" + _SENTENCE_ENDS * several if short and not open_end else None

    def anchors(self) -> list[_Anchor]:
        """Words and pairs of words that a matching text must hold. An outer word may have run into a hole."""
        inner = [fragment.text.split()[1:-1] for fragment in self.fragments]
        return [pair for words in inner for pair in pairwise(words)] + [
            word for words in inner for word in words
        ]

    def occurrences(self, flat: str, lined: str) -> Iterator[list[_Span]]:
        """The spans of the fragments, for one occurrence after another."""
        position = 0
        while True:
            spans = []
            for index in range(len(self.fragments)):
                start = self._find(index, flat, lined, position)
                if start < 0:
                    return
                position = start + len(self.fragments[index].text)
                spans.append((start, position))
            yield spans

    def _find(self, index: int, flat: str, lined: str, position: int) -> int:
        text, starts_word, ends_word, spaced = self.fragments[index]
        while (start := flat.find(text, position)) >= 0:
            end, position = start + len(text), start + 1
            if (starts_word and _inside_word(flat, start)) or (ends_word and _inside_word(flat, end)):
                continue
            before, after = lined[max(start - 2, 0) : start].rstrip(" ")[-1:], lined[end : end + 1]
            if spaced and after.strip():
                continue
            if index == 0 and self._comes_after and before not in self._comes_after:
                continue
            if index == len(self.fragments) - 1 and self._comes_before and after not in self._comes_before:
                continue
            return start
        return -1


def _inside_word(text: str, position: int) -> bool:
    pair = text[position - 1 : position + 1] if position else ""
    return len(pair) == 2 and pair.isalnum() and max(pair) < _UNSPACED


class Matcher:
    def __init__(self, prompts: Iterable[Prompt]) -> None:
        # Records are redacted, so a prompt that shows an example key must be too.
        redact = Redactor().text
        self._variant_of: dict[Pattern, frozenset[Pattern]] = {}
        for prompt in prompts:
            for variant in {each for reading in prompt.readings for each in templates.variants(reading)}:
                messages = filter(templates.has_words, redact(variant).split(BREAK))
                patterns = frozenset(Pattern(message, prompt) for message in messages)
                self._variant_of.update(dict.fromkeys(patterns, patterns))
        anchors = {pattern: pattern.anchors() for pattern in self._variant_of}
        counts = Counter(anchor for each in anchors.values() for anchor in set(each))
        self._index: dict[_Anchor, list[Pattern]] = defaultdict(list)
        self._unanchored: list[Pattern] = []
        for pattern, each in anchors.items():
            (self._index[min(each, key=counts.__getitem__)] if each else self._unanchored).append(pattern)

    def search(self, text: str) -> list[Pattern]:
        """The patterns that one message holds."""
        if not self._variant_of:
            return []
        lined = "\n".join(filter(None, (" ".join(line.split()) for line in text.splitlines())))
        flat, words = lined.replace("\n", " "), lined.split()
        present: set[_Anchor] = {*words, *pairwise(words)}
        candidates = [
            pattern for anchor in present for pattern in self._index.get(anchor, ())
        ] + self._unanchored
        candidates = [pattern for pattern in candidates if pattern.longest in flat]
        found: dict[Pattern, list[_Span]] = {}
        for pattern in sorted(candidates, key=lambda each: -each.weight):
            claims = [spans for other, spans in found.items() if _outranks(other, pattern)]
            for spans in pattern.occurrences(flat, lined):
                if not any(_within(spans, claim) for claim in claims):
                    found.setdefault(pattern, []).extend(spans)
        return list(found)

    def sent(self, found: set[Pattern]) -> set[Prompt]:
        """The prompts of which one request holds every message."""
        return {pattern.prompt for pattern in found if self._variant_of[pattern] <= found}


def _outranks(longer: Pattern, shorter: Pattern) -> bool:
    related = shorter.prompt is longer.prompt or shorter.prompt in longer.prompt.includes
    return longer.weight > shorter.weight and not related


def _within(spans: Sequence[_Span], claim: Sequence[_Span]) -> bool:
    return all(any(low <= start and end <= high for low, high in claim) for start, end in spans)
