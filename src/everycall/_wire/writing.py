"""From an answer or an error to the headers and bytes of a reply, in the form that a request asks for."""

from typing import NamedTuple

from msgspec import structs

from everycall._records.jsontext import dumps
from everycall._wire.answers import Answer, Block, Events, Writer
from everycall._wire.api import ErrorFault, ProviderError
from everycall._wire.apis.registry import api_named
from everycall._wire.framing import DONE, SSE, Framing
from everycall._wire.parsed import Request
from everycall._wire.routes import Route

_JSON = ("content-type", "application/json")


class WrittenReply(NamedTuple):
    headers: list[tuple[str, str]]
    chunks: list[bytes]
    """A stream has one for each event."""


def can_write(request: Request) -> bool:
    """Whether the request is one that text and tool calls can answer. One for embeddings is not."""
    return _writer(request) is not None


def write_reply(request: Request, answer: Answer) -> WrittenReply:
    """A whole reply with the status 200. Raises `ValueError` unless `can_write(request)`."""
    if (writer := _writer(request)) is None:
        raise ValueError(f"No answer can be written for a request to the API {request.api!r}.")
    answer = structs.replace(answer, model=answer.model or request.model or "")
    if not request.streaming:
        return WrittenReply([_JSON, *writer.headers(answer)], [dumps(writer.document(answer, request))])
    framing, events = _framing(request), writer.events(answer, request)
    chunks = [framing.write(event) for event in (*events.preamble, *events.rest)]
    if framing is SSE and api_named(request.api).ends_at_done_mark:
        chunks.append(b"data: " + DONE + b"\n\n")
    return WrittenReply([("content-type", framing.content_type)], chunks)


def write_cut_reply(request: Request, text: str) -> WrittenReply:
    """The start of a reply: a stream up to the event that holds `text`, or the first bytes of a document."""
    if not request.streaming:
        return WrittenReply([_JSON], [b'{"id": "injec'])
    framing, (preamble, rest) = _framing(request), _text_events(request, text)
    end = next((at + 1 for at, event in enumerate(rest) if dumps(text) in dumps(event)), 0)
    chunks = [framing.write(event) for event in (*preamble, *rest[:end])]
    return WrittenReply([("content-type", framing.content_type)], chunks)


def write_error(request: Request, fault: ErrorFault, note: str) -> tuple[int, WrittenReply]:
    """The status and reply of a fault, with `note` after its message.

    In a stream, `stream_error` is an event that comes after a 200 and before any content.
    """
    errors = _route(request).errors or api_named(request.api).errors
    status, code, message = errors.faults[fault]
    error = ProviderError(status, code, f"{message} {note}")
    if fault != "stream_error" or not request.streaming:
        return status, WrittenReply([_JSON, *errors.headers(error)], [dumps(errors.body(error))])
    framing = _framing(request)
    chunks = [*map(framing.write, _text_events(request, note).preamble), errors.event(error)]
    return 200, WrittenReply([("content-type", framing.content_type)], chunks)


def write_stated_error(request: Request, error: ProviderError, text: str) -> WrittenReply:
    """The reply of an error that a provider gave. In a stream with a good status, it comes after `text`."""
    errors = _route(request).errors or api_named(request.api).errors
    if error.status >= 300 or not request.streaming:
        return WrittenReply([_JSON, *errors.headers(error)], [dumps(errors.body(error))])
    # Some APIs repeat a status in the event, where a good one would pass for no error.
    event = errors.event(error._replace(status=errors.faults["stream_error"].status))
    headers, chunks = write_cut_reply(request, text)
    return WrittenReply(headers, [*chunks, event])


def _text_events(request: Request, text: str) -> Events:
    answer = Answer(blocks=(Block("text", text),), model=request.model or "", response_id="injected")
    return writer.events(answer, request) if (writer := _writer(request)) else Events([], [])


def _route(request: Request) -> Route:
    return request.route or api_named(request.api).routes[0]


def _writer(request: Request) -> Writer | None:
    api = api_named(request.api)
    writer = (request.route and request.route.writer) or api.writer
    return writer if api.is_answerable(request) else None


def _framing(request: Request) -> Framing:
    return _route(request).framing or api_named(request.api).framing
