"""The one place where credentials are removed. Every record, log line and export passes through it.

A credential is found in three ways: it was seen in a request's headers, URL or body fields (`learn`); it
has a well-known shape; or it is the value of a telling name. The `detection` package does the finding. Text
that holds none comes back as the same object.
"""

import base64
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from everycall._records import bigjson, media, screening
from everycall._records.detection import assignments, keywords
from everycall._records.detection.escapes import Span
from everycall._records.detection.learnt import LearntCredentials
from everycall._records.detection.scanning import STEP, Search, replace, scan, search_decoded, utf8
from everycall._records.jsontext import dumps

REDACTED = "[redacted]"
MAX_DEPTH = 64

_NAME = (
    r"(?:(?:api|access|secret|private|subscription|account|functions|encoded_api)[-_ ]?key"
    r"|(?:access|refresh|auth|authorization|session|security|bearer|api|id)[-_]?token"
    r"|secret|password|passwd|authorization|credentials?|connection[-_]?string|cookie)"
)
_SECRET_HEADER = re.compile(r"(?i)(?:key|token|secret|password|authorization|auth|credentials?|cookie)\Z")
# A browser cannot set a websocket's headers, so providers take the key in a subprotocol too.
_SECRET_SUBPROTOCOL = re.compile(r"(?i)(?:key|token|secret|bearer)(?:\.|,\s*)([^\s,]+)")
_SECRET_QUERY = re.compile(rf"(?i)(?:{_NAME}|\Akey|token|\Asig|signature|\Acode|\Aauth)\Z")
# Among a request's settings, unlike in a conversation, a token is a credential unless it is a tokeniser's.
_SECRET_SETTING = re.compile(
    rf"(?i)(?:{_NAME}|(?:\A|(?:\A|[-_])(?:ad|hf|github|iam|jwt|service|user)[-_]?)token)\Z"
)
# Inside these objects of a request's settings, plain names such as "key" hold credentials too.
_CREDENTIAL_OBJECTS = re.compile(r"(?i)(?:headers|authentication|auth|credentials)\Z")

# Only this much of a field's name and value is needed to tell whether it is a secret.
_JUDGED_CHARS = 200


class Redactor:
    """Removes credentials, then applies the user's own `str -> str`. Not for use by two threads at once."""

    def __init__(
        self, custom: Callable[[str], str] | None = None, credentials: LearntCredentials | None = None
    ) -> None:
        self._custom = custom
        self._credentials = LearntCredentials() if credentials is None else credentials

    def with_custom(self, custom: Callable[[str], str] | None) -> "Redactor":
        """A redactor with another function of the user's, which shares what this one learns."""
        return Redactor(custom, self._credentials)

    @property
    def learnt(self) -> int:
        """A count that rises with each new credential. Text redacted at a lower count may still hold one."""
        return self._credentials.count

    def holds_learnt_since(self, data: bytes, count: int) -> bool:
        """Whether text or JSON that was redacted when `learnt` was `count` should be redacted again."""
        return self._credentials.any_since(data, count)

    def learn(self, secret: str) -> None:
        """Remove `secret` from now on, wherever it appears."""
        self._credentials.add(secret)

    def learn_request(self, url: str, headers: Mapping[str, str]) -> None:
        for secret in credentials_in(url, headers):
            self.learn(secret)

    def text(self, text: str) -> str:
        """Redact content: a prompt, a reply, a tool's arguments, an attribute."""
        text = self.label(text)
        return text if self._custom is None else self._custom(text)

    def label(self, text: str) -> str:
        """Remove credentials alone, from text that gives a record its structure: a key, a model, a URL."""
        if len(text) <= STEP and screening.is_clear(utf8(text), self._credentials):
            return text
        return replace(text, spans, REDACTED) if (spans := scan(text, self._find)) else text

    def error(self, text: str) -> str:
        """Redact an error message, where a provider may echo even a short key, or a masked one."""
        echoes: Search = self._credentials.find_echoes
        spans = scan(text, lambda window: self._find(window) + search_decoded(window, echoes))
        text = replace(text, spans, REDACTED)
        return text if self._custom is None else self._custom(text)

    def json(self, data: bytes, *, settings: bool = False) -> bytes:
        """Redact one JSON value, and replace inline media. `settings` are a request's own fields.

        If nothing changes, the result is `data` itself.
        """
        if self._custom is None and not settings and not media.may_be_in(data):
            spans = scan(data, self._find)
            if not spans:
                return data
            if len(data) > bigjson.BIG:
                return replace(data, spans, REDACTED.encode())
        try:
            value = bigjson.loads(data)
        except (ValueError, RecursionError):
            return b'"[unreadable]"'
        clean = self.value(value, settings=settings)
        if clean is value:
            return data
        return bigjson.dumps(clean) if len(data) > bigjson.BIG else dumps(clean)

    def suspects(self, values: Sequence[bytes]) -> Iterable[int]:
        """The indexes of those JSON values that `json` may change. It is far quicker than asking that."""
        return range(len(values)) if self._custom else screening.suspects(values, self._credentials)

    def value(self, value: Any, *, settings: bool = False, depth: int = 0, inside: str = "") -> Any:
        """Redact decoded JSON, found under the key `inside`. What does not change is not copied."""
        if isinstance(value, str):
            if described := media.from_text(value, inside):
                return self.value(described)
            clean = self.text(value)
            return value if clean == value else clean
        if not isinstance(value, dict | list):
            return value
        if depth >= MAX_DEPTH:
            return "[too deep]"
        if isinstance(value, dict):
            return self._object(value, settings, depth, inside)
        items = [self.value(item, settings=settings, depth=depth + 1, inside=inside) for item in value]
        return value if all(new is old for new, old in zip(items, value, strict=True)) else items

    def _object(self, fields: dict[str, Any], settings: bool, depth: int, inside: str) -> dict[str, Any]:
        clean = {}
        for key, item in media.replace_inline(fields, inside).items():
            if isinstance(item, str) and item and settings and _is_credential_setting(key, inside):
                self.learn(item.rpartition(" ")[2])
                item = REDACTED
            elif isinstance(item, str) and _is_secret_field(fields, key, item):
                item = REDACTED
            else:
                item = self.value(item, settings=settings, depth=depth + 1, inside=key)
            clean[self.label(key)] = item
        # A remote tool server names its own credential headers, so any of them may be one.
        headers = clean.get("headers") if settings else None
        if isinstance(headers, dict) and (clean.get("type") == "mcp" or isinstance(clean.get("url"), str)):
            clean["headers"] = dict.fromkeys(headers, REDACTED)
        return fields if all(key in clean and clean[key] is item for key, item in fields.items()) else clean

    def _find(self, window: bytes) -> list[Span]:
        spans = search_decoded(window, self._find_in_decoded)
        # A backslash in or before a credential may be no escape.
        return spans + self._credentials.find(window) if ord("\\") in window else spans

    def _find_in_decoded(self, text: bytes) -> list[Span]:
        return keywords.find(text) + self._credentials.find(text)


