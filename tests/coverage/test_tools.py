import pytest

from tests.coverage.records import attempt, function, ran

STRING = {"type": "string"}
LOOKUP = '''
from langchain_core.tools import tool

@tool
def lookup(order: str):
    """Find an order."""
'''


def statuses(report):
    return [(item.name, item.where, item.status) for item in report.items if item.kind == "tool"]


def test_tools_are_found_in_every_framework_under_the_name_the_model_sees(project):
    """Decorators, constructors, lists, subclasses and schemas each give one item; look-alikes give none."""
    project.write(
        names='SEARCH = "search_web"',
        own="def tool(function): return function",
        app="""
        import everycall, langchain_core.tools as lc, own, names
        from agent_framework import tool as af_tool
        from agents import Agent, function_tool
        from anthropic import beta_tool
        from langchain.tools import BaseTool, tool
        from llama_index.core.tools import FunctionTool, QueryEngineTool, ToolMetadata
        from promptflow.core import tool as flow_tool
        from pydantic_ai import Agent as Typed, Tool

        typed = Typed[int, str]("model")
        @tool(names.SEARCH)
        def search(query): ...
        @function_tool(name_override="renamed")
        def original(): ...
        @af_tool(name="approve")
        async def approve_it(): ...
        @beta_tool
        def weather(): ...
        @flow_tool
        def flow_node(): ...
        @typed.tool
        def with_context(ctx): ...
        @typed.tool_plain(name="plainly")
        def plain(): ...
        @everycall.step("stepped", kind="tool")
        def step_body(): ...
        @everycall.step("not_a_tool")
        @own.tool
        def look_alike(): ...
        def a(): ...
        def b(): ...
        def c(): ...
        def listed(): ...
        class Calculator(BaseTool):
            name: str = "calculator"
            def _run(self, x): ...
        def build():
            @tool
            def nested(): ...
            return [lc.StructuredTool.from_function(a), FunctionTool.from_defaults(fn=b, name="bee"), Tool(c)]
        QueryEngineTool(engine, metadata=ToolMetadata(name="docs", description="Docs"))
        helper = Agent(name="helper", tools=[original, search] + [listed])
        helper.as_tool(tool_name="ask_helper", tool_description="Ask")
        DECLARED = [
            {"type": "function", "function": {"name": "declared", "parameters": {"type": "object"}}},
            {"name": "stepped", "input_schema": {"type": "object", "properties": {}}},
        ]
        CHOICE = {"type": "function", "function": {"name": "only_chosen"}}
        JOB = {"name": "nightly", "parameters": {"hour": 3}}
        """,
    )
    assert set(project.covered()) == {
        *("search_web", "renamed", "approve", "weather", "flow_node", "with_context", "plainly", "stepped"),
        *("a", "bee", "c", "listed", "calculator", "nested", "docs", "ask_helper", "declared"),
    }


def test_a_tool_is_covered_only_once_it_has_run(project):
    """Offered and requested are shown, and do not count; source and wire give one item."""
    project.write(app=LOOKUP)
    tools = [function("lookup", "Find an order.", order=STRING)]
    offered, requested = attempt("Hi", tools=tools), attempt("Hi", tools=tools, calls=[("lookup", {})])
    for records, status in [
        ((), "never offered"),
        ((offered,), "offered, never requested"),
        ((requested,), "requested, never ran"),
        ((requested, ran("lookup")), "ran"),
        ((ran("lookup", "error"),), "ran, failed"),
    ]:
        report = project.measure(*records)
        assert statuses(report) == [("lookup", "app.py:4", status)]
        assert report.items[0].covered == status.startswith("ran")


SCHEMA = {"type": "object", "properties": {}}
ROUND_TRIPS = {
    "chat": (
        function("f"),
        {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "f"}}]},
        {"role": "tool", "tool_call_id": "1", "content": "ok"},
    ),
    "responses": (
        {"type": "function", "name": "f", "parameters": SCHEMA},
        {"type": "function_call", "id": "fc", "call_id": "1", "name": "f"},
        {"type": "function_call_output", "call_id": "1", "output": "ok"},
    ),
    "anthropic": (
        {"name": "f", "input_schema": SCHEMA},
        {"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "f"}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1"}]},
    ),
    "gemini": (
        {"functionDeclarations": [{"name": "f"}]},
        {"role": "model", "parts": [{"functionCall": {"name": "f"}}]},
        {"role": "user", "parts": [{"functionResponse": {"name": "f", "response": {}}}]},
    ),
    "bedrock": (
        {"toolSpec": {"name": "f", "inputSchema": {"json": SCHEMA}}},
        {"role": "assistant", "content": [{"toolUse": {"toolUseId": "1", "name": "f"}}]},
        {"role": "user", "content": [{"toolResult": {"toolUseId": "1"}}]},
    ),
    "smolagents": (
        function("f"),
        {"role": "assistant", "content": "Calling tools:\n[{'id': '1', 'function': {'name': 'f'}}]"},
        {"role": "user", "content": "Observation:\nok"},
    ),
    "react": (
        function("f"),
        {"role": "assistant", "content": "Thought: hm\nAction: f\nAction Input: {}"},
        {"role": "user", "content": "Observation: ok"},
    ),
}


@pytest.mark.parametrize("api", ROUND_TRIPS)
def test_a_result_that_goes_back_covers_its_tool(project, api):
    """In every API's format. Tools that the provider runs itself are no items."""
    tool, call, result = ROUND_TRIPS[api]
    tools = [tool, {"type": "web_search_20250305", "name": "web_search"}, {"googleSearch": {}}]
    assert project.covered(attempt(call, tools=tools)) == {"f": False}
    assert project.covered(attempt(call, result, tools=tools)) == {"f": True}


