"""What was recorded once is played with no network, through every SDK."""

import asyncio
import json
import re
import urllib.error
import urllib.request
from contextlib import suppress

import httpx2
import pytest

import everycall
from everycall.testing import ReplayMiss, inject, replay
from everycall.testing._export import export
from tests.support import corpus
from tests.support.clients import KEY, connect, each_client, kinds_of
from tests.support.provider import Answer, Drop, Failure, Raw, unused_url
from tests.taps.libraries import each_library, post

WORDS = "one twö three four"
AT_ONCE = {"retry-after-ms": "1"}
CHAT = "/v1/chat/completions"
one_of_each_tap = each_client("openai", "openai-httpx-async", "gemini-aiohttp-async", "boto3")


@pytest.fixture(autouse=True)
def not_in_ci(monkeypatch):
    monkeypatch.delenv("CI", raising=False)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "replays" / "test.jsonl"


@pytest.fixture
def http(provider):
    with httpx2.Client(base_url=provider.url, verify=False) as client:
        yield client


def say(http, prompt, headers=None, **fields):
    body = {"model": "m", "messages": [{"role": "user", "content": prompt}], **fields}
    return http.post(CHAT, json=body, headers=headers).json()["choices"][0]["message"]["content"]


def echo(request):
    return request.json["messages"][-1]["content"].upper()


def facts(run):
    return [(a.api, a.model, a.status, a.outcome, a.retry_count, a.text, a.usage) for a in run.attempts]


@each_client()
async def test_record_then_play(kind, path, provider):
    """Plain and streamed calls, with the SDK's retries, play at another port as they were recorded."""
    provider.script(Failure(429, headers=AT_ONCE), Answer("plain"), Answer(WORDS, split=5))

    async def agent(url):
        async with connect(kind, url, retries=1) as client:
            return await client.ask(), await (await client.stream()).read()

    with everycall.record() as live, replay(path):
        assert await agent(provider.url) == ("plain", WORDS)
    recorded = path.read_bytes()
    with replay(path), everycall.record() as played:
        assert await agent(unused_url()) == ("plain", WORDS)
    assert facts(played) == facts(live)
    assert [a.source for a in live.attempts + played.attempts] == ["live"] * 3 + ["replay"] * 3
    assert path.read_bytes() == recorded
    assert KEY.encode() not in recorded


@one_of_each_tap
async def test_failures_play_as_they_happened(kind, path, provider):
    """Each way of failing raises the same exception when played."""
    provider.script(
        Drop(), Answer(WORDS, cut_after=2, abrupt=True), Answer(WORDS, error_after=1), Failure(401)
    )
    provider.default = Answer(hold=True)

    async def agent(url):
        seen = []
        for address, timeout in [(url, 30)] * 4 + [(url, 1), (unused_url(), 30)]:
            async with connect(kind, address, timeout=timeout) as client:
                with pytest.raises(Exception) as raised:
                    await (await client.stream()).read()
                seen.append(kinds_of(raised.value))
        return seen

    with replay(path):
        live = await agent(provider.url)
    with replay(path):
        assert await agent(unused_url()) == live


def test_refused_connection_plays_as_one_through_urllib(path, tmp_path):
    """urllib wraps a failure to connect in `URLError`, and lets a later one through as it is."""
    body = json.dumps({"model": "m", "messages": [{"role": "user", "content": "Hi"}]}).encode()

    def ask():
        with pytest.raises(urllib.error.URLError) as raised:
            urllib.request.urlopen(unused_url() + CHAT, body)
        assert isinstance(raised.value.reason, ConnectionRefusedError)

    with everycall.record() as run, replay(path):
        ask()
    export(run.attempts, run.id, exported := tmp_path / "exported.jsonl")
    for file in (path, exported):
        with replay(file):
            ask()


