"""What must hold for any bytes at all. The property tests and the fuzz targets share these."""

import json

from msgspec import structs

from everycall._records.jsontext import loads
from everycall._records.redaction import Redactor
from everycall._wire import eventstream, sse
from tests.wire import samples

URLS = [
    *dict.fromkeys(sample.url for sample in samples.SAMPLES),
    samples.EMBEDDINGS,
    "http://h/v1/images/edits",
    "http://h/api/chat",
    "http://h/api/embed",
    "http://h/v2/chat",
    "http://h/v1beta/interactions",
    "http://h/model/a.b/invoke-with-response-stream",
]
HEADERS = [
    {},
    {"content-type": "multipart/form-data; boundary=b"},
    *({"content-encoding": name} for name in ("gzip", "br", "zstd, deflate")),
]
LEARNT_KEY = "plantedSecret0123456789"
SHAPED_KEY = "sk-proj-Planted0123456789abcdefXYZ"
_REQUESTS = {url: samples.ask(url, {**samples.ASK, "input": "Hi"}) for url in URLS}


def _check_text(*texts):
    for text in texts:
        assert text is None or type(text.encode()) is bytes


def check_reply(url, body, *, status=200, headers=None, complete=True, tail=None):
    request = _REQUESTS[url]
    reply = samples.answer(
        url, body, status=status, headers=headers, complete=complete, tail=tail, request=request
    )
    check_read_reply(reply, status, complete)
    return reply


def check_read_reply(reply, status, complete):
    assert reply.outcome in (("ok", "error") if complete else ("ok", "error", "abandoned"))
    assert (reply.outcome == "error") == bool(reply.error_type)
    assert status < 300 or reply.outcome == "error"
    assert reply.finish_reason in ("stop", "length", "tool_calls", "content_filter", "other", None)
    _check_text(reply.text, reply.error, reply.error_type, reply.response_model, reply.provider_finish_reason)
    _check_text(reply.reasoning, reply.refusal, reply.response_id)
    for call in (*reply.tool_calls, *reply.server_tool_calls):
        _check_text(*structs.astuple(call))
    for count in structs.astuple(reply.usage) if reply.usage else ():
        assert count is None or (type(count) is int and 0 <= count < 2**63)


def check_request(url, body, headers=None, **options):
    if request := samples.ask(url, body, headers, **options):
        check_read_request(request)


def check_read_request(request):
    _check_text(request.model, request.system_prompt, request.base_url, request.provider)
    assert (request.messages is None) == bool(request.incomplete)
    assert request.params.startswith(b"{")
    for part in (request.params, *(request.messages or ()), *(request.tools or ())):
        # Numbers stay text, since Python refuses to convert very long ones.
        if bytes(part).count(b"[") + bytes(part).count(b"{") < 500:
            json.loads(bytes(part).decode(), parse_int=str)


def check_framing(body, step):
    decoder = sse.Decoder()
    events = [event for at in range(0, len(body), step) for event in decoder.feed(body[at : at + step])]
    assert events + decoder.close() == list(sse.split(body))
    assert sum(frame.size for frame in eventstream.decode(body)) <= len(body)


def check_redaction(document):
    """`document` is JSON in which `@` stands for a key that was in a header, and `#` for a well-known one."""
    document = document.replace(b"@", LEARNT_KEY.encode()).replace(b"#", b" %b " % SHAPED_KEY.encode())
    try:
        json.loads(document.decode())
    except (ValueError, RecursionError):
        return
    redactor = Redactor()
    redactor.learn_request("http://h", {"authorization": f"Bearer {LEARNT_KEY}"})
    for settings in (False, True):
        clean = redactor.json(document, settings=settings)
        text = clean.decode() + json.dumps(loads(clean))
        assert LEARNT_KEY not in text and SHAPED_KEY not in text, clean
