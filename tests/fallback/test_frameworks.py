"""A framework gets fallback through one argument."""

import openai
import pytest

import everycall
from everycall import Fallback, Leg
from tests.fallback.rig import KEYS, TLS
from tests.support.provider import Answer, Drop, Failure


async def langchain(llm, url, streams, is_async=True):
    model = pytest.importorskip("langchain_openai").ChatOpenAI(
        model="big",
        base_url=url,
        api_key=KEYS[0],
        http_client=llm.http_client(verify=TLS),
        http_async_client=llm.async_http_client(verify=TLS),
    )
    if not is_async:
        return "".join(chunk.text for chunk in model.stream("Hi")) if streams else model.invoke("Hi").text
    if streams:
        return "".join([chunk.text async for chunk in model.astream("Hi")])
    return (await model.ainvoke("Hi")).text


async def langchain_sync(llm, url, streams):
    return await langchain(llm, url, streams, is_async=False)


async def pydantic_ai(llm, url, streams):
    package = pytest.importorskip("pydantic_ai")
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    provider = OpenAIProvider(base_url=url, api_key=KEYS[0], http_client=llm.async_http_client(verify=TLS))
    agent = package.Agent(OpenAIChatModel("big", provider=provider))
    if not streams:
        return (await agent.run("Hi")).output
    async with agent.run_stream("Hi") as result:
        return await result.get_output()


async def agent_framework(llm, url, streams):
    package = pytest.importorskip("agent_framework")
    from agent_framework.openai import OpenAIChatClient

    sdk = openai.AsyncOpenAI(base_url=url, api_key=KEYS[0], http_client=llm.async_http_client(verify=TLS))
    agent = package.Agent(client=OpenAIChatClient(model="big", async_client=sdk))
    if streams:
        return (await agent.run("Hi", stream=True).get_final_response()).text
    return (await agent.run("Hi")).text


@pytest.mark.parametrize("streams", [False, True], ids=["plain", "streamed"])
@pytest.mark.parametrize("framework", [langchain, langchain_sync, pydantic_ai, agent_framework])
async def test_it_falls_back(framework, streams, primary, backup):
    """The answer is the fallback's, and the recorded attempts are the requests that the servers saw."""
    primary.script(Failure(503), Drop(), Answer(cut_after=0, abrupt=not streams))
    backup.default = "Small answer"
    llm = Fallback(
        Leg(base_url=f"{primary.url}/v1", api_key=KEYS[0], model="big", max_attempts=3),
        Leg(base_url=f"{backup.url}/v1", api_key=KEYS[1], model="small"),
        backoff_seconds=0,
    )
    async with everycall.record() as run:
        assert await framework(llm, f"{primary.url}/v1", streams) == "Small answer"
    assert (primary.count, backup.count, run.totals.calls) == (3, 1, 1)
    assert [(a.leg, a.model, a.retry_count, a.streaming) for a in run.attempts] == [
        *(("primary", "big", number, streams) for number in range(3)),
        ("fallback", "small", 3, streams),
    ]
    assert [attempt.outcome for attempt in run.attempts] == ["error"] * 3 + ["ok"]
    assert run.fallback_events[-1].name == "success"
