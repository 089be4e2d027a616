"""The real SDKs behind one async interface, so that one test serves them all.

    @each_client()                                  # or each_client("openai", "boto3")
    async def test_it(kind, provider):
        async with connect(kind, provider.url, retries=0, timeout=30) as client:
            text = await client.ask()
            stream = await client.stream()
            first = await stream.read(1)            # the text of the next delta
            rest = await stream.read()
            await stream.close()

A sync client runs on the loop's own thread. Retries do not wait, where the SDK lets us say so.
"""

import inspect
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import cache, partial

import pytest

KEY = "test-key-4f9a81c2d7e35b60"


async def _settle(value):
    return await value if inspect.isawaitable(value) else value


class Stream:
    def __init__(self, chunks, text_of):
        self.chunks, self._text_of = chunks, text_of
        self._iterator = None

    async def read(self, deltas=None):
        is_async = hasattr(self.chunks, "__aiter__")
        self._iterator = self._iterator or (aiter(self.chunks) if is_async else iter(self.chunks))
        texts = []
        while len(texts) != deltas:
            chunk = await anext(self._iterator, None) if is_async else next(self._iterator, None)
            if chunk is None:
                break
            if text := self._text_of(chunk):
                texts.append(text)
        return "".join(texts)

    async def close(self):
        # LiteLLM's sync wrapper has no close of its own.
        inner = getattr(self.chunks, "completion_stream", None)
        target = inner if inner is not None and not inspect.iscoroutinefunction(inner.close) else self.chunks
        await _settle((getattr(target, "aclose", None) or target.close)())


@dataclass
class Client:
    send: object
    """(prompt, model, stream) -> the SDK's reply"""
    text_of: object
    delta_of: object
    close: object
    model: str = "test-model"

    async def ask(self, prompt="Hi", model=None):
        return self.text_of(await _settle(self.send(prompt, model or self.model, False)))

    async def stream(self, prompt="Hi", model=None):
        return Stream(await _settle(self.send(prompt, model or self.model, True)), self.delta_of)


def _messages(prompt):
    return [{"role": "user", "content": prompt}]


def _chat_text(reply):
    return reply.choices[0].message.content


def _chat_delta(chunk):
    return chunk.choices and chunk.choices[0].delta.content


def _openai(url, retries, timeout, *, name="OpenAI", responses=False, http=None):
    import openai

    options = {"http_client": http(openai)} if http else {}
    sdk = getattr(openai, name)(
        base_url=f"{url}/v1", api_key=KEY, max_retries=retries, timeout=timeout, **options
    )
    sdk._calculate_retry_timeout = lambda *_, **__: 0  # noqa: SLF001
    if responses:
        return Client(
            lambda prompt, model, stream: sdk.responses.create(model=model, input=prompt, stream=stream),
            lambda reply: reply.output_text,
            lambda event: event.type == "response.output_text.delta" and event.delta,
            sdk.close,
        )

    def send(prompt, model, stream):
        options = {"stream": True, "stream_options": {"include_usage": True}} if stream else {}
        return sdk.chat.completions.create(model=model, messages=_messages(prompt), **options)

    return Client(send, _chat_text, _chat_delta, sdk.close)


def _on_httpx(name):
    def make(_):
        import httpx

        return getattr(httpx, name)(verify=False)

    return make


def _on_aiohttp(sdk):
    return sdk.DefaultAioHttpClient()


def _anthropic(url, retries, timeout, *, name="Anthropic", http=None):
    import anthropic

    if "Vertex" in name:
        options = {"region": "us-east5", "project_id": "project", "access_token": KEY}
    else:
        options = {"aws_region": "us-east-1"} if "Bedrock" in name else {"api_key": KEY}
    options |= {"http_client": http(anthropic)} if http else {}
    sdk = getattr(anthropic, name)(base_url=url, max_retries=retries, timeout=timeout, **options)
    sdk._calculate_retry_timeout = lambda *_, **__: 0  # noqa: SLF001
    return Client(
        lambda prompt, model, stream: sdk.messages.create(
            model=model, messages=_messages(prompt), max_tokens=64, stream=stream
        ),
        lambda reply: reply.content[0].text,
        lambda event: event.type == "content_block_delta" and event.delta.text,
        sdk.close,
    )


