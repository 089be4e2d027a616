"""The taps, library by library: what they record, and that the caller cannot tell."""

import asyncio
import gc
import inspect
import io
import json
import traceback
import weakref

import aiohttp
import httpx
import httpx2
import pytest
import requests
import rich.pretty
import urllib3

import everycall
from everycall._runtime import guard
from everycall._taps.httpx_transports import TransportTap
from everycall.testing import inject
from tests.support import corpus
from tests.support.provider import Answer, Drop, Failure, Raw, unused_url
from tests.taps.libraries import BODY, CHAT, FIELDS, JSON, STREAMED, each_library, post, results
from tests.taps.waiting import eventually

TEXT = "naïve 日本語 🙂 text"


@each_library()
@pytest.mark.parametrize("body", [BODY, STREAMED], ids=["plain", "streamed"])
async def test_compression_and_splits(library, body, provider):
    """However a reply is packed and split, the record is the same and the caller's bytes are untouched."""
    provider.script(Answer(TEXT))
    _, reply = await post(library, provider.url + CHAT, body)
    forms = [(encoding, split) for encoding in (None, "gzip", "deflate", "br") for split in (None, 1, 7)]
    provider.script(*(Raw(reply, encoding=encoding, split=split) for encoding, split in forms))
    with everycall.record() as run:
        for _ in forms:
            assert await post(library, provider.url + CHAT, body) == (200, reply)
    assert results(run) == [("ok", 200, TEXT)] * len(forms)


@each_library()
async def test_one_shot_body(library, provider):
    """A body that can be read only once goes out as it would without us, and is recorded."""
    chunks = [BODY[:9], BODY[9:30], BODY[30:]]
    await post(library, provider.url + CHAT, chunks)
    with everycall.record() as run:
        await post(library, provider.url + CHAT, chunks)
    bare, tapped = provider.requests
    assert (tapped.body, tapped.headers) == (BODY, bare.headers)
    assert [(a.outcome, a.messages, a.request_bytes) for a in run.attempts] == [
        ("ok", FIELDS["messages"], len(BODY))
    ]


@pytest.mark.filterwarnings("ignore::requests.exceptions.FileModeWarning")
@pytest.mark.parametrize(
    "file", [lambda: io.BytesIO(BODY), lambda: io.StringIO(BODY.decode())], ids=["b", "t"]
)
def test_file_as_body(file, provider):
    """A file, binary or text, is sent with its length and recorded."""
    with everycall.record() as run:
        requests.post(provider.url + CHAT, data=file(), headers=JSON)
    assert (provider.requests[0].body, run.attempts[0].model) == (BODY, "m")


async def test_multipart_upload(provider):
    """A form reaches the server whole through each library, and its model is recorded."""
    url, audio = provider.url + "/v1/audio/transcriptions", bytes(range(256)) * 1000
    form = aiohttp.FormData({"model": "whisper"})
    form.add_field("file", io.BytesIO(audio), filename="a.wav")
    with everycall.record() as run:
        httpx2.post(url, data={"model": "whisper"}, files={"file": io.BytesIO(audio)}, verify=False)
        requests.post(url, data={"model": "whisper"}, files={"file": io.BytesIO(audio)})
        async with httpx.AsyncClient(verify=False) as client:
            await client.post(url, data={"model": "whisper"}, files={"file": io.BytesIO(audio)})
        async with aiohttp.request("POST", url, data=form) as reply:
            await reply.read()
    assert [audio in request.body for request in provider.requests] == [True] * 4
    assert [(a.api, a.model, a.outcome, a.request_bytes) for a in run.attempts] == [
        ("other", "whisper", "ok", len(request.body)) for request in provider.requests
    ]


@each_library()
async def test_unreadable_and_empty_replies(library, provider):
    """The caller gets every byte of a reply that we cannot read, and the attempt is still recorded."""
    junk = b"<html>\xff\xfe not a model's answer"
    provider.script(Raw(junk), Raw(b'{"choices": null}'), Raw(b"", status=502))
    with everycall.record() as run:
        assert await post(library, provider.url + CHAT, BODY) == (200, junk)
        await post(library, provider.url + CHAT, BODY)
        assert await post(library, provider.url + CHAT, BODY) == (502, b"")
    assert run.attempts[0].incomplete == "unparsed"
    assert results(run)[1:] == [("error", 200, None), ("error", 502, None)]


@each_library()
async def test_redirect(library, provider, make_provider):
    """A 307 that the library follows is two requests, and so two attempts."""
    other = make_provider()
    provider.script(Raw(status=307, headers={"location": other.url + CHAT}))
    with everycall.record() as run:
        await post(library, provider.url + CHAT, BODY)
    assert [(a.status, a.base_url, a.model) for a in run.attempts] == [
        (307, provider.url + "/v1", "m"),
        (200, other.url + "/v1", "m"),
    ]


