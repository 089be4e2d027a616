"""The one place where credentials are removed. Every record, log line and export passes through it.

A credential is found in three ways: it was seen in a request's headers, URL or body fields (`learn`); it
has a well-known shape; or it is the value of a field with a telling name. JSON that shows none of the
`hints` of these is passed on as it is, undecoded.
"""

import base64
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from everycall._records import hints, media
from everycall._records.jsontext import dumps, loads

REDACTED = "[redacted]"
MAX_DEPTH = 64
_MAX_SECRETS = 64
# Placeholder keys such as "EMPTY", "ollama" or "anything" are also words, so content keeps them.
_WORDLIKE = re.compile(r".{,7}|[a-z]{,12}")

_NAME = (
    r"(?:(?:api|access|secret|private|subscription|account|functions|encoded_api)[-_ ]?key"
    r"|(?:access|refresh|auth|authorization|session|security|bearer|api|id)[-_]?token"
    r"|secret|password|passwd|authorization|credentials?|connection[-_]?string|cookie)"
)
_SECRET_FIELD = re.compile(rf"(?i){_NAME}\Z")
_SECRET_HEADER = re.compile(r"(?i)(?:key|token|secret|password|authorization|auth|credentials?|cookie)\Z")
_SECRET_QUERY = re.compile(rf"(?i)(?:{_NAME}|\Akey|token|\Asig|signature|\Acode|\Aauth)\Z")
# Among a request's settings, unlike in a conversation, a token is a credential unless it is a tokeniser's.
_SECRET_SETTING = re.compile(r"(?i)(?:\A|(?:\A|[-_])(?:ad|hf|github|iam|jwt|service|user)[-_]?)token\Z")
# Inside these objects of a request's settings, plain names such as "key" hold credentials too.
_CREDENTIAL_OBJECTS = re.compile(r"(?i)(?:headers|authentication|auth|credentials)\Z")

_SHAPES = re.compile(
    r"(?<![A-Za-z0-9])(?:"
    r"sk-(?=[\w-]{0,200}[0-9A-Z*])[\w*-]{16,}"
    r"|(?:gsk_|hf_|r8_|gh[pousr]_|xai-|pplx-|csk-)[A-Za-z0-9]{20,}"
    r"|(?:nvapi-|github_pat_|xox[abprs]-)[\w-]{20,}"
    r"|[sr]k_(?:live|test)_[A-Za-z0-9]{16,}|AIza[\w-]{30,}|ya29\.[\w.-]{20,}|A[KS]IA[A-Z0-9]{16}"
    r"|(?:ABSK|bedrock-api-key-)[A-Za-z0-9+/=]{40,}"
    r"|eyJ[\w-]{8,4096}\.eyJ[\w-]{8,}\.[\w-]*"
    r")"
    r"|-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----(?:[A-Za-z0-9+/=\s]|\\+[rn])*"
    r"(?:-----END [A-Z ]{0,20}KEY-----)?",
    re.ASCII,
)
_MASKED = re.compile(r"\bsk-[\w-]{0,15}\*{3,}[\w*-]*")
# In these, the groups are kept and the rest is the credential.
_INTRODUCED = re.compile(
    r"(\bbearer )(?=[\w.~+/=-]{0,200}[0-9])[\w.~+/=-]{16,}|(://)[^\s/:@\"'\\]{0,256}:[^\s/@\"'\\]{1,256}(?=@)",
    re.ASCII | re.IGNORECASE,
)
_LABELLED = re.compile(
    rf"({_NAME})(?:"
    r"(\\{0,8}[\"'] ?[:=] ?\\{0,8}\")(?:[^\"\\]|\\{1,8}[^\"\\])++"
    r"|(' ?: ?')[^'\n]+"
    r"|(: basic )[A-Za-z0-9+/=]{8,}"
    r"|( ?[:=] ?[\"']?)(?=[\w+/=-]{0,200}[0-9])[\w+/=-]{16,}"
    rf")|([?&](?:[\w-]{{0,20}}(?:{_NAME}|signature)|key|token|sig)=)[^\s&\"'\\<>]+",
    re.ASCII | re.IGNORECASE,
)