@one_of_each_tap
async def test_abandoned_stream(kind, path, provider):
    """A stream plays as far as it was read; reading further is a miss, not a silently shorter answer."""
    provider.script(Answer(WORDS, stall_after=1))
    async with connect(kind, provider.url) as client:
        for _ in ("record", "play"):
            with replay(path):
                stream = await client.stream()
                assert await stream.read(1) == "one"
                await stream.close()
        with pytest.raises(ReplayMiss, match="abandoned while it was recorded"), replay(path):
            await (await client.stream()).read()
    assert provider.count == 1


@each_client("openai-async", "gemini-aiohttp-async")
async def test_cancelled_call(kind, path, provider):
    """A call that was cancelled while it waited waits again, so that the caller's timeout fires."""
    provider.script(Answer(hold=True))
    async with connect(kind, provider.url) as client:
        with replay(path):
            task = asyncio.create_task(client.ask())
            await asyncio.to_thread(provider.wait_for, 1)
            task.cancel()
            await asyncio.wait([task])
        with replay(path), pytest.raises(TimeoutError):
            await asyncio.wait_for(client.ask(), 0.1)


@each_client("openai", "anthropic-async", "gemini", "gemini-aiohttp-async", "boto3", "litellm-async")
async def test_miss(kind, path, provider):
    """A miss fails the block even if it was swallowed, shows the nearest request, and sends nothing."""
    async with connect(kind, provider.url) as client:
        with replay(path):
            await client.ask("What is the weather in Paris?")
            await client.ask("Refund order 1234, please.")
        with pytest.raises(ReplayMiss) as raised, replay(path), suppress(Exception):
            await client.ask("Refund order 1299, please.")
        with pytest.raises(ReplayMiss), replay(path):
            await client.ask("Refund order 1299, please.")
    message = str(raised.value)
    assert '- recorded: "Refund order 1234, please."' in message
    assert '+ sent:     "Refund order 1299, please."' in message
    assert str(path) in message and "Paris" not in message
    assert provider.count == 2


@each_client("openai", "anthropic", "bedrock-async", "gemini", "gemini-aiohttp-async")
async def test_miss_comes_straight_through(kind, path, provider):
    """These SDKs neither wrap a miss nor spend their back-off on it."""
    async with connect(kind, provider.url, retries=5) as client:
        with everycall.record() as run, pytest.raises(ReplayMiss), replay(path, "none"):
            with pytest.raises(ReplayMiss, match="does not exist"):
                await client.ask()
    assert [(a.source, a.error_type) for a in run.attempts] == [("replay", "ReplayMiss")]


async def test_miss_is_retried_at_most_once(path, provider):
    """An SDK that retries any exception is told to stop at its first retry."""
    async with connect("boto3", provider.url, retries=5) as client:
        with everycall.record() as run, pytest.raises(ReplayMiss), replay(path, "none"):
            await client.ask()
    assert [a.status for a in run.attempts] == [None, 400]


def test_long_difference_is_shown_where_it_is(path, http):
    """In a long prompt, the message shows the place that changed."""
    with replay(path):
        say(http, "lorem " * 5000 + "Monday" + " ipsum" * 5000)
    with (
        pytest.raises(ReplayMiss, match=r"lorem Monday ipsum.*\n.*lorem Friday ipsum") as raised,
        replay(path),
    ):
        say(http, "lorem " * 5000 + "Friday" + " ipsum" * 5000)
    assert len(str(raised.value)) < 1000


def test_invisible_difference_is_shown(path, http):
    """Characters that a terminal would hide or obey are shown as escapes."""
    with replay(path):
        say(http, "a b")
    with pytest.raises(ReplayMiss, match=re.escape(r'"a\xa0b\x9b"')), replay(path):
        say(http, "a\xa0b\x9b")


def test_matching_is_by_meaning(path, http):
    """Key order, spacing, escapes, the spelling of numbers, headers and the query do not matter."""
    with replay(path):
        http.post(CHAT, content='{"model":"m","temperature":1,"messages":[{"role":"user","content":"é"}]}')
    with replay(path):
        body = r'{ "messages": [{"content": "e\u0301", "role": "user"}], "temperature": 1.0, "model": "m" }'
        assert http.post(CHAT + "?api-version=2", content=body, headers={"x-new": "1"}).status_code == 200


