"""A request as a replay file holds it: what it means, apart from how it was sent."""

import hashlib
import re
from email.parser import BytesHeaderParser
from typing import Any
from urllib.parse import parse_qs, urlsplit

from everycall._records.attempts import Attempt
from everycall._records.jsontext import loads
from everycall._records.redaction import Redactor
from everycall._runtime.interceptors import Interception
from everycall._wire.apis.registry import HISTORY_FIELDS
from everycall._wire.compression import decompress
from everycall._wire.parsed import MAX_BODY, Request
from everycall.testing._file import Asked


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