class Redactor:
    """Removes credentials, then applies the user's own `str -> str`. Not for use by two threads at once."""

    def __init__(self, custom: Callable[[str], str] | None = None) -> None:
        self._custom = custom
        self._secrets: dict[str, None] = {}
        self._needles: tuple[bytes, ...] = ()
        self._distinctive: list[str] = []

    @property
    def known(self) -> int:
        """How many secrets it remembers. Each new one may be in text that was redacted earlier."""
        return len(self._secrets)

    def learn(self, secret: str) -> None:
        if len(secret) < 4 or secret in self._secrets:
            return
        if len(self._secrets) >= _MAX_SECRETS:
            del self._secrets[next(iter(self._secrets))]
        self._secrets[secret] = None
        distinctive = (each for each in self._secrets if not _WORDLIKE.fullmatch(each))
        self._distinctive = sorted(distinctive, key=len, reverse=True)
        # The part before any character that JSON may escape is enough to send a text the slow way.
        starts = (re.split(r"[^ !#-.0-\[\]-~]", each, maxsplit=1)[0] for each in self._distinctive)
        self._needles = tuple(start.encode() for start in starts)

    def learn_request(self, url: str, headers: Mapping[str, str]) -> None:
        for secret in credentials_in(url, headers):
            self.learn(secret)

    def text(self, text: str) -> str:
        """Redact content: a prompt, a reply, an attribute."""
        text = self.label(text)
        return text if self._custom is None else self._custom(text)

    def label(self, text: str) -> str:
        """Remove credentials alone, from text that gives a record its structure: a key, a model, a URL."""
        for secret in self._distinctive:
            text = text.replace(secret, REDACTED)
        data = text.encode("utf-8", "replace")
        if hints.has_shape(data):
            text = _INTRODUCED.sub(_keep_groups, _SHAPES.sub(REDACTED, text))
        return _LABELLED.sub(_keep_groups, text) if hints.has_label(data) else text

    def error(self, text: str) -> str:
        """Redact an error message, where a provider may echo even a short key, or a masked one."""
        for secret in self._secrets:
            head, tail = re.escape(secret[:3]), re.escape(secret[-4:])
            if secret[-4:] in text:
                text = re.sub(rf"(?:{head}[\w-]{{0,20}})?(?:\*{{3,200}}|\.\.\.){tail}\b", REDACTED, text)
            if secret not in self._distinctive and secret in text:
                text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", REDACTED, text)
        return self.text(_MASKED.sub(REDACTED, text) if "***" in text else text)

    def json(self, data: bytes, *, settings: bool = False) -> bytes:
        """Redact one JSON value, and replace inline media. `settings` are a request's own fields."""
        if self._custom is None and not self.suspects(data):
            return data
        try:
            value = loads(data)
        except (ValueError, RecursionError):
            return b'"[unreadable]"'
        return dumps(self.value(value, settings=settings))

    def value(self, value: Any, *, settings: bool = False, depth: int = 0, inside: str = "") -> Any:
        """Redact decoded JSON."""
        if isinstance(value, str):
            described = media.from_text(value, inside)
            return self.text(value) if described is None else self.value(described)
        if not isinstance(value, dict | list):
            return value
        if depth >= MAX_DEPTH:
            return "[too deep]"
        if isinstance(value, list):
            return [self.value(item, settings=settings, depth=depth + 1, inside=inside) for item in value]
        named = _SECRET_FIELD
        if settings:
            named = _SECRET_HEADER if _CREDENTIAL_OBJECTS.search(inside) else _SECRET_SETTING
        clean = {}
        for key, item in media.replace_inline(value, inside).items():
            name = self.label(key)
            if isinstance(item, str) and item and (named.search(key) or _SECRET_FIELD.search(key)):
                clean[name] = REDACTED
                if settings:
                    self.learn(item.rpartition(" ")[2])
            else:
                clean[name] = self.value(item, settings=settings, depth=depth + 1, inside=key)
        # A remote tool server names its own credential headers, so any of them may be one.
        headers = clean.get("headers") if settings else None
        if isinstance(headers, dict) and (clean.get("type") == "mcp" or isinstance(clean.get("url"), str)):
            clean["headers"] = dict.fromkeys(headers, REDACTED)
        return clean

    def suspects(self, data: bytes) -> bool:
        """False if this JSON surely holds no credential and no media."""
        for needle in self._needles:
            # `in` first tries the needle as a number, which costs more than the search.
            if data.find(needle) >= 0:
                return True
        return hints.in_json(data)


def _keep_groups(match: re.Match[str]) -> str:
    return "".join(match.groups("")) + REDACTED


def is_credential_header(name: str) -> bool:
    return _SECRET_HEADER.search(name) is not None and "idempotency" not in name.lower()


def credentials_in(url: str, headers: Mapping[str, str]) -> list[str]:
    """The credentials that a request carries in its headers, its query and its URL's user part."""
    found = []
    for name, value in headers.items():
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
