"""What a request means, apart from how it was sent; and how two requests differ."""

import hashlib
import json
import re
import unicodedata
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from email.parser import BytesHeaderParser
from typing import Any
from urllib.parse import parse_qs, urlsplit

from everycall._records.attempts import Attempt
from everycall._records.jsontext import loads
from everycall._records.redaction import Redactor
from everycall._runtime.interceptors import Interception
from everycall._wire.apis.equivalence import canonical
from everycall._wire.apis.registry import HISTORY_FIELDS
from everycall._wire.compression import decompress
from everycall._wire.parsed import MAX_BODY, Request
from everycall.testing._file import Asked

_MASK = "<ignored>"
_EMPTY = ("null", '""', "[]", "{}")
_SHORTEST_ECHO = 4
_SHOWN_FIELDS = 8
_SHOWN_CHARACTERS = 160

Fields = dict[str, str]
"""Each leaf of a request as JSON, by its path, such as `messages[0].content`."""


def describe(request: Interception, redactor: Redactor) -> Asked:
    """The request as a file holds it: without headers, port, query, credentials or media."""
    redactor.learn_request(request.url, request.headers)
    return redacted(as_sent(request), redactor)


def as_sent(request: Interception) -> Asked:
    """The request with its own body, not yet redacted."""
    # Of the query only this changes the reply: Gemini streams in another format without it.
    alt = "".join(f"?alt={value}" for value in parse_qs(urlsplit(request.url).query).get("alt", ()))
    return Asked(_bare(request.url), request.route.suffix + alt, request.parsed.model, _body(request))


def as_stored(request: Interception) -> Asked:
    """The request as `of_attempt` would give it once it was stored, not yet redacted."""
    call = request.parsed
    messages, tools = ([loads(bytes(part)) for part in parts or ()] for parts in (call.messages, call.tools))
    return _stored(call, loads(call.params), tools, messages)


def of_attempt(attempt: Attempt) -> Asked:
    """What a store has kept of a request."""
    return _stored(attempt, attempt.params, attempt.tools, attempt.messages or [])


def _stored(call: Request | Attempt, params: dict[str, Any], tools: list[Any], messages: list[Any]) -> Asked:
    prompt = {
        "stream": call.streaming,
        "system_prompt": call.system_prompt,
        "tools": tools,
        "messages": messages,
    }
    return Asked(_bare(call.base_url or ""), call.api, call.model, params | prompt, call.api)


def _bare(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.hostname}{parts.path}"


def redacted(asked: Asked, redactor: Redactor) -> Asked:
    body = asked.body
    if isinstance(body, dict):
        history = {name: body[name] for name in HISTORY_FIELDS if name in body}
        settings = {name: body[name] for name in sorted(body) if name not in history}
        body = redactor.value(settings, settings=True) | redactor.value(history)
    else:
        body = redactor.value(body)
    model = asked.model and redactor.label(asked.model)
    return Asked(redactor.label(asked.url), redactor.label(asked.endpoint), model, body, asked.api)


def _body(request: Interception) -> Any:
    data = decompress(request.body, request.headers.get("content-encoding", ""), MAX_BODY)
    if found := re.search(r'(?i)^multipart/.*boundary="?([^";\s]+)', request.headers.get("content-type", "")):
        return _form(data, found[1].encode())
    try:
        return loads(data)
    except (ValueError, RecursionError):
        return _digest(data)


def _form(data: bytes, boundary: bytes) -> dict[str, Any]:
    """A file's name is left out, being often a temporary one."""
    fields: dict[str, list[Any]] = {}
    for part in (b"\r\n" + data).split(b"\r\n--" + boundary)[1:-1]:
        head, _, content = part.partition(b"\r\n\r\n")
        headers = BytesHeaderParser().parsebytes(head.lstrip())
        name = str(headers.get_param("name", "", "content-disposition"))
        is_file = headers.get_filename() is not None or b"\0" in content
        fields.setdefault(name, []).append(_digest(content) if is_file else content.decode(errors="replace"))
    return {name: values[0] if len(values) == 1 else values for name, values in fields.items()}


def _digest(data: bytes) -> dict[str, Any]:
    return {"size": len(data), "sha256": hashlib.sha256(data).hexdigest()}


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
    return "\n".join(map(visible, lines))


def visible(text: str) -> str:
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def _excerpts(old: str, new: str) -> Iterator[str]:
    """Each text, shortened to the part around their first difference."""
    is_long = max(len(old), len(new)) > _SHOWN_CHARACTERS
    alike = next((at for at, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), 0)
    start = max(0, alike - _SHOWN_CHARACTERS // 3) if is_long else 0
    end = start + _SHOWN_CHARACTERS
    return ("..." * (start > 0) + text[start:end] + "..." * (len(text) > end) for text in (old, new))