@pytest.mark.parametrize(
    "change", [{"model": "n"}, {"temperature": 0.5}, {"stream": True}, {"seed": True}, {"x": []}]
)
def test_any_other_change_is_a_miss(change, path, http):
    """A request with another model or setting is another request."""
    with replay(path):
        say(http, "Hi", seed=1)
    with pytest.raises(ReplayMiss, match=next(iter(change))), replay(path):
        say(http, "Hi", **{"seed": 1} | change)


def test_repeats_play_in_order(path, provider, http):
    """The same request gets its answers in turn, and one more is a miss."""
    provider.script("first", "second")
    with replay(path):
        assert [say(http, "Hi"), say(http, "Hi")] == ["first", "second"]
    with pytest.raises(ReplayMiss, match="2 times"), replay(path):
        assert [say(http, "Hi"), say(http, "Hi")] == ["first", "second"]
        say(http, "Hi")


async def test_concurrent_requests_play_in_any_order(path, provider):
    """Each of many concurrent requests gets its own answer."""
    provider.default = echo
    prompts = [f"prompt {number}" for number in range(20)]
    async with connect("openai-async", provider.url) as client:
        for order in (prompts, prompts[::-1]):
            async with replay(path):
                assert await asyncio.gather(*map(client.ask, order)) == [each.upper() for each in order]
    assert provider.count == 20


def test_ignore(path, http):
    """Text that a pattern matches may differ, except in the model's name. Patterns can be added later."""
    dates = r"\d{4}-\d\d-\d\d"
    with replay(path):
        say(http, "Today is 2026-01-02.\nOrder A17.", model="m-2024-08-06")
    with replay(path, ignore=[dates, re.compile(r"(?m)^Order \w+")]):
        say(http, "Today is 2027-03-04.\nOrder B9.", model="m-2024-08-06")
    with pytest.raises(ReplayMiss, match="Order B9"), replay(path, ignore=dates):
        say(http, "Today is 2027-03-04.\nOrder B9.", model="m-2024-08-06")
    with pytest.raises(ReplayMiss, match="m-2024-11-20"), replay(path, ignore=dates):
        say(http, "Today is 2026-01-02.\nOrder A17.", model="m-2024-11-20")


def test_modes(path, provider, http, monkeypatch):
    """`rewrite` records anew, `none` never records, and `none` is the default in CI."""
    provider.script("old", "new")
    monkeypatch.setenv("CI", "true")
    with pytest.raises(ReplayMiss), replay(path):
        say(http, "Hi")
    assert not path.exists()
    answers = []
    for mode in ("once", "once", "rewrite", "none", None):
        with replay(path, mode):
            answers.append(say(http, "Hi"))
    assert answers == ["old", "old", "new", "new", "new"]


def test_mode_from_the_environment(path, http, monkeypatch):
    """`EVERYCALL_REPLAY_MODE` comes before `CI`, and after the argument."""
    monkeypatch.setenv("CI", "1")
    monkeypatch.setenv("EVERYCALL_REPLAY_MODE", "rewrite")
    with pytest.raises(ReplayMiss), replay(path, "none"):
        say(http, "Hi")
    with replay(path):
        say(http, "Hi")
    assert path.exists()
    monkeypatch.setenv("EVERYCALL_REPLAY_MODE", "all")
    with pytest.raises(ValueError, match="EVERYCALL_REPLAY_MODE must be one of"):
        replay(path)


def test_failed_recording_is_not_kept(path, provider, http, caplog):
    """A block that raises writes no file and leaves an old one as it was."""
    with pytest.raises(ZeroDivisionError), replay(path):
        say(http, "Hi") and 1 / 0
    assert list(path.parent.iterdir()) == []
    assert "was not written" in caplog.text
    with replay(path):
        say(http, "Hi")
    before = path.read_bytes()
    with pytest.raises(ZeroDivisionError), replay(path, "rewrite"):
        say(http, "Other") and 1 / 0
    assert path.read_bytes() == before


