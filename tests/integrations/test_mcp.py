import pytest

pytest.importorskip("mcp.server.mcpserver")

import mcp
from mcp.server.mcpserver import MCPServer

import everycall
from tests.integrations.trees import assert_tree, assert_unpatched, content_of, weather


def client():
    server = MCPServer("forecasts")
    server.add_tool(weather)
    return mcp.Client(server)


@pytest.mark.parametrize("through", ["client", "session"])
async def test_a_tool_call_is_one_step(through):
    async with client() as connected:
        with everycall.record() as run:
            caller = connected if through == "client" else connected.session
            await caller.call_tool("weather", {"city": "Oslo"})

    assert_tree(run, "tool weather")
    assert content_of(run, "weather") == ({"city": "Oslo"}, "Rain in Oslo")
    assert_unpatched("mcp.")


async def test_a_failure_that_the_server_reports():
    async with client() as connected:
        with everycall.record() as run:
            result = await connected.call_tool(name="weather", arguments={"city": "Atlantis"})

    assert_tree(run, "tool weather error ToolError")
    assert run.steps[0].error == result.content[0].text


@pytest.mark.parametrize(
    ("name", "tree"),
    [
        ("weather", "tool weather error ToolError"),
        ("forecasts_weather", "tool forecasts_weather error ToolError"),
        ("plan_trip", "tool plan_trip\n  tool weather error ToolError"),
    ],
)
async def test_a_frameworks_tool_that_stands_for_it_has_the_only_step(name, tree):
    tools = pytest.importorskip("langchain_core.tools")

    @tools.tool(name)
    async def wrapper(city: str):
        """Asks the server."""
        return (await connected.call_tool("weather", {"city": city})).content[0].text

    async with client() as connected:
        with everycall.record() as run:
            await wrapper.ainvoke({"city": "Atlantis"})
    assert_tree(run, tree)
