"""The reply of each injected fault. The request's API writes it in its provider's format."""

from typing import Literal, get_args

from everycall._records.attempts import Source
from everycall._records.jsontext import dumps
from everycall._runtime.interceptors import FakeReply
from everycall._wire.api import ErrorFault
from everycall._wire.apis.registry import api_named
from everycall._wire.parsed import Request

Fault = Literal[ErrorFault, "timeout", "disconnect", "cut_stream"]
FAULTS: tuple[Fault, ...] = get_args(Fault)

_SOURCE: Source = "injected"
_JSON = ("content-type", "application/json")


def fault_reply(fault: Fault, request: Request) -> FakeReply:
    """In a stream, `cut_stream` breaks after some text, and `stream_error` before any."""
    if fault == "timeout" or fault == "disconnect":
        return FakeReply(_SOURCE, failure=fault)
    api = api_named(request.api)
    route = request.route or api.routes[0]
    errors, framing = route.errors or api.errors, route.framing or api.framing
    stream_headers = [("content-type", framing.content_type)]
    start = (route.start_stream or api.start_stream)(request.model or "", "This answer is cut sh")
    preamble = [framing.write(event) for event in start.preamble]
    if fault == "cut_stream":
        if not request.streaming:
            return FakeReply(_SOURCE, 200, [_JSON], [b'{"id": "injec'], "disconnect")
        return FakeReply(
            _SOURCE, 200, stream_headers, [*preamble, *map(framing.write, start.content)], "disconnect"
        )
    error = errors.faults[fault]
    error = error._replace(message=f"{error.message} (Injected by everycall.)")
    if fault == "stream_error" and request.streaming:
        return FakeReply(_SOURCE, 200, stream_headers, [*preamble, errors.event(error)])
    return FakeReply(_SOURCE, error.status, [_JSON, *errors.headers(error)], [dumps(errors.body(error))])
