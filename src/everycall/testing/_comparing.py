"""Whether two requests match, and how they differ if they do not. Both are compared leaf by leaf."""

import json
import re
import unicodedata
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import Any

from everycall._records.formats import printable
from everycall._wire.apis.equivalence import canonical
from everycall.testing._file import Asked

_MASK = "<ignored>"
_EMPTY = ("null", '""', "[]", "{}")
_SHORTEST_ECHO = 4
_SHOWN_FIELDS = 8
_SHOWN_CHARACTERS = 160
Fields = dict[str, str]
"""Each leaf of a request as JSON, by its path, such as `messages[0].content`."""


def fields_of(asked: Asked, ignore: Sequence[re.Pattern[str]], ignore_fields: Sequence[str] = ()) -> Fields:
    """Requests match if these are equal. The model is never masked: dates tell its versions apart."""
    body = canonical(asked.body)
    if isinstance(body, dict) and body.get("model") == asked.model:
        body = {name: value for name, value in body.items() if name != "model"}
    for path in ignore_fields:
        body = _without(body, path.split("."))
    fields = dict(_leaves(body, "", ignore))
    if asked.api:
        # The history repeats earlier replies, and one that was written anew may have other empty fields.
        fields = {
            path: leaf
            for path, leaf in fields.items()
            if leaf not in _EMPTY or not path.startswith("messages[")
        }
    return {"(endpoint)": _json(asked.endpoint), "(model)": _json(asked.model)} | fields


def _without(value: Any, path: list[str]) -> Any:
    """Remove the field at `path`, in every item of any list on the way. An object left empty goes too."""
    if isinstance(value, list):
        return [_without(item, path) for item in value]
    name, *rest = path
    if not isinstance(value, dict) or name not in value:
        return value
    others = {key: item for key, item in value.items() if key != name}
    inner = _without(value[name], rest) if rest else {}
    return others if inner == {} else others | {name: inner}


def _leaves(value: Any, path: str, ignore: Sequence[re.Pattern[str]]) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict) and value:
        for name, item in value.items():
            step = f".{name}" if name.isidentifier() else f"[{_json(name)}]"
            yield from _leaves(item, (path + step).removeprefix("."), ignore)
    elif isinstance(value, list) and value:
        for at, item in enumerate(value):
            yield from _leaves(item, f"{path}[{at}]", ignore)
    else:
        if isinstance(value, str):
            value = _masked(unicodedata.normalize("NFC", value), ignore)
        yield path, _json(int(value) if isinstance(value, float) and value.is_integer() else value)


def masked_values(recorded: Fields, sent: Fields, ignore: Sequence[re.Pattern[str]]) -> dict[str, str]:
    """What now stands for each recorded text that a pattern masks, given two matching requests, unmasked."""
    found: dict[str, set[str]] = {}
    for path in recorded.keys() & sent.keys():
        if recorded[path].startswith('"') and sent[path].startswith('"'):
            old, new = json.loads(recorded[path]), json.loads(sent[path])
            for pattern in ignore:
                for was, now in zip(pattern.finditer(old), pattern.finditer(new), strict=False):
                    found.setdefault(was[0], set()).add(now[0])
                old, new = _masked(old, [pattern]), _masked(new, [pattern])
    # A short text may stand in a reply by chance, and one that has become two things cannot be followed.
    return {was: now.pop() for was, now in found.items() if len(was) >= _SHORTEST_ECHO and len(now) == 1}


def _masked(text: str, ignore: Sequence[re.Pattern[str]]) -> str:
    for pattern in ignore:
        text = pattern.sub(lambda found: found[0] and _MASK, text)
    return text


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _changed(recorded: Fields, sent: Fields) -> list[str]:
    return [path for path in sent | recorded if recorded.get(path) != sent.get(path)]


def distance(recorded: Fields, sent: Fields) -> float:
    """A field that only one has counts 1; one that differs, less the more alike its values are."""
    total = 0.0
    for path in _changed(recorded, sent):
        old, new = _excerpts(recorded.get(path, ""), sent.get(path, ""))
        total += 1.01 - SequenceMatcher(None, old, new).ratio()
    return total


def difference(recorded: Fields, sent: Fields) -> str:
    changed = _changed(recorded, sent)
    lines = []
    for path in changed[:_SHOWN_FIELDS]:
        old, new = _excerpts(recorded.get(path, "(absent)"), sent.get(path, "(absent)"))
        lines += [f"  {path}", f"    - recorded: {old}", f"    + sent:     {new}"]
    if len(changed) > _SHOWN_FIELDS:
        lines.append(f"  and {len(changed) - _SHOWN_FIELDS} more fields")
    return "\n".join(map(printable, lines))


def _excerpts(old: str, new: str) -> Iterator[str]:
    """Each text, shortened to the part around their first difference."""
    is_long = max(len(old), len(new)) > _SHOWN_CHARACTERS
    alike = next((at for at, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), 0)
    start = max(0, alike - _SHOWN_CHARACTERS // 3) if is_long else 0
    end = start + _SHOWN_CHARACTERS
    return ("..." * (start > 0) + text[start:end] + "..." * (len(text) > end) for text in (old, new))