def test_a_result_finds_a_call_that_only_the_provider_remembers(project):
    """With `previous_response_id`, the request holds the result and not the call."""
    result = {"type": "function_call_output", "call_id": "call_f", "output": "ok"}
    assert project.covered(attempt(tools=[function("f")], calls=[("f", {})]), attempt(result)) == {"f": True}


def test_a_tool_that_was_not_offered_is_not_covered_by_its_refusal(project):
    """The result then says that there is no such tool."""
    _, call, result = ROUND_TRIPS["chat"]
    project.write(app=LOOKUP.replace("lookup", "f"))
    assert project.covered(attempt(call, result, tools=[function("g")])) == {"f": False, "g": False}


def test_tools_of_one_name_in_two_files_are_told_apart(project):
    """By what was offered and requested; a bare step covers neither, and says so."""
    project.write(billing=LOOKUP, shipping=LOOKUP.replace("an order", "a parcel"))
    asked = attempt(tools=[function("lookup", "Find a parcel.", order=STRING)], calls=[("lookup", {})])
    assert statuses(project.measure(asked, ran("lookup"))) == [
        ("lookup", "billing.py:4", "never offered"),
        ("lookup", "shipping.py:4", "ran"),
    ]
    report = project.measure(attempt(), ran("lookup"))
    assert report.tally == (0, 2)
    assert "'lookup'" in report.warnings[0]


def test_a_tool_whose_name_is_computed_is_still_one_item(project):
    """Its description joins the name on the wire to the function."""
    project.write(app=LOOKUP.replace("@tool", "@tool(name=configured())"))
    asked = attempt(tools=[function("find_order", "Find an order.", order=STRING)])
    assert statuses(project.measure(asked, ran("find_order"))) == [("lookup", "app.py:4", "ran")]


def test_a_name_that_the_framework_respells_is_still_one_item(project):
    """As CrewAI does."""
    project.write(app=LOOKUP.replace("@tool", '@tool("Find an Order")'))
    asked = attempt(tools=[function("find_an_order", "Tool Name: find_an_order", order=STRING)])
    assert statuses(project.measure(asked, ran("find_an_order"))) == [("Find an Order", "app.py:4", "ran")]


def test_a_tool_known_only_from_the_wire_is_placed_at_its_function(project):
    """So a pragma on the function leaves it out too."""
    project.write(app="def near(): ...\ndef hidden(): ...  # pragma: no agent cover\n")
    report = project.measure(attempt(tools=[function("near"), function("hidden"), function("remote")]))
    assert [(item.name, item.where) for item in report.items] == [
        ("near", "app.py:1"),
        ("remote", "on the wire"),
    ]


def test_a_forced_schema_is_an_output_and_no_tool(project):
    """Nothing ever runs it, so as a tool it could never be covered."""
    tools = [function("verdict", ok={"type": "boolean"})]
    forced = {"tool_choice": {"type": "function", "function": {"name": "verdict"}}}
    record = attempt(tools=tools, params=forced, calls=[("verdict", {"ok": True})])
    assert project.covered(record) == {"verdict.ok = true": True, "verdict.ok = false": False}


@pytest.mark.parametrize("junk", [None, 5, "text", [], {"function": 3}, {"role": "tool", "tool_call_id": []}])
def test_malformed_traffic_is_ignored(project, junk):
    """A client may send anything."""
    odd = {
        "name": "f",
        "input_schema": {"properties": {"a": junk, "b": {"$ref": "#/x/y", "enum": junk and []}}},
    }
    record = attempt(
        {"content": [junk], "tool_calls": junk}, [junk], tools=[junk, odd], params={"text": junk}
    )
    assert project.covered(record) == {"f": False}


def test_a_schema_is_found_however_its_dictionary_is_spelt(project):
    """A tool that no test offers is an item, with its decisions, when calls build its schema."""
    project.write(
        app="""
        from anthropic.types import ToolParam
        from google.genai import types
        from openai.types.chat import ChatCompletionToolParam
        from openai.types.shared_params import FunctionDefinition

        FLAG = dict(type="object", properties=dict(on=dict(type="boolean")))
        A = dict(type="function", function=dict(name="plain", parameters={}))
        INNER = FunctionDefinition(name="typed", parameters=FLAG)
        B = ChatCompletionToolParam(type="function", function=INNER)
        C = ToolParam(name="claude", input_schema={"type": "object"})
        D = types.FunctionDeclaration(
            name="gemini",
            parameters=types.Schema(type="OBJECT", properties={"unit": types.Schema(enum=["c"])}),
        )
        E = dict(
            name="hidden",  # pragma: no agent cover
            input_schema=FLAG,
        )
        BARE = {"type": "function", "function": {"name": "bare"}}
        client.create(
            tools=[BARE, {"type": "web_search_20250305", "name": "web_search"}],
            tool_choice={"type": "function", "function": {"name": "only_chosen"}},
        )
        """
    )
    assert list(project.covered(kind="tool")) == ["plain", "typed", "claude", "gemini", "bare"]
    assert set(project.covered(kind="decision")) == {
        "typed.on = true",
        "typed.on = false",
        'gemini.unit = "c"',
    }


def test_tools_made_in_a_comprehension_are_found(project):
    """Each function of the list is a tool, and the loop's variable is not its namesake."""
    project.write(
        app="""
        from llama_index.core.tools import FunctionTool

        def add(a, b): ...
        def multiply(a, b): ...
        def each(): ...
        FUNCTIONS = (add, multiply)
        made = [FunctionTool.from_defaults(fn=each) for each in FUNCTIONS]
        """
    )
    assert list(project.covered(kind="tool")) == ["add", "multiply"]
