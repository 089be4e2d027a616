"""A refusal reaches the caller as it is, and nothing retries it."""

import inspect

import anthropic
import boto3
import openai
import pytest
from botocore.config import Config

import everycall
from everycall._runtime.interceptors import Refusal
from everycall._taps import intercepting
from tests.support.clients import KINDS, connect, each_client
from tests.support.provider import Drop
from tests.taps.interceptors import Scripted, refusing
from tests.taps.libraries import FIELDS


class OverTheCap(Refusal):
    pass


def with_its_own_back_off(client):
    """The test clients skip the SDK's planning of a retry, which is where an older SDK meets a refusal."""
    vars(client.close.__self__).pop("_calculate_retry_timeout", None)
    return client


@each_client(*(kind for kind in KINDS if not kind.startswith(("boto3", "litellm"))))
@pytest.mark.parametrize("how", ["ask", "stream"])
async def test_through_an_sdk(kind, how, provider):
    async with connect(kind, provider.url, retries=3) as client:
        with intercepting(refuser := refusing(OverTheCap), process=False), everycall.record() as run:
            with pytest.raises(OverTheCap) as raised:
                reply = await getattr(with_its_own_back_off(client), how)()
                await reply.read()
    assert refuser.errors == [raised.value]
    assert (type(raised.value), raised.value.__cause__) == (OverTheCap, None)
    assert (len(run.attempts), provider.count) == (1, 0)


@pytest.mark.parametrize("mode", ["legacy", "standard", "adaptive"])
@pytest.mark.parametrize("method", ["converse", "converse_stream"])
def test_through_boto3(mode, method, provider):
    config = Config(retries={"mode": mode, "max_attempts": 3})
    client = boto3.client("bedrock-runtime", endpoint_url=provider.url, config=config)
    with intercepting(refuser := refusing(OverTheCap), process=False), pytest.raises(OverTheCap) as raised:
        getattr(client, method)(modelId="m", messages=[{"role": "user", "content": [{"text": "Hi"}]}])
    assert (refuser.errors, provider.count) == ([raised.value], 0)


@each_client("openai", "anthropic")
async def test_a_call_made_while_handling_a_refusal_fails_and_retries_as_usual(kind, provider):
    provider.default = Drop()
    async with connect(kind, provider.url, retries=1) as client:
        with intercepting(Scripted(Refusal()), process=False):
            try:
                await with_its_own_back_off(client).ask()
            except Refusal:
                with pytest.raises((openai.APIConnectionError, anthropic.APIConnectionError)):
                    await client.ask()
    assert provider.count == 2


@pytest.mark.parametrize("way", ["call", "stream", "http", "http stream"])
@pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])
async def test_through_a_fallback(way, is_async, provider):
    """It is not retried or moved to another leg, and cools no leg, whatever the user's classifier says."""
    fallback = everycall.Fallback(
        everycall.Leg(model="a"),
        everycall.Leg(model="b"),
        classify=lambda _: everycall.Verdict(retry=True, next_leg=True, cooldown=True),
    )
    http = (fallback.async_http_client if is_async else fallback.http_client)() if "http" in way else None
    sdk = (openai.AsyncOpenAI if is_async else openai.OpenAI)(
        base_url=provider.url + "/v1", api_key="key", http_client=http
    )

    def ask(_=None):
        return sdk.chat.completions.create(**FIELDS, stream="stream" in way)

    with intercepting(refuser := refusing(OverTheCap), process=False), pytest.raises(OverTheCap) as raised:
        result = ask() if http else getattr(fallback, f"a{way}" if is_async else way)(ask)
        if way == "stream":
            result = anext(result) if is_async else next(result)
        await result
    if inspect.isawaitable(closing := sdk.close()):
        await closing
    assert (refuser.errors, provider.count) == ([raised.value], 0)
    assert {leg["health"] for leg in fallback.state().values()} == {"healthy"}
