"""The request that would send a recorded attempt again, and the helpers with which each `Api` writes one.

An `Api`'s `write_request` is the inverse of its `read_prompt`. Headers and the URL's query are not recorded,
so a request has only those that its API needs.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple
from urllib.parse import quote, urlsplit

import msgspec
from msgspec import Raw

from everycall._records.attempts import Attempt
from everycall._records.jsontext import dumps, loads
from everycall._wire.endpoints import provider_of


class Key(NamedTuple):
    """How a request is authorised."""

    variable: str
    """The environment variable that usually holds the key."""
    header: str = "Authorization"
    prefix: str = "Bearer "


class Resend(NamedTuple):
    path: str
    """What follows the attempt's `base_url`."""
    body: bytes
    key: Key | None
    headers: Mapping[str, str] = {}
    query: Mapping[str, str] = {}
    """For each parameter that the URL needs, the environment variable that holds its value."""


BEDROCK_KEY = Key("AWS_BEARER_TOKEN_BEDROCK")
VERTEX_KEY = Key("GOOGLE_ACCESS_TOKEN")
_KEY_NAMES = {"google": "GEMINI", "x-ai": "XAI", "moonshotai": "MOONSHOT", "voyageai": "VOYAGE"}


def body(attempt: Attempt, **fields: object) -> bytes:
    """Those of these fields that are not `None`, and the attempt's `params` with their numbers untouched."""
    try:
        params = msgspec.json.decode(attempt.encoded.params, type=dict[str, Raw])
    except (msgspec.DecodeError, UnicodeError):
        params = loads(attempt.encoded.params)
    members = {name: value for name, value in fields.items() if value is not None}
    members |= {name: value for name, value in params.items() if name not in members}
    # A member at a time, since `dumps` can write a lone surrogate only where there is no `Raw` beside it.
    return b"{%s}" % b",".join(dumps(name) + b":" + dumps(value) for name, value in members.items())


def items(parts: Sequence[bytes] | None) -> list[Raw] | None:
    return list(map(Raw, parts)) if parts else None


def inputs(attempt: Attempt) -> Raw | list[Raw] | None:
    """The history, for an API that takes one bare string as well as a list."""
    found = items(attempt.encoded.messages)
    return found[0] if found and len(found) == 1 and bytes(found[0]).startswith(b'"') else found


def usual_fields(attempt: Attempt) -> dict[str, object]:
    return {
        "model": attempt.model,
        "stream": attempt.streaming or None,
        "tools": items(attempt.encoded.tools),
    }


def has_only_messages(attempt: Attempt) -> bool:
    """Whether each item of the history has a role, as opposed to being another field that was kept there."""
    return all(isinstance(each, dict) and "role" in each for each in attempt.messages or ())


def model_in_path(attempt: Attempt) -> str:
    return quote(attempt.model or "", safe="@", errors="replace")


def in_openai_style(attempt: Attempt, path: str, data: bytes) -> Resend:
    """Many providers speak OpenAI's APIs, and each must be sent its own key."""
    provider, base = attempt.provider or "", attempt.base_url or ""
    if provider == "azure" or "/openai/deployments/" in base:
        query = {} if base.endswith("/v1") else {"api-version": "OPENAI_API_VERSION"}
        return Resend(path, data, Key("AZURE_OPENAI_API_KEY", "api-key", ""), query=query)
    return Resend(path, data, key_of(attempt, Key("OPENAI_API_KEY")))


def key_of(attempt: Attempt, usual: Key) -> Key:
    """The API's usual key, under the provider's own variable if the host is a well-known provider's."""
    provider, base = attempt.provider or "", attempt.base_url or ""
    if provider == "aws":
        return BEDROCK_KEY
    if "/projects/" in base and "/locations/" in base:
        return VERTEX_KEY
    if not (known := provider_of(urlsplit(base).hostname or "")):
        return usual
    return usual._replace(variable=f"{_KEY_NAMES.get(known, known.upper().replace('-', '_'))}_API_KEY")