@pytest.mark.parametrize("inject_outside", [False, True])
async def test_injected_faults_stay_out_of_the_file(inject_outside, path, provider):
    """A fault is neither written to a replay nor takes one of its answers."""
    async with connect("openai", provider.url, retries=1) as client:
        for source in ("live", "replay"):
            blocks = [replay(path), inject("rate_limit")]
            with everycall.record() as run, blocks[inject_outside], blocks[not inject_outside]:
                assert await client.ask() == "Hello world"
            assert [a.source for a in run.attempts] == ["injected", source]
    assert "429" not in path.read_text()


def test_fallback_client_plays_each_leg(path, make_provider):
    """Beneath a `Fallback`'s HTTP client, each leg's request is recorded and played on its own."""
    import openai

    primary, second = make_provider().script(Failure(500)), make_provider().script("From the second")
    for block, sources in ((replay(path), ["live"] * 2), (replay(path), ["replay"] * 2)):
        llm = everycall.Fallback(
            everycall.Leg(base_url=primary.url + "/v1", model="big"),
            everycall.Leg(base_url=second.url + "/v1", model="small", api_key=KEY),
            max_attempts=1,
        )
        with openai.OpenAI(
            base_url=primary.url + "/v1", api_key=KEY, http_client=llm.http_client()
        ) as client:
            with everycall.record() as run, block:
                reply = client.chat.completions.create(model="big", messages=[])
        assert reply.choices[0].message.content == "From the second"
        assert [(a.model, a.source) for a in run.attempts] == list(
            zip(["big", "small"], sources, strict=True)
        )
    assert (primary.count, second.count) == (1, 1)


def test_no_credential_is_written(path, provider, http):
    """Keys in headers, the URL, the body, the prompt and the reply stay out, and other keys play the file."""

    def call(keys):
        header, query, user, field, tool = keys
        body = {"model": "m", "api_key": field, "messages": [{"role": "user", "content": f"Use {header}"}]}
        body["tools"] = [{"type": "mcp", "headers": {"x-key": tool}}]
        url = provider.url.replace("//", f"//me:{user}@") + f"{CHAT}?key={query}"
        return http.post(url, json=body, headers={"x-api-key": header}).status_code

    keys = [f"{name}hush{name}" for name in ("header", "query", "user", "field", "tool")]
    provider.script(Failure(401, message=" ".join(keys), headers={"set-cookie": "id=hush", "x-org": "hush"}))
    with replay(path):
        assert call(keys) == 401
    assert "hush" not in path.read_text()
    with replay(path):
        assert call([f"placeholder{number}" for number in range(5)]) == 401


def test_placeholder_key_in_the_prompt(path, http):
    """A stand-in key that is also a word of the prompt does not cause a miss."""
    with replay(path):
        say(http, "Run it in the sandboxed shell", {"authorization": f"Bearer {KEY}"})
    with replay(path):
        assert say(http, "Run it in the sandboxed shell", {"authorization": "Bearer sandboxed"})


def test_file_is_the_same_each_time(path, make_provider):
    """Port, headers, compression and chunk sizes leave no trace, and each message and event has a line."""
    events = b'data: {"choices":[{"delta":{"content":"\xe2\x80\xa8\xc3\xa9"}}]}\n\ndata: [DONE]\n\n'
    body = {"model": "m", "stream": True, "messages": [{"content": "a"}, {"content": "\ud800"}]}
    files = []
    for options in ({"split": 3, "headers": {"date": "Mon"}}, {"encoding": "br"}):
        provider = make_provider().script(Raw(events, content_type="text/event-stream", **options))
        with replay(path, "rewrite"):
            httpx2.post(provider.url + CHAT, content=json.dumps(body), verify=False)
        files.append(path.read_text())
    assert files[0] == files[1]
    kinds = [json.loads(line)["line"] for line in files[0].splitlines()]
    assert kinds == ["file", "request", "item", "item", "reply", "text", "text", "end"]
    with replay(path):
        assert httpx2.post(unused_url() + CHAT, content=json.dumps(body), verify=False).content == events


