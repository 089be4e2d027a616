"""Replay files. An input is a file, which is opened and asked for the requests that the seeds hold."""

import re
import tempfile
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import httpx

from everycall._wire import eventstream
from everycall.testing import ReplayMiss, _file, replay
from tests.fuzz import apis
from tests.wire import samples

_HI = [{"role": "user", "content": "Hi 2026"}]
_REQUESTS = {
    "/chat/completions": (
        "/v1/chat/completions",
        "openai.chat",
        {"model": "m", "messages": _HI, "stream": True},
    ),
    "/messages": ("/v1/messages", "anthropic.messages", {"model": "m", "messages": _HI}),
    "/responses": ("/v1/responses", "openai.responses", {"model": "m", "input": _HI, "stream": True}),
    "/converse-stream": ("/model/m/converse-stream", "bedrock.converse", {"messages": _HI}),
    ":generateContent": ("/models/m:generateContent", "gemini.generate", {"contents": _HI}),
}
_HOST = "http://127.0.0.1"


def _entries(endpoint):
    """Exchanges that answer this endpoint's request: as they came off the wire, and as from a store."""
    path, api, body = _REQUESTS[endpoint]
    sent = _file.Asked(_HOST + path, endpoint, "m", body)
    request = samples.ask(_HOST + path, body)
    headers, chunks = apis.write_reply(request, apis.ANSWER)
    frames = [
        _file.Frame(dict(each.headers), each.payload.decode())
        for each in eventstream.decode(b"".join(chunks))
    ]
    head = _file.Head(200, dict(headers))
    yield _file.Entry(sent, head, frames or [_file.Text(chunk.decode()) for chunk in chunks[:6]])
    yield _file.Entry(sent, head, [_file.Binary(b"\0\xff")], "disconnect")
    yield _file.Entry(sent, how="timeout")
    kept = {"stream": request.streaming, "system_prompt": None, "tools": [], "messages": _HI}
    stored = _file.Asked(_HOST, api, "m", kept, api)
    verbatim = (
        apis.Block("verbatim", '{"type":"a"}'),
        apis.Block("text", "2026", item_id="a", extra='{"a":1}'),
    )
    yield _file.Entry(stored, stored=_file.Answered(apis.ANSWER))
    yield _file.Entry(
        stored, stored=_file.Answered(apis.Answer(blocks=verbatim, other_choices=(apis.ANSWER,)))
    )
    yield _file.Entry(stored, stored=_file.Failed(429, "rate_limit", "Wait", "He", {"retry-after": "1"}))
    yield _file.Entry(stored, stored=_file.NotKept("it was too large"))


def seeds():
    found = []
    with tempfile.TemporaryDirectory() as folder:
        for entry in (entry for endpoint in _REQUESTS for entry in _entries(endpoint)):
            _file.write(path := Path(folder, "seed.jsonl"), [entry])
            found.append(path.read_bytes())
    return found


def _provider(request):
    raise AssertionError("A request left a replay.")


def check(path, client, data):
    """A file is refused with its line, or answers or misses each request. Returns the answers' count."""
    path.write_bytes(data)
    try:
        entries = _file.read(path)
    except ValueError as error:
        if re.match(rf"{re.escape(str(path))}, line \d+: ", str(error)):
            return 0
        raise
    _file.write(path, entries)
    written = path.read_bytes()
    _file.write(path, _file.read(path))
    assert path.read_bytes() == written

    answered = 0
    held = [each for name, each in _REQUESTS.items() if name.encode() in data or each[1].encode() in data]
    with suppress(ReplayMiss), replay(path, mode="none", ignore=r"20\d\d"):
        for url, _, body in held or [_REQUESTS["/messages"]]:
            with suppress(ReplayMiss, httpx.RequestError):
                client.post(_HOST + url, content=samples.encode(body).replace(b"2026", b"2027"))
                answered += 1
    return answered


@contextmanager
def checking():
    with (
        tempfile.TemporaryDirectory() as folder,
        httpx.Client(transport=httpx.MockTransport(_provider)) as client,
    ):
        yield partial(check, Path(folder, "fuzzed.jsonl"), client)
