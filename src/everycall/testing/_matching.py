"""Finds the recorded exchanges that answer a request."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from everycall._records.redaction import Redactor
from everycall._runtime.interceptors import Interception
from everycall._wire.apis.registry import HISTORY_FIELDS
from everycall.testing._comparing import Fields, difference, distance, fields_of, masked_values
from everycall.testing._file import Asked, Entry
from everycall.testing._first_redaction import FirstRedaction
from everycall.testing._requests import as_sent, as_stored, redacted


class Ignored(NamedTuple):
    """What may differ between a request and the recorded one that answers it."""

    patterns: Sequence[re.Pattern[str]] = ()
    fields: Sequence[str] = ()


class Match(NamedTuple):
    asked: Asked
    """The request, redacted, in the form in which `entries` hold theirs."""
    entries: list[Entry]
    """Every exchange with an equal request, played or not, in the file's order."""


class Nearest(NamedTuple):
    entry: Entry
    difference: str


class Matcher:
    """Not for use by two threads at once."""

    def __init__(
        self, entries: Sequence[Entry], ignored: Ignored, redact: Callable[[str], str] | None = None
    ) -> None:
        """`redact` is the user's own redaction, if the recorded requests have been through it."""
        self._ignored = ignored
        self._redactor, self._first_redaction = Redactor(), FirstRedaction()
        self._live_redactor = self._redactor.with_custom(redact)
        self._forms = list(dict.fromkeys(map(_form_of, entries))) or [as_sent]
        # An agent resends its history, so reading every request for each call would take cubic time.
        self._by_length: dict[int, list[Entry]] = {}
        for entry in entries:
            self._by_length.setdefault(_history_length(entry.asked), []).append(entry)
        self._indexes: dict[int, dict[frozenset[tuple[str, str]], list[Entry]]] = {}
        self._learnt = 0

    def find(self, request: Interception) -> Match:
        self._redactor.learn_request(request.url, request.headers)
        self._first_redaction.learn(request)
        tried = []
        for spelling in self._spellings(request):
            tried.append(asked := redacted(spelling, self._live_redactor))
            if entries := self._index(_history_length(asked)).get(self._key(asked)):
                return Match(asked, entries)
        return Match(tried[0], [])

    def nearest(self, request: Interception, among: Iterable[Entry]) -> Nearest:
        """The most similar of these exchanges; of equally similar ones, the first."""
        sent = {form: self._fields(redacted(form(request), self._live_redactor)) for form in self._forms}
        pairs = ((entry, self._fields(self._recorded(entry)), sent[_form_of(entry)]) for entry in among)
        entry, recorded, live = min(pairs, key=lambda pair: distance(*pair[1:]))
        return Nearest(entry, difference(recorded, live))

    def new_values(self, entry: Entry, asked: Asked) -> dict[str, str]:
        """What stands in a request for each text that is masked in the recorded one that it matches."""
        patterns, fields = self._ignored
        if not patterns:
            return {}
        return masked_values(
            fields_of(self._recorded(entry), (), fields), fields_of(asked, (), fields), patterns
        )

    def _spellings(self, request: Interception) -> Iterator[Asked]:
        """The ways in which a file may hold this request, the most likely first."""
        for form in self._forms:
            yield (asked := form(request))
            yield (earlier := self._first_redaction.applied_to(asked))
            if asked.model and not (isinstance(asked.body, dict) and "model" in asked.body) and not asked.api:
                # The first release did not find a model that the body names in some other field.
                yield replace(earlier, model=None)

    def _index(self, length: int) -> dict[frozenset[tuple[str, str]], list[Entry]]:
        if self._learnt != self._redactor.learnt:
            self._learnt, self._indexes = self._redactor.learnt, {}
        if length not in self._indexes:
            index = self._indexes[length] = {}
            for entry in self._by_length.get(length, ()):
                index.setdefault(self._key(self._recorded(entry)), []).append(entry)
        return self._indexes[length]

    def _recorded(self, entry: Entry) -> Asked:
        # The key now in use may be a placeholder that the recorded text holds too, and the file may be
        # older than a rule of redaction.
        return redacted(entry.asked, self._redactor)

    def _fields(self, asked: Asked) -> Fields:
        return fields_of(asked, self._ignored.patterns, self._ignored.fields)

    def _key(self, asked: Asked) -> frozenset[tuple[str, str]]:
        return frozenset(self._fields(asked).items())


def _form_of(entry: Entry) -> Callable[[Interception], Asked]:
    return as_stored if entry.asked.api else as_sent


def _history_length(asked: Asked) -> int:
    body = asked.body if isinstance(asked.body, dict) else {}
    return sum(len(body[name]) for name in HISTORY_FIELDS if isinstance(body.get(name), list))
