"""From a request's URL, headers and bytes to its model, history, tools and settings.

The body is decoded once and one level deep: each message and tool stays the JSON that was sent.
"""

from collections.abc import Mapping

from everycall._records.jsontext import dumps
from everycall._wire import mending, routes
from everycall._wire.compression import decompress
from everycall._wire.endpoints import Endpoint, locate
from everycall._wire.forms import read_form
from everycall._wire.parsed import MAX_BODY, Request
from everycall._wire.prompts import FIELDS, READERS, Fields, Prompt
from everycall._wire.routes import Route
from everycall._wire.shapes import TooManyValues

_HEAD = 2**16
_SDK_AGENTS = ("OpenAI/", "Anthropic", "google-genai")
_NO_PROMPT: Prompt = (None, None, None, None)


def read_request(
    route: Route,
    url: str,
    headers: Mapping[str, str],
    body: bytes | None,
    *,
    too_large: bool = False,
    tail: bytes | None = None,
) -> Request | None:
    """Read a request, or return `None` if it is not a model call after all. Never raises.

    `headers` has lower-case names. `body` is `None` if it could not be seen. With `too_large` it is only
    the body's start, and `tail` may give its end, where the openai and anthropic SDKs put the model.
    """
    endpoint = locate(route, url)
    fields, incomplete = _read_fields(headers, body, too_large, tail)
    api = endpoint.api
    if route.marks:
        if not _is_model_call(route, endpoint, headers, fields, incomplete, unseen=body is None):
            return None
        if api is routes.EMBEDDINGS and "prompt" in fields:
            api = routes.OTHER
    elif route is routes.INVOKE or route is routes.INVOKE_STREAM:
        if not (endpoint.well_known or "anthropic_version" in fields or _is_bedrock_model(endpoint, headers)):
            return None
        if "anthropic." in (endpoint.model or "") or "anthropic_version" in fields:
            api = routes.OTHER if "prompt" in fields else routes.MESSAGES
    elif route is routes.PREDICT and not (
        endpoint.well_known or "/publishers/" in url or "x-goog-api-client" in headers
    ):
        return None

    model = fields.pop("model", None)
    if type(model) is not str or not model or (endpoint.model and route.suffix[0] == ":"):
        model = endpoint.model
    stream = fields.pop("stream", None)
    if stream is None:
        streaming = route.streaming or (api is routes.OTHER and fields.get("stream_format") == "sse")
    else:
        streaming = stream is True or stream == "true"
    try:
        prompt = _NO_PROMPT if incomplete else READERS[api](fields)
    except TooManyValues:
        prompt, incomplete = _NO_PROMPT, "too_large"
    system_prompt, messages, tools, max_tokens = prompt
    return Request(
        api=api,
        provider=endpoint.provider,
        base_url=endpoint.base_url,
        model=model,
        streaming=streaming,
        system_prompt=system_prompt,
        messages=messages,
        tools=tools,
        max_tokens=max_tokens,
        params=dumps(fields) if fields and not incomplete else b"{}",
        incomplete=incomplete,
    )


def _read_fields(
    headers: Mapping[str, str], body: bytes | None, too_large: bool, tail: bytes | None
) -> tuple[Fields, str | None]:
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
            fields = FIELDS.read(mending.valid_utf8(body))
        except TooManyValues:
            tail = body
        else:
            return ({}, "unparsed") if fields is None else (fields, None)
    ends = (mending.close_head(body[:_HEAD]), mending.open_tail((tail or b"")[-_HEAD:]))
    fields = {name: value for end in ends for name, value in (FIELDS.read(end) or {}).items()}
    # The field that the cut fell in shows the body's shape, though its value is lost.
    fields.update({name: [] for name in ("messages", "input") if f'"{name}"'.encode() in body[:_HEAD]})
    return fields, "too_large"


def _is_model_call(
    route: Route,
    endpoint: Endpoint,
    headers: Mapping[str, str],
    fields: Fields,
    incomplete: str | None,
    *,
    unseen: bool,
) -> bool:
    """For a suffix that others use too, any two of: a prompt, a model, a provider's host or SDK."""
    prompted = False
    for mark in route.marks:
        if mark in fields and (mark != "messages" or type(fields[mark]) is list):
            prompted = True
            break
    named = type(fields.get("model")) is str or endpoint.model is not None
    if prompted and named:
        return True
    agent = headers.get("user-agent", "")
    if endpoint.well_known or "anthropic-version" in headers or any(name in agent for name in _SDK_AGENTS):
        return prompted or named or incomplete is not None
    if incomplete == "too_large":
        return prompted or named
    # All that is left to go by when the body was not seen is its type and a provider's usual path.
    return unseen and "json" in headers.get("content-type", "json") and endpoint.base_url.endswith("/v1")


def _is_bedrock_model(endpoint: Endpoint, headers: Mapping[str, str]) -> bool:
    model = endpoint.model or ""
    return "." in model or model.startswith("arn:") or "amz-sdk-request" in headers