def test_uploads_and_binary_replies(path, provider, http):
    """A form matches whatever its boundary, a changed file is a miss, and audio comes back exactly."""
    audio = bytes(range(256)) * 40
    provider.script(Raw(audio, content_type="audio/mpeg"))

    def upload(content):
        return http.post("/v1/audio/translations", data={"model": "m"}, files={"file": ("a.wav", content)})

    for _ in ("record", "play"):
        with replay(path):
            assert upload(audio).content == audio
    with pytest.raises(ReplayMiss, match=r"file\.sha256"), replay(path):
        upload(audio[::-1])
    assert provider.count == 1


def test_embedding_that_looks_like_a_key(path, provider, http):
    """Long base64 in a reply is not damaged by redaction."""
    reply = {"data": [{"embedding": "A" * 5000 + "/AKIA" + "B" * 19}]}
    provider.script(Raw(json.dumps(reply).encode()))
    for _ in ("record", "play"):
        with replay(path):
            assert http.post("/v1/embeddings", json={"model": "m", "input": "Hi"}).json() == reply


@each_library()
async def test_one_shot_bodies_and_large_replies(library, path, provider):
    """A body that can be read once is sent whole while recording, and matches when played."""
    reply = b'{"choices": [], "padding": "%b"}' % (b"x" * 2**20)
    provider.script(Raw(reply))
    for _ in ("record", "play"):
        with replay(path):
            assert await post(library, provider.url + CHAT, [b'{"model":', b'"m"}']) == (200, reply)
    assert [request.body for request in provider.requests] == [b'{"model":"m"}']


def test_other_traffic_is_left_alone(path, provider, http):
    """Requests that are not model calls go out, and are not written."""
    with replay(path, "none"):
        assert http.get("/health").json() == {"ok": True}
        assert http.post("/rooms/1/messages", json={"text": "Lunch?"}).status_code == 200
    with replay(path):
        http.get("/health")
    assert not path.exists()


def test_transport_of_ones_own(path):
    """A transport that reaches no tapped library is recorded once, and not called when playing."""
    calls = []

    class Own(httpx2.BaseTransport):
        def handle_request(self, request):
            calls.append(request)
            return httpx2.Response(200, json={"choices": [{"message": {"content": "mine"}}]})

    with httpx2.Client(transport=Own(), base_url="http://127.0.0.1") as client, everycall.record() as run:
        for _ in ("record", "play"):
            with replay(path):
                assert say(client, "Hi") == "mine"
    assert len(calls) == 1
    assert [a.source for a in run.attempts] == ["live", "replay"]


@pytest.mark.skipif(not corpus.load(), reason="the recorded traffic is absent")
def test_real_traffic_plays_exactly(path):
    """Every recorded exchange of a real provider goes through a file and gives its expected values."""
    exchanges = corpus.load()
    waiting = iter(exchanges)

    def answer(_):
        exchange = next(waiting)
        return httpx2.Response(exchange.status, headers=exchange.headers, content=exchange.body)

    with httpx2.Client(transport=httpx2.MockTransport(answer)) as client:
        for _ in ("record", "play"):
            with replay(path), everycall.record() as run:
                bodies = [
                    client.post(each.url, headers=each.request_headers, content=each.request_body).content
                    for each in exchanges
                ]
    for exchange, attempt, body in zip(exchanges, run.attempts, bodies, strict=True):
        assert attempt.source == "replay"
        exchange.check(attempt)
        assert body == exchange.body or b"[redacted]" in body


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"mode": "all"}, ValueError, r"test\.jsonl must be one of once, none, rewrite"),
        ({"ignore": ["("]}, ValueError, "not a regular expression"),
        ({"ignore": [3]}, TypeError, "regular expressions"),
    ],
)
def test_bad_arguments(arguments, error, words, path):
    """A bad argument is refused at once, with its cure."""
    with pytest.raises(error, match=words):
        replay(path, **arguments)
