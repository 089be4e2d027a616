"""What `everycall run --replay` does inside a process: answer while the requests match, then go live."""

import asyncio
import re

import httpx2
import pytest
from msgspec.structs import replace

import everycall
from everycall.testing._resume import planning, resuming
from tests.support.provider import Answer, Failure, ToolCall

SECRET = "ghp_" + "Zy1xWv4tSr7pOn0lKj3hGf6dCb9aZy1xWv4t"


@pytest.fixture
def ask(provider):
    def ask(word):
        if word == "embed":
            return http.post("/v1/embeddings", json={"model": "m", "input": "a"}).status_code
        body = {"model": "m", "messages": [{"role": "user", "content": word}]}
        reply = http.post("/v1/chat/completions", json=body)
        return reply.json()["choices"][0]["message"]["content"] if reply.is_success else reply.status_code

    with httpx2.Client(base_url=provider.url, verify=False) as http:
        yield ask


def recorded(program):
    with everycall.record() as run:
        program()
    return run.attempts


def resumed(attempts, program):
    with planning(attempts, "run") as plan, resuming(plan.folder, None):
        return program()


def test_live_from_the_first_request_that_differs(ask, provider, capsys):
    """Embeddings do not end the replay. After the difference, even a request that is held is sent."""
    provider.script("A", "vector", "B", "C", "D", "vector", "new C", "new D")
    attempts = recorded(lambda: [ask(word) for word in ("a", "embed", "b", "c", "d")])
    answers = resumed(attempts, lambda: [ask(word) for word in ("a", "embed", "b", "see", "d")])
    assert (answers, provider.count) == (["A", 200, "B", "new C", "new D"], 8)
    said = capsys.readouterr().err
    assert re.fullmatch(r'everycall: live from call 3 \(.*py:\d+ ask\).*\n.*content\n.*"c"\n.*"see"\n', said)


@pytest.mark.parametrize(
    ("last", "why"), [(f"Use {SECRET}", "was changed by redaction"), (Failure(500), "it failed in that run")]
)
def test_reply_that_cannot_stand_goes_live(last, why, ask, provider, capsys):
    """A failure that the program went on from is played."""
    provider.script(Failure(400), "B", last, "new C")
    attempts = recorded(lambda: list(map(ask, "abc")))
    assert resumed(attempts, lambda: list(map(ask, "abc"))) == [400, "B", "new C"]
    assert re.search(f"live from call 3 .*{why}", capsys.readouterr().err)


def test_failure_that_a_retry_cured_is_skipped(ask, provider):
    provider.script(Failure(429), "A")
    attempts = recorded(lambda: list(map(ask, "aa")))
    attempts = [replace(each, call_id="one") for each in attempts]
    assert (resumed(attempts, lambda: ask("a")), provider.count) == ("A", 2)


def look(page: int) -> str:
    """Read a page."""
    return f"page {page}"


def langgraph():
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI

    return create_agent(ChatOpenAI(model="m"), [look]).invoke({"messages": "Read"})["messages"][-1].text


async def pydantic_ai():
    from pydantic_ai import Agent

    async with Agent("openai-responses:m", tools=[look]) as agent:
        return (await agent.run("Read")).output


async def agents():
    import agents
    import openai

    async with openai.AsyncOpenAI() as client:
        model = agents.OpenAIResponsesModel("gpt-5", client)
        agent = agents.Agent("reader", model=model, tools=[agents.function_tool(look)])
        config = agents.RunConfig(tracing_disabled=True)
        return (await agents.Runner.run(agent, "Read", run_config=config)).final_output


async def agent_framework():
    import openai
    from agent_framework import Agent
    from agent_framework.openai import OpenAIChatCompletionClient

    async with openai.AsyncOpenAI() as client:
        agent = Agent(client=OpenAIChatCompletionClient(model="m", async_client=client), tools=[look])
        return (await agent.run("Read")).text


@pytest.mark.parametrize("agent", [langgraph, pydantic_ai, agents, agent_framework])
def test_agent_that_stopped_after_its_third_call_finishes(agent, provider, monkeypatch):
    """The provider sees only the two calls that were left, and they are as they would have been."""
    pytest.importorskip(agent.__name__)
    monkeypatch.setenv("OPENAI_BASE_URL", f"{provider.url}/v1")
    monkeypatch.setenv("OPENAI_API_KEY", "made-up")

    def program():
        return agent() if agent is langgraph else asyncio.run(agent())

    looks = [Answer(tool_calls=[ToolCall("look", {"page": page})]) for page in range(4)]
    provider.script(*looks, "Lost", looks[3], "The end")
    assert resumed(recorded(program)[:3], program) == "The end"
    assert provider.count == 7 and provider.requests[5].json == provider.requests[3].json
