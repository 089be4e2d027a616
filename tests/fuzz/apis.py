"""Every API's readers: of requests, of replies and streams, and of the conversation.

An input is a byte of flags and a path on its first line, a request's body on its second, and then the reply.
"""

import base64
import json
import math
from contextlib import nullcontext

import msgspec
from msgspec import structs

from everycall._prices import Prices, estimate_input_tokens, estimate_output_tokens
from everycall._records.attempts import Attempt, Encoded, Usage
from everycall._records.jsontext import dumps
from everycall._wire import conversation, eventstream, fetched, routes
from everycall._wire.answers import Answer, Block
from everycall._wire.apis.registry import APIS
from everycall._wire.framing import Splitter
from everycall._wire.judges import StreamJudge, failure_in_body
from everycall._wire.layout import answer_of
from everycall._wire.replies import read_reply
from everycall._wire.requests import read_request
from everycall._wire.results import ResultSplitter
from everycall._wire.writing import can_write, write_error, write_reply
from tests.fuzz import exchanges
from tests.support import corpus
from tests.wire import invariants, samples

CUT, FAILED, TOO_LARGE, IN_FRAMES, FORM = 1, 2, 4, 8, 16
_PRICES, _PRICED_AT = Prices(None), 1_780_000_000.0
_HOST = "https://api.openai.com"
_LONGEST_SEED = 4000
ANSWER = Answer(
    blocks=(
        Block("reasoning", "Hm", signature="c2ln"),
        Block("text", samples.TEXT),
        Block("tool_call", '{"city":"Oslo"}', "weather", "c1"),
    ),
    usage=Usage(1000, 120, 900, 10, 20),
)


def pack(path, request, reply, flags=0):
    if frames := list(eventstream.decode(reply)):
        reply, flags = b"".join(map(_frame_as_line, frames)), flags | IN_FRAMES
    return b"%c%b\n%b\n%b" % (64 + flags, path.encode(), samples.encode(request).replace(b"\n", b" "), reply)


def _frame_as_line(frame):
    """No change would leave a frame's checksums right. So it is changed as a line, and framed after."""
    name = frame.headers.get(":event-type") or frame.headers.get(":exception-type", "")
    payload = base64.b64decode(json.loads(frame.payload)["bytes"]) if name == "chunk" else frame.payload
    return b"%b %b\n" % (name.encode(), payload.replace(b"\n", b" "))


def _line_as_frame(line):
    name, _, payload = line.partition(b" ")
    if name == b"chunk":
        return samples.invoke_frames(payload)[0]
    name = name[:100].decode(errors="replace")
    return eventstream.encode_event(name, payload, exception=name.endswith("Exception"))


def _path_of(url):
    return "/" + url.split("/", 3)[3]


def seeds():
    found = [pack(_path_of(each.url), samples.ASK | {"input": "Hi"}, each.body) for each in samples.SAMPLES]
    found += [pack(path, body, samples.encode(reply)) for path, body, reply in exchanges.WITH_REPLIES]
    found.append(pack("/v1/audio/transcriptions", exchanges.FORM, b'{"text": "Hi"}', FORM))
    for path, body in exchanges.REQUESTS:
        for stream in (False, True):
            request = samples.ask(_HOST + path, asked := body | {"stream": stream}, from_sdk=True)
            assert request, path
            found.append(pack(path, asked, b"".join(write_reply(request, ANSWER).chunks)))
        status, error = write_error(request, "stream_error", "")
        found.append(pack(path, asked, b"".join(error.chunks), FAILED * (status != 200)))
    return found


def recorded_seeds():
    """Real traffic, where it is at hand."""
    real = (*corpus.load(), *corpus.load("../wire-more/*.jsonl"))
    short = [each for each in real if len(each.request_body + each.body) < _LONGEST_SEED]
    return [
        pack(_path_of(each.url), each.request_body, each.body, FAILED * (each.status >= 400))
        for each in short
    ]


def check(data):
    """Returns the request that was read, if it is a model call."""
    flags, (path, sent, body) = sum(data[:1]), [*data[1:].split(b"\n", 2), b"", b""][:3]
    path = "/" + path.decode(errors="replace").removeprefix("/")
    if flags & IN_FRAMES:
        body = b"".join(map(_line_as_frame, body.splitlines()))
    if (route := routes.match("POST", path)) is None:
        return _check_fetch(path, body)
    headers = {"content-type": "multipart/form-data; boundary=b"} if flags & FORM else {}
    sent = sent.replace(b"\r ", b"\r\n") if flags & FORM else sent
    request = read_request(route, _HOST + path, headers, sent, from_sdk=True)
    if request is not None:
        check_exchange(request, 500 if flags & FAILED else 200, body, flags)
        _check_judges(request, body)
    return request


def check_exchange(request, status, body, flags=0):
    """What is read is sound, can be priced and shown, and can be written again, as a replay does."""
    half, complete = len(body) // 2, not flags & CUT
    body, tail = (body[:half], body[half:]) if flags & TOO_LARGE else (body, None)
    reply = read_reply(request, status, {}, body, complete=complete, tail=tail, with_blocks=True)
    invariants.check_read_request(request)
    invariants.check_read_reply(reply, status, complete)
    _check_cost(request, reply)

    attempt = _attempt_of(request, reply)
    read = conversation.read(attempt)
    assert msgspec.convert(msgspec.to_builtins(read), type(read)) == read
    assert all(message.parts for message in read.messages or ())
    if request.messages is not None and (resend := APIS[request.api].write_request(attempt)):
        assert isinstance(json.loads(resend.body, parse_int=str), dict)
    if reply.outcome == "ok" and can_write(request):
        write_reply(request, answer_of(reply))


def _check_cost(request, reply):
    cost = _PRICES.cost(request, reply, _PRICED_AT)
    assert cost is None or 0 <= cost.usd < math.inf, cost
    assert min(estimate_input_tokens(request), estimate_output_tokens(request, reply)) >= 0


def _attempt_of(request, reply):
    messages, tools, system = (
        tuple(map(bytes, each or ())) for each in (request.messages, request.tools, request.system)
    )
    fields = structs.asdict(request) | structs.asdict(reply)
    shared = {name: value for name, value in fields.items() if name in Attempt.__struct_fields__}
    encoded = Encoded(messages, tools, request.params, system=system)
    return Attempt(id="a", run_id="r", call_id="c", started_at=0, encoded=encoded, **shared)


def _check_judges(request, body):
    """`Fallback` reads the same bytes, and must not raise either."""
    failure_in_body(request, body)
    splitter, judge = Splitter(APIS[request.api].framing), StreamJudge(request)
    for event in (*splitter.feed(body), *splitter.close()):
        judge.is_content(event, None)
        if judge.read(event):
            return
    judge.finish()


def _check_fetch(path, body):
    """The replies in a poll, or in a batch's download."""
    if (route := routes.match_tapped("GET", path)) is None:
        return
    url, results = _HOST + path, route.fetch.results
    if results is None:
        found = [fetched.read_background(route, url, {}, body, None)]
    else:
        splitter = ResultSplitter(results, "")
        pieces = [*splitter.feed(body), *splitter.close()]
        found = [fetched.read_result(route, results, url, each, at) for at, each in enumerate(pieces)]
    for each in filter(None, found):
        assert each.reply.response_id and dumps(each.request.model)
        _check_cost(each.request, each.reply)


def checking():
    return nullcontext(check)
