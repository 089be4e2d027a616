"""Tools and delegations, as each framework and a project's own classes write them."""

import pytest

from everycall._coverage.evidence import ToolCode
from everycall._coverage.source.inventory import Inventory


def inventory(project, source, files=()):
    return Inventory(project.write(dict(files), app=source).settings())


# The source, and for each tool the names of the functions that are its own code.
TOOLS = {
    "adk": (
        """
        from google.adk.agents import Agent
        from google.adk.tools import FunctionTool, LongRunningFunctionTool, agent_tool, google_search
        def a(): ...
        def b(): ...
        def c(): ...
        def make(): return Agent(name="pilot", description="Steers.")
        Agent(name="port", tools=[a, FunctionTool(func=b), LongRunningFunctionTool(c), google_search])
        Agent(name="dock", tools=[agent_tool.AgentTool(agent=make())])
        """,
        {"a": ["a"], "b": ["b"], "c": ["c"], "pilot": []},
    ),
    "smolagents": (
        """
        from smolagents import CodeAgent, Tool, ToolCallingAgent, WebSearchTool, tool
        @tool
        def tide(): ...
        class Chart(Tool):
            name = "read_chart"
            def __init__(self): super().__init__()
            def forward(self, area): ...
        scout = ToolCallingAgent(name="scout", tools=[Chart(), WebSearchTool()])
        CodeAgent(name="captain", tools=[tide], managed_agents=[scout])
        """,
        {"tide": ["tide"], "read_chart": ["forward"], "scout": []},
    ),
    "crewai": (
        """
        from crewai.tools import BaseTool, tool
        from langchain_core.tools import Tool
        class Kit:
            @tool("Sound the depth")
            def sound(place): ...
        class Flags(BaseTool):
            name: str = Field(default="Read flags")
            def _run(self): ...
            async def _arun(self): ...
        Tool(name="wind", func=lambda place: 3, description="The wind.")
        """,
        {"Sound the depth": ["sound"], "Read flags": ["_run", "_arun"], "wind": ["<lambda>"]},
    ),
    "mcp": (
        """
        from mcp import types
        from mcp.server.fastmcp import FastMCP
        server = FastMCP("port")
        class Names(str, Enum):
            BERTH = "find_berth"
        @server.tool()
        def moor(): ...
        def cast_off(): ...
        server.add_tool(cast_off, name="leave")
        def register(mcp):
            @mcp.tool(name=Names.BERTH.value)
            def berth(): ...
        @server.resource("log://today")
        def log(): ...
        @low.list_tools()
        async def listing(): return [types.Tool(name="weigh", description="Weighs.", inputSchema={})]
        """,
        {"moor": ["moor"], "leave": ["cast_off"], "find_berth": ["berth"], "weigh": []},
    ),
    "own classes": (
        """
        class BaseTool:
            def __init__(self, name, description): self.name = name
            def __call__(self): return self.execute()
        class Horn(BaseTool):
            def __init__(self): super().__init__("sound_horn", "Sounds it.")
            def execute(self): ...
        class Lamp(BaseTool):
            @property
            def name(self):
                '''What the model calls it.'''
                return "light_lamp"
            def run(self): ...
        class Bell(BaseTool):
            name = "ring_bell"
        class Gong(BaseTool):
            name = "beat_gong"
        class Abstract(BaseTool):
            def __init__(self, name): super().__init__(name=name, description="Any.")
        class Rope:
            name = "throw_rope"
            def __call__(self): ...
        class HostedSearchTool:
            name = "web_search"
        class ToolResult:
            name = "result"
        Agent(tools=[Rope(), HostedSearchTool()])
        """,
        {
            "sound_horn": ["execute"],
            "light_lamp": ["run"],
            "ring_bell": [],
            "beat_gong": [],
            "throw_rope": ["__call__"],
        },
    ),
    "own registry": (
        """
        def tool(function):
            KNOWN[function.__name__] = function
            return function
        @dataclass
        class ToolSpec:
            name: str
        @tool
        def a(): ...
        @tool_registry.register("bee", description="B.")
        def b(): ...
        def c(): ...
        def d(): ...
        @log_tool_call
        def logged(): ...
        ToolSpec(name="sea", description="C.", handler=c)
        registry.register_tool("dee", d)
        parser.add_argument(name="verbose", description="Says more.")
        """,
        {"a": ["a"], "bee": ["b"], "sea": ["c"], "dee": ["d"]},
    ),
    "lists that are built": (
        """
        def a(): ...
        def b(): ...
        def c(): ...
        def d(): ...
        def unused(): ...
        def chosen(more):
            found = [a]
            if more:
                found.append(b)
            return found
        class Desk:
            def e(self): ...
            def make(self, given): return Agent(tools=[*chosen(True), self.e] + given)
        Desk().make([c])
        SUBAGENT = {"name": "helper", "tools": [d]}
        """,
        {name: [name] for name in "abcde"},
    ),
    "schemas that are built": (
        """
        def a(): ...
        def of_function(f): return {"type": "function", "function": {"name": f.__name__, "parameters": {}}}
        def of_name(name): return {"name": name, "input_schema": {"type": "object"}}
        client.create(tools=[of_function(each) for each in (a,)] + [of_name("b")])
        client.create(tools=json.load(open("tools.json")))
        def call(tool): return tool("c", 1)
        """,
        {"a": ["a"], "b": [], "stored": []},
    ),
    "agents sdk": (
        """
        from agents import Agent
        pilot = Agent(name="Harbour Pilot")
        Agent(name="Port", tools=[pilot.as_tool(None, "Steers."), pilot.as_tool("steer", "Steers.")])
        """,
        {"harbour_pilot": [], "steer": []},
    ),
    "classes that are no tools": (
        """
        from typing import Literal
        class Winch:
            size: Literal["small"] = "small"
            def __call__(self): ...
        Shed(tools=[Winch, "hammer"])
        """,
        {},
    ),
}


