"""A delegation is covered when the handoff was taken."""

import pytest

from everycall._coverage.reports.cobertura import cobertura
from everycall._coverage.reports.terminal import lines
from tests.coverage.records import attempt, function
from tests.coverage.test_fakes import covering, needs

DESK = """
from agents import Agent
DESK_PROMPT = "Route the ticket."
refunds = Agent(name="Refund desk")
sales = Agent(name="Sales", handoffs=[refunds])
triage = Agent(name="Triage", instructions=DESK_PROMPT, handoffs=[refunds, sales])
"""
TO_SALES = function("transfer_to_sales", "Handoff to the Sales agent to handle the request.")
TO_REFUNDS = function("transfer_to_refund_desk", "Handoff to the Refund desk agent to handle the request.")


def asking(*names, tools=(TO_SALES, TO_REFUNDS), arguments=None, **fields):
    return attempt(
        "Route the ticket.", tools=tools, calls=[(name, arguments or {}) for name in names], **fields
    )


def taken(project, *records):
    return [name for name, covered in project.covered(*records, kind="delegation").items() if covered]


def test_the_agent_that_handed_off_is_told_from_another_with_the_same_target(project):
    """Under the real SDK, with a fake model. The handoffs are no tools."""
    needs("agents")
    project.write(
        app=DESK,
        test_app="""
        import app
        from agents import RunConfig, Runner
        from agents.testing import ScriptedModel, assistant_message, function_call

        def test_chain():
            names = ("transfer_to_sales", "transfer_to_refund_desk")
            steps = [[function_call(name, {}, call_id=name)] for name in names]
            steps.append([assistant_message("Paid.")])
            result = Runner.run_sync(app.triage, "Hi", run_config=RunConfig(model=ScriptedModel(steps)))
            assert result.last_agent is app.refunds
        """,
    )
    report = project.pytest_report("--agent-cov-fail-under=100")
    assert covering(report) == {
        "DESK_PROMPT": ["chain"],
        "Sales -> Refund desk": ["chain"],
        "Triage -> Refund desk": [],
        "Triage -> Sales": ["chain"],
    }
    assert (report["totals"]["total"], report["totals"]["kinds"]["delegation"]["total"]) == (1, 3)


def test_a_transfer_under_adk(project):
    """With the real framework and a fake model."""
    needs("google.adk")
    project.write(
        app="""
        from google.adk.agents import Agent
        billing, shipping = Agent(name="billing"), Agent(name="shipping")
        root = Agent(name="root", sub_agents=[billing, shipping])
        """,
        test_app="""
        import asyncio, app
        from google.adk.models import BaseLlm, LlmResponse
        from google.adk.runners import InMemoryRunner
        from google.genai import types

        transfer = types.Part.from_function_call(name="transfer_to_agent", args={"agent_name": "billing"})
        replies = iter([[transfer], "Paid."])

        class Canned(BaseLlm):
            async def generate_content_async(self, llm_request, stream=False):
                yield LlmResponse(content=types.ModelContent(next(replies)))

        def test_transfer():
            app.root.model = Canned(model="canned")
            assert asyncio.run(InMemoryRunner(app.root).run_debug("Hi", quiet=True))[-1].author == "billing"
        """,
    )
    assert covering(project.pytest_report()) == {"root -> billing": ["transfer"], "root -> shipping": []}


def test_a_handoff_is_taken_only_if_the_run_goes_on(project):
    """Of two in one reply only the first is, and one that two agents could have made covers neither."""
    project.write(app=DESK)
    assert taken(project, asking("transfer_to_sales")) == []
    assert taken(project, asking("transfer_to_sales", "transfer_to_refund_desk"), attempt()) == [
        "Triage -> Sales"
    ]
    report = project.measure(asking("transfer_to_refund_desk"), attempt())
    assert report.kinds["delegation"] == (0, 3)
    assert report.warnings == [
        "Several agents may hand off to 'Refund desk', and a record did not tell which of them did."
    ]


@pytest.mark.parametrize(("setting", "total"), [("", 1), ("delegations = true", 4)])
def test_delegations_are_in_the_total_only_on_request(project, setting, total):
    """So a threshold keeps its meaning. The terminal shows them either way."""
    project.write({"pyproject.toml": f"[tool.everycall]\n{setting}"}, app=DESK)
    report = project.measure(asking())
    assert report.tally == (1, total)
    assert (report.failure(100) is None) == (total == 1)
    assert cobertura(report).count("<method ") == total
    text = "\n".join(line.text for line in lines(report, verbose=False, threshold=None))
    assert "Triage -> Sales" in text and ("not in the total" in text) == (total == 1)


def test_a_handoff_that_only_the_wire_shows_is_a_delegation(project):
    """A tool whose name only looks like one stays a tool."""
    tools = [TO_SALES, function("transfer_to_savings", "Move money.")]
    report = project.measure(asking("transfer_to_sales", tools=tools), attempt())
    assert [(item.kind, item.name, item.covered) for item in report.items] == [
        ("tool", "transfer_to_savings", False),
        ("delegation", "any agent -> sales", True),
    ]


def test_some_frameworks_name_the_target_in_an_argument(project):
    """ADK and CrewAI do, and they name the caller in its instructions."""
    project.write(
        adk_app="""
        from google.adk.agents import Agent
        billing, shipping = Agent(name="billing"), Agent(name="shipping")
        root = Agent(name="root", sub_agents=[billing, shipping])
        """,
        crew_app="""
        from crewai import Agent, Crew
        editor = Agent(role="Editor", allow_delegation=True)
        critic = Agent(role="Critic", allow_delegation=True)
        writer = Agent(role="Staff Writer")
        crew = Crew(agents=[editor, critic, writer])
        """,
    )
    adk = asking(
        "transfer_to_agent", tools=[function("transfer_to_agent")], arguments={"agent_name": "billing"}
    )
    action = 'Action: Ask question to coworker\nAction Input: {"coworker": "staff writer"}'
    crew = attempt(text=action, system_prompt="You are Critic. You find fault.")
    assert taken(project, adk, crew, attempt()) == ["root -> billing", "Critic -> Staff Writer"]
