"""One run as one offline HTML file.

An agent resends its history with every call, so the file is packed to grow with what was new:

- `messages` holds each distinct message once, as [its JSON as it was sent, the same as a `Message`].
  In the second, `{"literal": n}` stands for the nth string in the first, so that a long text is there once.
- `shared` holds each distinct system prompt, tool list and set of parameters once, as JSON text. An
  attempt's own `shared` maps a field's name to its index there.
- Each item of an attempt's `messages` is an index into `messages`, or [from, to]: a slice of its previous
  call's messages.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import msgspec

from everycall._analysis import explain
from everycall._records.jsontext import dumps, loads
from everycall._records.runs import Run
from everycall._store.queries import Queries
from everycall._view import payloads
from everycall._view.history import EarlierCall, History
from everycall._view.page import build_page
from everycall._wire.conversation import read_message, read_settings

_SHARED = ("system", "tools", "offered", "params", "settings", "attributes", "base_url")
_STRING = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"')
_SHORT_CHARS = 32


class _Messages:
    """The report's table of distinct messages."""

    def __init__(self) -> None:
        self.rows: list[tuple[str, object]] = []
        self._indexes: dict[bytes, int] = {}

    def index(self, api: str, data: bytes) -> int:
        if data not in self._indexes:
            self._indexes[data] = len(self.rows)
            sent = payloads.as_text(data)
            literals = {
                loads(each): n for n, each in enumerate(_STRING.findall(sent)) if len(each) > _SHORT_CHARS
            }
            self.rows.append((sent, _referring(msgspec.to_builtins(read_message(api, data)), literals)))
        return self._indexes[data]


def build_report(queries: Queries, run: Run) -> bytes:
    history, messages = History(), _Messages()
    shared: dict[bytes, int] = {}
    outlines, contents = [], {}
    # A retry has the same previous call as the attempt that it repeats.
    before_failed: dict[str, EarlierCall | None] = {}
    by_response: dict[str | None, str] = {}
    for attempt in queries.attempts(run.id):
        if attempt.call_id in before_failed:
            previous = before_failed.pop(attempt.call_id)
        else:
            previous = history.previous(attempt)
        if attempt.outcome != "ok":
            before_failed[attempt.call_id] = previous
        history.add(attempt)

        content = payloads.details(attempt)
        content["shared"] = {
            name: shared.setdefault(dumps(content.pop(name)), len(shared))
            for name in _SHARED
            if name in content
        }
        if attempt.encoded.messages is not None:
            base = previous.attempt.encoded.messages if previous else None
            content["messages"] = _pack(
                attempt.encoded.messages, base or (), partial(messages.index, attempt.api)
            )
        if previous:
            content["previous"] = history.difference(attempt, previous)
        if earlier_id := by_response.get(read_settings(attempt.api, attempt.encoded.params).continues):
            content["continued"] = {"run_id": run.id, "id": earlier_id}
        if attempt.response_id:
            by_response[attempt.response_id] = attempt.id
        outlines.append(payloads.outline(attempt))
        contents[attempt.id] = content

    timeline = payloads.timeline(run, outlines, queries.steps(run.id), queries.fallback_events(run.id))
    texts = list(map(payloads.as_text, shared))
    data = {"timeline": timeline, "contents": contents, "shared": texts, "messages": messages.rows}
    return build_page(data | {"explanation": explain(queries.attempts(run.id)).to_dict()}).html


def _pack(
    messages: Sequence[bytes], base: Sequence[bytes], index: Callable[[bytes], int]
) -> list[int | list[int]]:
    packed: list[int | list[int]] = []
    places = dict(zip(reversed(base), reversed(range(len(base))), strict=True))
    for message in messages:
        last = packed[-1] if packed else None
        if isinstance(last, list) and last[1] < len(base) and base[last[1]] == message:
            last[1] += 1
        elif message in places:
            packed.append([places[message], places[message] + 1])
        else:
            packed.append(index(message))
    return packed


def _referring(value: object, literals: Mapping[str, int]) -> object:
    """`value` with a reference in place of each string that is among `literals`."""
    if isinstance(value, dict):
        return {name: _referring(each, literals) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_referring(each, literals) for each in value]
    return {"literal": literals[value]} if isinstance(value, str) and value in literals else value
