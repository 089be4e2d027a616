"""Legs of each provider's own SDK."""

import asyncio
import gc

import anthropic
import boto3
import openai
import pytest
from botocore.config import Config
from google import genai

import everycall
from everycall import Fallback, Leg
from tests.fallback.rig import KEYS, MESSAGES, TLS, chat, http, text_of
from tests.support.programs import eventually
from tests.support.provider import Answer, Drop, Failure, Raw

CONVERSATION = [{"role": "user", "content": [{"text": "Hi"}]}]
NO_TOOLS = {"automatic_function_calling": {"disable": True}}


def make_openai(url, is_async=False):
    sdk = openai.AsyncOpenAI if is_async else openai.OpenAI
    return sdk(base_url=f"{url}/v1", api_key=KEYS[0], http_client=http(is_async))


def make_anthropic(url, is_async=False):
    sdk = anthropic.AsyncAnthropic if is_async else anthropic.Anthropic
    return sdk(base_url=url, api_key=KEYS[1], http_client=http(is_async, anthropic))


def make_gemini(url, retries=True):
    options = {
        "base_url": url,
        "client_args": {"verify": TLS},
        "async_client_args": {"verify": TLS, "ssl": TLS},
    }
    if retries:
        options["retry_options"] = {"attempts": 3, "initial_delay": 0.001, "jitter": 0.001}
    return genai.Client(api_key=KEYS[2], http_options=options)


def make_boto3(url):
    return boto3.client("bedrock-runtime", endpoint_url=url, config=Config(retries={"total_max_attempts": 2}))


def message(client, **options):
    return client.messages.create(model="m", messages=MESSAGES, max_tokens=9, **options)


PLAIN = {
    "openai": (make_openai, lambda client: chat(client, "m")),
    "anthropic": (make_anthropic, message),
    "gemini": (
        make_gemini,
        lambda client: client.models.generate_content(model="m", contents="Hi", config=NO_TOOLS),
    ),
    "boto3": (make_boto3, lambda client: client.converse(modelId="m", messages=CONVERSATION)),
}


@pytest.mark.parametrize("sdk", PLAIN)
def test_retries_are_off_on_a_copy(sdk, primary, backup):
    """A leg sends each attempt once. The user's client still retries, and outlives the Fallback."""
    make, ask = PLAIN[sdk]
    client = make(primary.url)
    llm = Fallback(Leg(client), Leg(make(backup.url)), backoff_seconds=0)
    primary.script(Failure(500), Drop())
    llm.call(lambda leg: ask(leg.client))
    assert (primary.count, backup.count) == (2, 1)
    del llm
    if sdk == "gemini":  # Its objects close their connections when they are collected.
        gc.collect()
    primary.script(Failure(500, headers={"retry-after-ms": "1"}))
    ask(client)
    assert primary.count == 4


@pytest.mark.parametrize("sdk", ["openai", "anthropic", "gemini"])
def test_an_empty_or_failed_200_is_retried(sdk, primary):
    """The SDK returns these as if they were answers. An answer that ends properly with no text is one."""
    make, ask = PLAIN[sdk]
    primary.script(Raw(b"{}"), Answer(error_after=0), Answer(""))
    llm = Fallback(Leg(make(primary.url), max_attempts=9), Leg(), backoff_seconds=0)
    llm.call(lambda leg: ask(leg.client))
    assert primary.count == 3


@pytest.mark.parametrize("retries", [True, False])
async def test_async_gemini_sends_each_attempt_once(primary, backup, retries):
    """Even the retry that the SDK adds over aiohttp is off, for a client or its `.aio`."""
    clients = [make_gemini(primary.url, retries), make_gemini(backup.url)]
    llm = Fallback(Leg(clients[0]), Leg(clients[1].aio), backoff_seconds=0)
    primary.default, backup.default = Drop(), Failure(500)
    with pytest.raises(genai.errors.ServerError):
        await llm.acall(
            lambda leg: getattr(leg.client, "aio", leg.client).models.generate_content(
                model="m", contents="Hi", config=NO_TOOLS
            )
        )
    assert (primary.count, backup.count) == (2, 2)
    for client in clients:
        await client.aio.aclose()


def test_openai_falls_back_to_anthropic(primary, backup):
    """Legs may be of different providers, plain and streamed, and their attempts form one call."""
    primary.default = Failure(503)
    legs = Leg(make_openai(primary.url), model="m"), Leg(make_anthropic(backup.url), model="m", name="claude")

    def ask(leg, **options):
        return (
            message(leg.client, **options) if leg.name == "claude" else chat(leg.client, leg.model, **options)
        )

    with everycall.record() as run:
        assert Fallback(*legs, max_attempts=1).call(ask).content[0].text == "Hello world"
        events = list(Fallback(*legs, max_attempts=1).stream(lambda leg: ask(leg, stream=True)))
    assert (events[0].type, events[-1].type) == ("message_start", "message_stop")
    assert [(a.api, a.leg, a.retry_count, a.outcome) for a in run.attempts] == 2 * [
        ("openai.chat", "primary", 0, "error"),
        ("anthropic.messages", "claude", 1, "ok"),
    ]
    assert run.totals.calls == 2