@cache
def _tls():
    """Loading the certificates is most of the cost of making a client, and loopback needs none."""
    import ssl

    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def _gemini(url, retries, timeout, *, through=None):
    import httpx
    from google import genai

    options = {
        "base_url": url,
        "timeout": int(timeout * 1000),
        "retry_options": {
            "attempts": retries + 1,
            "initial_delay": 0.001,
            "max_delay": 0.001,
            "jitter": 0.001,
        },
        "client_args": {"verify": _tls()},
        "async_client_args": {"verify": _tls(), "ssl": _tls()},
    }
    if through == "httpx":
        options["async_client_args"]["transport"] = httpx.AsyncHTTPTransport(verify=_tls())
    sdk = genai.Client(api_key=KEY, http_options=options)

    def send(prompt, model, stream):
        models = sdk.aio.models if through else sdk.models
        method = models.generate_content_stream if stream else models.generate_content
        return method(model=model, contents=prompt, config={"automatic_function_calling": {"disable": True}})

    return Client(
        send, lambda reply: reply.text, lambda chunk: chunk.text, sdk.aio.aclose if through else sdk.close
    )


@cache
def _aws():
    import boto3

    return boto3.Session()


def _boto3(url, retries, timeout):
    from botocore.config import Config

    config = Config(retries={"total_max_attempts": retries + 1, "mode": "standard"}, read_timeout=timeout)
    sdk = _aws().client("bedrock-runtime", endpoint_url=url, config=config)
    sdk.meta.events.register_first("needs-retry.bedrock-runtime", partial(_retry_at_once, retries))

    def send(prompt, model, stream):
        options = {"modelId": model, "messages": [{"role": "user", "content": [{"text": prompt}]}]}
        return sdk.converse_stream(**options)["stream"] if stream else sdk.converse(**options)

    return Client(
        send,
        lambda reply: reply["output"]["message"]["content"][0]["text"],
        lambda event: event.get("contentBlockDelta", {}).get("delta", {}).get("text"),
        sdk.close,
    )


def _retry_at_once(retries, attempts, response, **_):
    failed = response is None or response[0].status_code >= 429
    return 0 if failed and attempts <= retries else None


def _litellm(url, retries, timeout, *, is_async=False):
    litellm = pytest.importorskip("litellm")

    def send(prompt, model, stream):
        return (litellm.acompletion if is_async else litellm.completion)(
            model=f"openai/{model}",
            messages=_messages(prompt),
            api_base=f"{url}/v1",
            api_key=KEY,
            max_retries=retries,
            timeout=timeout,
            **({"stream": True, "stream_options": {"include_usage": True}} if stream else {}),
        )

    async def close():
        for cached in litellm.in_memory_llm_clients_cache.cache_dict.values():
            await _settle(cached.close())
        litellm.in_memory_llm_clients_cache.flush_cache()

    return Client(send, _chat_text, _chat_delta, close)


KINDS = {
    "openai": _openai,
    "openai-async": partial(_openai, name="AsyncOpenAI"),
    "openai-httpx": partial(_openai, http=_on_httpx("Client")),
    "openai-httpx-async": partial(_openai, name="AsyncOpenAI", http=_on_httpx("AsyncClient")),
    "openai-aiohttp-async": partial(_openai, name="AsyncOpenAI", http=_on_aiohttp),
    "responses": partial(_openai, responses=True),
    "anthropic": _anthropic,
    "anthropic-async": partial(_anthropic, name="AsyncAnthropic"),
    "anthropic-aiohttp-async": partial(_anthropic, name="AsyncAnthropic", http=_on_aiohttp),
    "vertex": partial(_anthropic, name="AnthropicVertex"),
    "bedrock": partial(_anthropic, name="AnthropicBedrock"),
    "bedrock-async": partial(_anthropic, name="AsyncAnthropicBedrock"),
    "gemini": _gemini,
    "gemini-httpx-async": partial(_gemini, through="httpx"),
    "gemini-aiohttp-async": partial(_gemini, through="aiohttp"),
    "boto3": _boto3,
    "litellm": _litellm,
    "litellm-async": partial(_litellm, is_async=True),
}
ASYNC_KINDS = [kind for kind in KINDS if kind.endswith("-async")]


def kinds_of(error):
    """An exception's class, and its cause's if an SDK has wrapped that of an HTTP library."""
    wrapped = type(error).__module__.startswith(("openai", "anthropic", "litellm"))
    return type(error), type(error.__cause__) if wrapped else None


def each_client(*kinds):
    return pytest.mark.parametrize("kind", kinds or KINDS)


@asynccontextmanager
async def connect(kind, url, retries=0, timeout=30):
    client = KINDS[kind](url, retries, timeout)
    try:
        yield client
    finally:
        await _settle(client.close())