@pytest.mark.parametrize("case", TOOLS)
def test_a_tool_has_the_name_the_model_sees_and_its_own_code(project, case):
    """Code that several tools share is no one's own."""
    source, expected = TOOLS[case]
    stored = {"tools.json": '[{"name": "stored", "input_schema": {"type": "object"}}]'}
    tools = inventory(project, source, stored).tools
    assert {tool.item.name: [each.name for each in tool.code] for tool in tools} == expected
    assert len(tools) == len(expected)
    assert all(tool.served == (case == "mcp") for tool in tools)


def test_code_is_named_as_its_code_object_is(project):
    """A function's first line is that of its first decorator."""
    source = "from agents import function_tool\n\n@function_tool\n@other\ndef find(): ..."
    [tool] = inventory(project, source).tools
    [code] = [each for each in compile(source, "app.py", "exec").co_consts if hasattr(each, "co_name")]
    assert tool.code == [ToolCode(str(project.root / "app.py"), code.co_firstlineno, code.co_name)]


def test_a_tool_that_is_an_agent_names_it(project):
    """So that the agent's own run shows that the tool ran."""
    tools = inventory(project, TOOLS["agents sdk"][0]).tools
    assert [tool.agent for tool in tools] == ["Harbour Pilot"] * 2


DELEGATIONS = {
    "agents sdk": (
        """
        from agents import Agent, handoff
        fees = Agent[Context](name="Fees Desk")
        berths = Agent(name="Berths")
        front = Agent(name="Front", handoffs=[fees, handoff(berths, tool_name_override="book")])
        fees.handoffs.append(front)
        berths.handoffs = [front]
        berths.handoffs += [fees]  # pragma: no agent cover
        """,
        {
            "Front -> Fees Desk": "transfer_to_fees_desk",
            "Front -> Berths": "book",
            "Fees Desk -> Front": "transfer_to_front",
            "Berths -> Front": "transfer_to_front",
        },
    ),
    "adk": (
        """
        from google.adk.agents import Agent, SequentialAgent
        steps = SequentialAgent(name="steps", sub_agents=[Agent(name="first")])
        Agent(name="root", sub_agents=[steps])
        """,
        {"root -> steps": "transfer_to_agent"},
    ),
    "langgraph": (
        """
        to_fees = create_handoff_tool(agent_name="fees")
        front = create_react_agent(model, [to_fees], name="front")
        create_handoff_tool(agent_name="berths", name="book")
        create_supervisor([front], model=model)
        """,
        {
            "front -> fees": "transfer_to_fees",
            "any agent -> berths": "book",
            "supervisor -> front": "transfer_to_front",
        },
    ),
    "autogen": ('AssistantAgent("front", handoffs=["fees"])', {"front -> fees": "transfer_to_fees"}),
    "llamaindex": ('FunctionAgent(name="front", can_handoff_to=["fees"])', {"front -> fees": "handoff"}),
    "agent framework": (
        'HandoffBuilder().add_handoff(Agent(name="front"), [Agent(name="fees")])',
        {"front -> fees": "handoff_to_fees"},
    ),
    "crewai": (
        """
        from crewai import Agent, Crew
        @CrewBase
        class Port:
            agents_config = "config/agents.yaml"
            @agent
            def master(self): return Agent(config=self.agents_config["master"])
            @agent
            def clerk(self): return Agent(role="Clerk")
            @crew
            def crew(self): return Crew(agents=self.agents)
        """,
        {"Harbour master -> Clerk": "delegate_work_to_coworker"},
    ),
}


@pytest.mark.parametrize("case", DELEGATIONS)
def test_each_handoff_that_a_model_may_choose_is_a_delegation(project, case):
    """It carries the tool that the model calls, which is no item of its own."""
    source, expected = DELEGATIONS[case]
    crew = {"config/agents.yaml": "master:\n  role: >\n    Harbour master\n  allow_delegation: true"}
    found = inventory(project, source, crew)
    kept = [each for each in found.delegations if not each.item.spot.excluded]
    assert {each.item.name: each.tool_name for each in kept} == expected
    assert found.tools == []


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("import openai", True),
        ("from google.adk import Agent", True),
        ("import mcp\nimport agentsmith", False),
    ],
)
def test_the_inventory_says_whether_the_project_calls_models(project, source, expected):
    """An MCP server does not."""
    assert inventory(project, source).calls_models is expected
