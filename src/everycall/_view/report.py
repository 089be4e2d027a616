"""One run as one offline HTML file.

An agent resends its history with every call, so the file is packed to grow with what was new:

- `texts` holds each distinct message, system prompt, tool list and set of parameters once, as JSON text.
- An attempt's `shared` maps a field's name to its place in `texts`.
- Each item of its `messages` is a place in `texts`, or [from, to]: a slice of its previous call's messages.
"""

from collections.abc import Sequence

from everycall._records.jsontext import dumps
from everycall._records.runs import Run
from everycall._store.queries import Queries
from everycall._view import shapes
from everycall._view.history import Call, History
from everycall._view.page import build_page

_SHARED = ("system_prompt", "tools", "params", "attributes", "base_url")


def build_report(queries: Queries, run: Run) -> bytes:
    history = History()
    texts: dict[bytes, int] = {}
    outlines, contents = [], {}
    # A retry has the same previous call as the attempt that it repeats.
    before_failed: dict[str, Call | None] = {}
    for attempt in queries.attempts(run.id):
        if attempt.call_id in before_failed:
            previous = before_failed.pop(attempt.call_id)
        else:
            previous = history.previous(attempt)
        if attempt.outcome != "ok":
            before_failed[attempt.call_id] = previous
        history.add(attempt)

        content = shapes.content(attempt)
        content["shared"] = {
            name: texts.setdefault(dumps(content.pop(name)), len(texts))
            for name in _SHARED
            if name in content
        }
        if attempt.encoded.messages is not None:
            base = previous.attempt.encoded.messages if previous else None
            content["messages"] = _pack(attempt.encoded.messages, base or (), texts)
        if previous:
            content["previous"] = history.difference(attempt, previous)
        outlines.append(shapes.outline(attempt))
        contents[attempt.id] = content

    timeline = shapes.timeline(run, outlines, queries.steps(run.id), queries.fallback_events(run.id))
    data = {"timeline": timeline, "contents": contents, "texts": list(map(shapes.as_text, texts))}
    return build_page(data).html


def _pack(messages: Sequence[bytes], base: Sequence[bytes], texts: dict[bytes, int]) -> list[int | list[int]]:
    packed: list[int | list[int]] = []
    places = dict(zip(reversed(base), reversed(range(len(base))), strict=True))
    for message in messages:
        last = packed[-1] if packed else None
        if isinstance(last, list) and last[1] < len(base) and base[last[1]] == message:
            last[1] += 1
        elif message in places:
            packed.append([places[message], places[message] + 1])
        else:
            packed.append(texts.setdefault(message, len(texts)))
    return packed