@each_library()
async def test_other_traffic(library, provider):
    """Requests that are not model calls are not recorded, even at a path that a model API has too."""
    with everycall.record() as run:
        await post(library, provider.url + "/orders", BODY)
        await post(library, provider.url + "/rooms/7/messages", b'{"text": "Lunch?"}')
    assert (provider.count, run.attempts) == (2, [])


@each_library()
@pytest.mark.parametrize(
    "name",
    [
        "_taps.capture.new_id",
        "_taps.capture.pack",
        *(
            f"_runtime.pending.{each}"
            for each in ("PendingAttempt.start", "BodyBuffer.add", "PendingAttempt.end")
        ),
    ],
)
async def test_fault_of_ours(library, name, provider, monkeypatch):
    """A fault in the tap is reported, and neither fails nor repeats the request."""
    with everycall.record(), guard.strict() as faults, monkeypatch.context() as broken:
        broken.setattr(f"everycall.{name}", lambda *_, **__: 1 / 0)
        status, reply = await post(library, provider.url + CHAT, [BODY])
    assert (status, provider.count) == (200, 1)
    assert b"Hello world" in reply
    assert faults


def test_the_locals_of_our_frames_show_no_credential():
    """Error trackers print them for each frame that an exception passes."""
    shown = []

    def refuse(_):
        stack = traceback.walk_stack(inspect.currentframe())
        ours = [frame for frame, _ in stack if frame.f_globals["__name__"].startswith("everycall.")]
        shown.extend(show(frame.f_locals) for frame in ours for show in (repr, rich.pretty.pretty_repr))
        return httpx2.Response(500)

    with everycall.record(), httpx2.Client(transport=httpx2.MockTransport(refuse)) as client:
        client.post("http://127.0.0.1" + CHAT, json=FIELDS, headers={"x-api-key": "MARKER"})
    assert "SeenRequest" in "".join(shown) and "MARKER" not in "".join(shown)


@pytest.mark.parametrize("name", ["httpx", "httpx2"])
def test_the_quick_way_to_a_url_and_headers_is_open(name):
    """The tap falls back on public names, at a cost, where a release has changed the private ones."""
    module = pytest.importorskip(name)
    tap, request = TransportTap(module), module.Request("POST", "http://host/a")
    assert tap._url_of(request) is request.url._uri_reference  # noqa: SLF001
    assert tap._headers_of(request) is request.headers._list  # noqa: SLF001


def test_retries_of_urllib3(provider):
    """Each request of urllib3's own `Retry` is an attempt, and they are one call."""
    provider.script(Failure(503), Drop())
    retry = urllib3.Retry(3, status_forcelist=[503], allowed_methods=None)
    with everycall.record() as run, requests.Session() as session:
        session.mount("http://", requests.adapters.HTTPAdapter(max_retries=retry))
        session.post(provider.url + CHAT, json=FIELDS)
    assert [(a.status, a.retry_count) for a in run.attempts] == [(503, 0), (None, 1), (200, 2)]


async def test_retries_of_an_aiohttp_middleware(provider):
    """Each request that a middleware sends is an attempt, though it is the same request object."""

    async def twice(request, handler):
        (await handler(request)).close()
        return await handler(request)

    provider.script(Failure(503))
    async with everycall.record() as run, aiohttp.ClientSession(middlewares=[twice]) as session:
        await (await session.post(provider.url + CHAT, json=FIELDS)).read()
    assert results(run) == [("error", 503, None), ("ok", 200, "Hello world")]


@pytest.mark.parametrize(
    "read",
    [
        lambda reply: reply.data,
        lambda reply: b"".join(reply.stream(16)),
        lambda reply: b"".join(iter(lambda: reply.read(16), b"")),
        lambda reply: b"".join(iter(reply.read1, b"")),
        lambda reply: reply.readinto(buffer := bytearray(9999)) and buffer,
        lambda reply: b"".join(reply),
    ],
    ids=["data", "stream", "read", "read1", "readinto", "lines"],
)
@pytest.mark.parametrize("split", [None, 50], ids=["sized", "chunked"])
def test_ways_to_read_from_urllib3(read, split, provider):
    """Every way of reading gives one whole attempt as soon as the body ends."""
    provider.script(Answer(split=split))
    with everycall.record() as run, urllib3.PoolManager() as pool:
        reply = pool.request("POST", provider.url + CHAT, body=BODY, preload_content=False)
        assert type(reply) is urllib3.HTTPResponse
        assert b"Hello world" in read(reply)
        assert results(run) == [("ok", 200, "Hello world")]


@pytest.mark.parametrize(
    "pieces",
    [
        lambda content: content,
        lambda content: content.iter_any(),
        lambda content: content.iter_chunked(11),
        lambda content: (data async for data, _ in content.iter_chunks()),
    ],
    ids=["lines", "any", "sized", "chunks"],
)
async def test_ways_to_read_from_aiohttp(pieces, provider):
    """Every way of reading gives one whole attempt, even when only the reader is kept."""
    provider.script(Answer(TEXT, split=40, gap=0.001))
    async with everycall.record() as run, aiohttp.ClientSession() as session:
        content = (await session.post(provider.url + CHAT, data=STREAMED)).content
        assert type(content) is aiohttp.StreamReader
        assert b"".join([piece async for piece in pieces(content)]).endswith(b"[DONE]\n\n")
        assert results(run) == [("ok", 200, TEXT)]