def _is_credential_setting(key: str, inside: str) -> bool:
    key, inside = key[-_JUDGED_CHARS:], inside[-_JUDGED_CHARS:]
    return bool(
        _SECRET_SETTING.search(key) or (_CREDENTIAL_OBJECTS.search(inside) and _SECRET_HEADER.search(key))
    )


def _is_secret_field(fields: dict[str, Any], key: str, value: str) -> bool:
    """Whether a field's name gives its value away. A field called "value" is named by its neighbour."""
    if key in ("value", "Value"):
        key = next(
            (fields[each] for each in ("name", "Name", "key", "Key") if isinstance(fields.get(each), str)),
            key,
        )
    return assignments.is_secret_field(utf8(key[-_JUDGED_CHARS:]), utf8(value[:_JUDGED_CHARS]))


def is_credential_header(name: str) -> bool:
    return _SECRET_HEADER.search(name) is not None and "idempotency" not in name.lower()


def credentials_in(url: str, headers: Mapping[str, str]) -> list[str]:
    """The credentials that a request carries in its headers, its query and its URL's user part."""
    found = []
    for name, value in headers.items():
        if name.lower() == "sec-websocket-protocol":
            found += _SECRET_SUBPROTOCOL.findall(value)
        if not is_credential_header(name):
            continue
        scheme, _, rest = value.strip().partition(" ")
        if scheme.startswith("AWS4"):
            # The signature is good for this one request; the key id is what recurs.
            found += re.findall(r"Credential=([^/]+)", rest)
        elif name.lower() == "cookie":
            found += [part for part in re.findall(r"=([^;]+)", value) if len(part) >= 16]
        else:
            found.append(rest.strip() or scheme)
            if scheme.lower() == "basic":
                with suppress(ValueError):
                    user, _, password = base64.b64decode(rest).decode().partition(":")
                    found.append(password or user)
    if "?" in url or "@" in url:
        with suppress(ValueError):
            parts = urlsplit(url)
            if user_part := parts.password or parts.username:
                found += [user_part, unquote(user_part)]
            for pair in parts.query.split("&"):
                for name, value in parse_qsl(pair):
                    if _SECRET_QUERY.search(name):
                        found += [value, pair.partition("=")[2]]
    return found
