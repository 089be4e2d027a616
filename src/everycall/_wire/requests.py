"""From a request's URL, headers and bytes to its model, history, tools and settings.

The body is decoded once and one level deep: each message and tool stays the JSON that was sent.
"""

from collections.abc import Mapping

from msgspec import structs

from everycall._records.jsontext import dumps
from everycall._wire import repair
from everycall._wire.apis.fields import (
    FIELDS,
    Fields,
    Prompt,
    has_model,
    has_prompt,
    take_model,
    take_streaming,
)
from everycall._wire.apis.registry import APIS, HISTORY_FIELDS
from everycall._wire.compression import decompress
from everycall._wire.decoding import TooManyValues
from everycall._wire.endpoints import Endpoint, locate
from everycall._wire.forms import read_form
from everycall._wire.parsed import MAX_BODY, Incomplete, Request
from everycall._wire.resent import KnownHistory
from everycall._wire.routes import Candidate, Route

_HEAD = 2**16
_SDK_AGENTS = ("OpenAI/", "Anthropic", "google-genai", "cohere/", "mistral-client")


def read_request(
    route: Route,
    url: str,
    headers: Mapping[str, str],
    body: bytes | None,
    *,
    too_large: bool = False,
    tail: bytes | None = None,
    from_sdk: bool = False,
    known: KnownHistory | None = None,
) -> Request | None:
    """Read a request, or return `None` if it is not a model call after all. Never raises.

    `headers` has lower-case names. `body` is `None` if it could not be seen. With `too_large` it is only
    the body's start, and `tail` may give its end, where the openai and anthropic SDKs put the model.
    `from_sdk` says that a provider's SDK is known to have sent the request, whatever its host and headers.
    `known` is a history that the body begins with.
    """
    endpoint = locate(route, url.partition("?")[0])
    fields, incomplete = _read_fields(headers, body, too_large, tail, known)
    if from_sdk:
        endpoint = structs.replace(endpoint, well_known=True)
    for route in endpoint.routes:
        if route.accepts and not route.accepts(Candidate(endpoint, headers, fields)):
            continue
        # An SDK's client also carries its other traffic, so there an unreadable body proves nothing.
        doubt = None if from_sdk else incomplete
        if not route.prompt_fields or _is_model_call(route, endpoint, headers, fields, doubt, body is None):
            break
    else:
        return None

    model = take_model(fields)
    if model is None or (endpoint.model and route.suffix[0] == ":"):
        model = endpoint.model
    streaming = take_streaming(fields, route.streaming)
    try:
        prompt = Prompt() if incomplete else APIS[route.api].read_prompt(fields)
    except TooManyValues:
        prompt, incomplete = Prompt(), "too_large"
    return Request(
        api=route.api,
        route=route,
        provider=endpoint.provider,
        base_url=endpoint.base_url,
        model=model or prompt.model,
        streaming=streaming,
        system_prompt=prompt.system_prompt,
        system=prompt.system,
        messages=prompt.messages,
        tools=prompt.tools,
        max_tokens=prompt.max_tokens,
        params=dumps(fields) if fields and not incomplete else b"{}",
        incomplete=incomplete,
    )


def _read_fields(
    headers: Mapping[str, str],
    body: bytes | None,
    too_large: bool,
    tail: bytes | None,
    known: KnownHistory | None,
) -> tuple[Fields, Incomplete | None]:
    """The body's top-level fields, and why they are not all there."""
    if body is None:
        return {}, "too_large" if too_large else "unparsed"
    if encoding := headers.get("content-encoding"):
        body, tail = decompress(body, encoding, MAX_BODY), None
    if len(body) > MAX_BODY:
        too_large, tail = True, None if encoding else body
    if not body.startswith(b"{") and (form := read_form(headers.get("content-type", ""), body)) is not None:
        return dict(form), "too_large" if too_large else None
    if not too_large:
        try:
            fields = known.read_fields(body) if known else FIELDS.read(repair.valid_utf8(body))
        except TooManyValues:
            tail = body
        else:
            return ({}, "unparsed") if fields is None else (fields, None)
    ends = (repair.close_head(body[:_HEAD]), repair.open_tail((tail or b"")[-_HEAD:]))
    fields = {name: value for end in ends for name, value in (FIELDS.read(end) or {}).items()}
    # The field that the cut fell in shows the body's shape, though its value is lost.
    fields.update({name: [] for name in HISTORY_FIELDS if f'"{name}"'.encode() in body[:_HEAD]})
    return fields, "too_large"


def _is_model_call(
    route: Route,
    endpoint: Endpoint,
    headers: Mapping[str, str],
    fields: Fields,
    incomplete: Incomplete | None,
    unseen: bool,
) -> bool:
    """For a suffix that others use too, any two of: a prompt, a model, a provider's host or SDK."""
    prompted = has_prompt(fields, route.prompt_fields)
    named = has_model(fields) or endpoint.model is not None
    if prompted and named:
        return True
    agent = headers.get("user-agent", "")
    if endpoint.well_known or "anthropic-version" in headers or any(name in agent for name in _SDK_AGENTS):
        return prompted or named or incomplete is not None
    if incomplete == "too_large":
        return prompted or named
    # All that is left to go by when the body was not seen is its type and a provider's usual path.
    return unseen and "json" in headers.get("content-type", "json") and endpoint.base_url.endswith("/v1")