async def test_never_read(provider):
    """A reply that is closed or dropped unread is abandoned, and nothing of ours keeps it alive."""
    url = provider.url + CHAT
    async with everycall.record() as run, aiohttp.ClientSession() as session:
        async with httpx2.AsyncClient(verify=False) as client:
            for closing in (True, False):
                replies = [
                    await session.post(url, data=STREAMED),
                    await client.send(client.build_request("POST", url, content=STREAMED), stream=True),
                    requests.post(url, data=STREAMED, stream=True),
                ]
                await eventually(replies[0].content.is_eof)
                if closing:
                    replies[0].close(), await replies[1].aclose(), replies[2].close()
                    assert results(run) == [("abandoned", 200, None)] * 3
                gone = [weakref.ref(reply) for reply in (*replies, replies[2].raw)]
                gc.disable()
                try:
                    del replies
                    assert [reply() for reply in gone] == [None] * 4
                finally:
                    gc.enable()
            assert results(run) == [("abandoned", 200, None)] * 6


def test_ctrl_c_while_reading():
    """Ctrl-C passes through, and cancels the attempt."""

    def interrupted():
        yield b"data: "
        raise KeyboardInterrupt

    client = httpx2.Client(
        transport=httpx2.MockTransport(lambda _: httpx2.Response(200, content=interrupted()))
    )
    with everycall.record() as run, pytest.raises(KeyboardInterrupt):
        client.post("http://127.0.0.1" + CHAT, content=STREAMED)
    assert results(run) == [("cancelled", 200, None)]


@each_library("httpx2-async", "aiohttp")
async def test_concurrent_requests(library, provider):
    """Replies that interleave on one loop each reach their own attempt."""
    provider.default = lambda request: Answer(f"{request.model} a b c", gap=0.001)
    bodies = [json.dumps(FIELDS | {"model": f"m{number}", "stream": True}).encode() for number in range(30)]
    with everycall.record() as run:
        await asyncio.gather(*(post(library, provider.url + CHAT, body) for body in bodies))
    assert {a.model: a.text for a in run.attempts} == {
        f"m{number}": f"m{number} a b c" for number in range(30)
    }


@pytest.mark.skipif(not corpus.load(), reason="the recorded traffic is absent")
@pytest.mark.parametrize(
    ("library", "split"),
    [("httpx2", None), ("httpx-async", 509), ("aiohttp", 61), ("requests", 251), ("urllib3", 4096)],
)
async def test_real_traffic(library, split, provider):
    """Each recorded exchange of a real provider gives its expected values through a tap."""
    exchanges = corpus.load()
    with everycall.record() as run:
        for each in exchanges:
            provider.script(Raw(each.body, each.status, headers=each.headers, split=split))
            url = provider.url + httpx2.URL(each.url).raw_path.decode()
            assert await post(library, url, each.request_body, each.request_headers) == (
                each.status,
                each.body,
            )
    for exchange, attempt in zip(exchanges, run.attempts, strict=True):
        assert attempt.api == exchange.api
        exchange.check(attempt)


@pytest.mark.parametrize("proxy", ["down", "broken"])
def test_a_request_that_a_proxy_stops_is_an_attempt(provider, proxy):
    """urllib3 opens its tunnel before it makes the request. Each try counts, and other traffic does not."""
    provider.default = Failure(502)
    pool = urllib3.ProxyManager(unused_url() if proxy == "down" else provider.url, retries=urllib3.Retry(1))
    address = unused_url().replace("http:", "https:")
    with everycall.record() as run, pool:
        for path in (CHAT, "/other"):
            with pytest.raises(urllib3.exceptions.MaxRetryError):
                pool.request("POST", address + path, body=BODY)
    seen = [(each.outcome, each.status, each.model, each.base_url, each.retry_count) for each in run.attempts]
    assert seen == [("error", None, "m", address + "/v1", count) for count in (0, 1)]


def test_a_fake_reply_needs_no_tunnel(provider):
    """The proxy is asked only for a request that is really sent."""
    provider.default = Failure(502)
    url = unused_url().replace("http:", "https:") + CHAT
    with everycall.record() as run, inject("rate_limit"):
        with urllib3.ProxyManager(provider.url, retries=False) as pool:
            assert pool.request("POST", url, body=BODY).status == 429
            assert not provider.requests
            with pytest.raises(urllib3.exceptions.HTTPError):
                pool.request("POST", url, body=BODY)
    assert [request.method for request in provider.requests] == ["CONNECT"]
    assert [(each.source, each.status) for each in run.attempts] == [("injected", 429), ("live", None)]
