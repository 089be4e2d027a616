"""A stored run, once exported, plays through the real SDKs as it happened."""

import json
import re

import httpx2
import pytest
from click.testing import CliRunner
from msgspec.structs import replace

import everycall
from everycall._cli import main
from everycall._wire.answers import Answer as Written
from everycall._wire.answers import Block
from everycall._wire.requests import read_request
from everycall._wire.routes import match
from everycall._wire.writing import write_reply
from everycall.testing import ReplayMiss, replay
from everycall.testing._export import export
from tests.support import corpus
from tests.support.clients import KEY, connect, each_client, kinds_of
from tests.support.provider import Answer, Drop, Failure, Raw, unused_url
from tests.testing.sdk_views import VIEWS

CHAT = "/v1/chat/completions"
HI = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
SECRET = "ghp_" + "Zy1xWv4tSr7pOn0lKj3hGf6dCb9aZy1xWv4t"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "replays" / "incident.jsonl"


@pytest.fixture
def store(tmp_path):
    return tmp_path / "runs.db"


@pytest.fixture
def exported(store, path):
    def exported(status=0):
        words = ["export", "--store", str(store), "--replay", str(path)]
        result = CliRunner().invoke(main, words, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    return exported


def post(url, endpoint=CHAT, body=HI):
    return httpx2.post(url + endpoint, json=body, verify=False)


def content_type(exchange):
    return exchange.headers.get(
        "content-type", "text/event-stream" if exchange.stream else "application/json"
    )


@pytest.mark.skipif(not corpus.load(), reason="the recorded traffic is absent")
@pytest.mark.parametrize("api", VIEWS)
def test_real_traffic(api, provider, store, path, exported):
    """Each successful exchange gives its SDK the same text, tool calls and usage."""
    exchanges = [each for each in corpus.load() if each.api == api and not each.expected["error"]]
    # Only Google's older client asks for numbered enums, which today's cannot read.
    exchanges = [each for each in exchanges if not re.search(rb'"finishReason": ?\d', each.body)]
    provider.script(*(Raw(each.body, content_type=content_type(each)) for each in exchanges))
    with VIEWS[api](provider.url) as view:
        with everycall.record(store=store):
            live = {each.id: view(each) for each in exchanges}
        exported()
        with replay(path, "none"), everycall.record() as run:
            assert {each.id: view(each) for each in exchanges} == live
    assert provider.count == len(exchanges)
    assert [attempt.text for attempt in run.attempts] == [each.expected["text"] for each in exchanges]


SIGNED = (
    Block("reasoning", "First", signature="c2lnMQ==", item_id="rs_1"),
    Block("text", "Looking. ", item_id="msg_1"),
    Block("tool_call", '{"city":"Oslo"}', "weather", "call_1", "fc_1"),
    Block("reasoning", "Second", signature="c2lnMg==", item_id="rs_2"),
    Block("sealed_reasoning", signature="c2VhbGVk", item_id="rs_3"),
    Block("text", "And the time.", item_id="msg_2"),
    Block("tool_call", "{}", "clock", "call_2", "fc_2", signature="c2lnMw=="),
)
ENDPOINTS = [
    *(
        (path, {"stream": stream})
        for path in ("/v1/messages", "/v1/responses", "/v1beta/interactions")
        for stream in (False, True)
    ),
    (CHAT, {}),
    *((f"/model/m/{verb}", {}) for verb in ("converse", "converse-stream")),
    ("/model/anthropic.m/invoke-with-response-stream", {}),
    *((f"/v1beta/models/m:{verb}", {}) for verb in ("generateContent", "streamGenerateContent")),
]


def serve(provider, endpoint, body, blocks):
    request = read_request(match("POST", endpoint), provider.url + endpoint, {}, json.dumps(body).encode())
    headers, chunks = write_reply(request, Written(blocks=blocks, usage=everycall.Usage(9, 4)))
    provider.script(Raw(b"".join(chunks), content_type=dict(headers)["content-type"]))


@pytest.mark.parametrize(("endpoint", "fields"), ENDPOINTS)
def test_signatures_and_the_order_of_blocks_are_kept(endpoint, fields, provider, store, path, exported):
    body = HI | {"input": "Hi"} | fields
    serve(provider, endpoint, body, SIGNED)
    with everycall.record(store=store):
        live = post(provider.url, endpoint, body).content
    exported()
    with replay(path, "none"):
        assert post(unused_url(), endpoint, body).content == live


def test_blocks_are_redacted_and_are_content(provider):
    """A plain reply has none, and a reply that redaction has changed says so."""
    result = json.dumps({"type": "web_fetch_tool_result", "content": f"The key is {SECRET}"})
    for blocks in ((Block("text", "Hi"),), SIGNED, (Block("verbatim", result),), SIGNED, SIGNED):
        serve(provider, "/v1/messages", HI, blocks)
    attempts = []
    for options in ({}, {}, {}, {"redact": lambda text: text.replace("c2ln", "#")}, {"content": False}):
        with everycall.record(**options) as run:
            post(provider.url, "/v1/messages")
        attempts += run.attempts
    assert [len(each.blocks) for each in attempts] == [0, 7, 1, 7, 0]
    assert [each.reply_redacted for each in attempts] == [False, False, True, True, None]
    assert not re.search(f"{SECRET}|c2ln", json.dumps([each.to_dict() for each in attempts[2:]]))


@each_client("openai", "anthropic", "boto3")
async def test_failures_play(kind, provider, store, path, exported):
    """An incident's errors reach the agent as the same exceptions, and its retries get their answers."""
    words = "one two three"
    provider.script(
        Failure(429),
        Failure(401),
        Drop(),
        Answer(words, cut_after=1, abrupt=True),
        Answer(words, error_after=1),
        words,
    )

    async def agent(url):
        seen = []
        async with connect(kind, url) as client:
            for _ in range(5):
                with pytest.raises(Exception) as raised:
                    await (await client.stream()).read()
                seen.append(kinds_of(raised.value))
            return seen, await (await client.stream()).read()

    with everycall.record(store=store) as run:
        live = await agent(provider.url)
    exported()
    with replay(path, "none"), everycall.record() as played:
        assert await agent(unused_url()) == live
    facts = [[(each.status, each.error_type, each.text) for each in one.attempts] for one in (run, played)]
    assert facts[0] == facts[1]
    assert KEY not in path.read_text()


def test_export_says_what_will_not_play(provider, store, path, exported):
    provider.script("Fine", f"Use {SECRET}")
    embedding = {"model": "m", "input": "Hi"}
    with everycall.record(store=store):
        post(provider.url), post(provider.url), post(provider.url, "/v1/embeddings", embedding)
    said = exported()
    assert "Wrote 3 requests" in said and "Attempt 2 will play as redaction left it" in said
    assert "Attempt 3 will be a miss, because a store keeps no embeddings" in said
    with pytest.raises(ReplayMiss, match="keeps no embeddings"), replay(path, "none"):
        texts = [post(provider.url).json()["choices"][0]["message"]["content"] for _ in range(2)]
        post(provider.url, "/v1/embeddings", embedding)
    assert texts == ["Fine", "Use [redacted]"]


def test_run_without_content_says_so(provider, store, path, exported):
    with everycall.record(store=store, content=False):
        post(provider.url)
    assert "recorded without content" in exported(status=1)
    assert not path.exists()


def test_run_of_format_1_says_what_it_lacks(provider, path):
    """Such a store has neither of the fields that a replay uses."""
    with everycall.record() as run:
        post(provider.url, "/v1/messages")
        post(provider.url, "/v1/messages", HI | {"thinking": {"type": "adaptive"}})
    attempts = [replace(each, blocks=(), reply_redacted=None) for each in run.attempts]
    ((shortfall, numbers),) = export(attempts, "old", path).shortfalls.items()
    assert "format 1" in shortfall and numbers == [2]
    with replay(path, "none"):
        assert post(unused_url(), "/v1/messages").json()["content"][0]["text"] == attempts[0].text