def anthropic_text(event):
    return event.delta.text if event.type == "content_block_delta" else ""


STREAMED = {
    "chat": (make_openai, lambda client: chat(client, "m", stream=True), text_of),
    "chat helper": (
        make_openai,
        lambda client: client.chat.completions.stream(model="m", messages=MESSAGES),
        lambda event: event.delta if event.type == "content.delta" else "",
    ),
    "responses": (
        make_openai,
        lambda client: client.responses.create(model="m", input="Hi", stream=True),
        lambda event: getattr(event, "delta", ""),
    ),
    "anthropic": (make_anthropic, lambda client: message(client, stream=True), anthropic_text),
    "anthropic helper": (
        make_anthropic,
        lambda client: client.messages.stream(model="m", messages=MESSAGES, max_tokens=9),
        anthropic_text,
    ),
    "gemini": (
        make_gemini,
        lambda client: client.models.generate_content_stream(model="m", contents="Hi", config=NO_TOOLS),
        lambda chunk: chunk.text or "",
    ),
    "boto3": (
        lambda url, is_async=False: make_boto3(url),
        lambda client: client.converse_stream(modelId="m", messages=CONVERSATION),
        lambda event: event.get("contentBlockDelta", {}).get("delta", {}).get("text", ""),
    ),
}


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("api", STREAMED)
async def test_each_kind_of_stream(api, is_async, primary):
    """Before content, any failure is unseen and no preamble comes twice. After it, a clean cut is raised."""
    make, ask, text = STREAMED[api]
    if api == "gemini":
        owner = make_gemini(primary.url)
        client = owner.aio if is_async else owner
    else:
        client = make(primary.url, is_async)
    llm = Fallback(Leg(client, max_attempts=5), Leg(client), backoff_seconds=0)

    async def read(chunks):
        if not is_async:
            return chunks.extend(llm.stream(lambda leg: ask(leg.client)))
        run = (lambda client: asyncio.to_thread(ask, client)) if api == "boto3" else ask
        async for chunk in llm.astream(lambda leg: run(leg.client)):
            chunks.append(chunk)

    await read(clean := [])
    primary.script(Answer(cut_after=-1), Answer(cut_after=0), Answer(error_after=0), Failure(503))
    await read(chunks := [])
    assert ("".join(map(text, chunks)), len(chunks), primary.count) == ("Hello world", len(clean), 6)
    primary.script(Answer(cut_after=1))
    with pytest.raises(ConnectionError, match="cut short"):
        await read(chunks := [])
    assert ("".join(map(text, chunks)), primary.count) == ("Hello", 7)
    if api == "gemini":
        await owner.aio.aclose()


@pytest.mark.parametrize("api", ["anthropic helper", "gemini", "boto3"])
@pytest.mark.parametrize("stuck", [{"hold": True}, {"stall_after": 0}], ids=str)
def test_a_deadline_frees_the_connection_of_any_sdk(api, stuck, primary):
    """Even where the SDK hides its socket in a generator."""
    make, ask, _ = STREAMED[api]
    primary.default = Answer(**stuck)
    llm = Fallback(Leg(make(primary.url)), Leg(max_attempts=9), first_chunk_seconds=0.2, max_attempts=1)
    assert list(llm.stream(lambda leg: ask(leg.client) if leg.client else ["plain"])) == ["plain"]
    request = primary.wait_for(1)
    assert request.done.wait(30) and request.hung_up


def test_a_reply_that_only_pings_is_freed(primary):
    """The SDK reads on and on, and hands over no chunk."""
    primary.default = Answer(ping_after=0)
    llm = Fallback(
        Leg(make_openai(primary.url)), Leg(max_attempts=9), first_chunk_seconds=0.2, max_attempts=1
    )
    assert list(llm.stream(lambda leg: chat(leg.client, "m", stream=True) if leg.client else [1])) == [1]
    eventually(lambda: primary.count and not primary.connections)


def test_a_subclass_with_a_constructor_of_its_own_has_its_retries_off_too(primary, backup):
    """The SDK cannot copy such a client. The leg's address and key still apply, and to the copy alone."""

    class Company(openai.OpenAI):
        def __init__(self):
            super().__init__(base_url=f"{primary.url}/v1", api_key=KEYS[0], http_client=http())

    primary.default = Failure(500)
    with Company() as client:
        resource = client.chat
        second = Leg(client, base_url=f"{backup.url}/v1", api_key=KEYS[1])
        Fallback(Leg(client), second, backoff_seconds=0).call(lambda leg: chat(leg.client, "big"))
        assert (client.max_retries, client.api_key, client.chat) == (2, KEYS[0], resource)
    assert len(primary.requests) == 2
    assert [request.headers["authorization"] for request in backup.requests] == [f"Bearer {KEYS[1]}"]
