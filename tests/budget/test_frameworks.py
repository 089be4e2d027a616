"""An agent whose model calls a tool for ever stops at its budget, with an error that names it."""

import openai
import pytest

import everycall
from tests.support.provider import Answer, ToolCall


def look() -> str:
    """Look again."""
    return "nothing yet"


async def langchain(url):
    model = pytest.importorskip("langchain_openai").ChatOpenAI(model="gpt-4o", base_url=url, api_key="key")
    await pytest.importorskip("langchain.agents").create_agent(model, [look]).ainvoke({"messages": ["Hi"]})


async def pydantic_ai(url):
    package = pytest.importorskip("pydantic_ai")
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    model = OpenAIChatModel("gpt-4o", provider=OpenAIProvider(base_url=url, api_key="key"))
    await package.Agent(model, tools=[look]).run("Hi")


async def agents_sdk(url):
    """The looping agent is another's tool, whose errors the SDK hands to the model."""
    agents = pytest.importorskip("agents")
    model = agents.OpenAIResponsesModel("gpt-4o", openai.AsyncOpenAI(base_url=url, api_key="key"))
    inner = agents.Agent(name="inner", model=model, tools=[agents.function_tool(look)])
    await agents.Runner.run(
        agents.Agent(name="outer", model=model, tools=[inner.as_tool("look", "Look")]), "Hi"
    )


async def agent_framework(url):
    package = pytest.importorskip("agent_framework")
    from agent_framework.openai import OpenAIChatClient

    client = OpenAIChatClient(model="gpt-4o", async_client=openai.AsyncOpenAI(base_url=url, api_key="key"))
    await package.Agent(client=client, tools=[look]).run("Hi")


@pytest.mark.parametrize("agent", [langchain, pydantic_ai, agents_sdk, agent_framework])
async def test_an_agent_stops(agent, provider):
    def look_again(request):
        is_outer = agent is agents_sdk and provider.count == 1
        return Answer(tool_calls=[ToolCall("look", {"input": "Hi"} if is_outer else {})])

    provider.default = look_again
    with everycall.budget(calls=3, name="night") as cap, pytest.raises(Exception, match="budget 'night'"):
        await agent(f"{provider.url}/v1")
    assert (provider.count, cap.refused) == (3, 2 if agent is agents_sdk else 1)
