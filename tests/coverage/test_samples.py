import json
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.support.provider import Answer, ToolCall

SAMPLES = Path(__file__).with_name("samples")
PACKAGES = {
    "bare_openai": "openai",
    "bare_anthropic": "anthropic",
    "on_langgraph": "langgraph",
    "on_pydantic_ai": "pydantic_ai",
    "on_agents_sdk": "agents",
    "on_agent_framework": "agent_framework",
    "on_llama_index": "llama_index",
}
VERDICT = {"intent": "refund", "urgent": False}
SUITE = """
import asyncio, app

def test_asks():
    assert asyncio.run(app.ask()).intent.value == "refund"
"""


def verdict(request):
    """As a call of the framework's output tool, where it offers one."""
    for name in ("Verdict", "final_result"):
        if f'"name": "{name}"' in json.dumps(request.json.get("tools")):
            return Answer(tool_calls=[ToolCall(name, VERDICT)])
    return Answer(json.dumps(VERDICT))


@pytest.mark.parametrize("sample", PACKAGES)
def test_a_sample_project_gives_its_known_answer(served, provider, sample):
    """Under each real SDK and framework: exactly these items, each in its file, and exactly these covered."""
    if find_spec(PACKAGES[sample]) is None:
        pytest.skip(f"{PACKAGES[sample]} is not installed")
    served.write(
        app=(SAMPLES / f"{sample}.py").read_text(), shop=(SAMPLES / "shop.py").read_text(), test_app=SUITE
    )
    if sample == "on_llama_index":
        provider.script(
            'Thought: Look.\nAction: lookup\nAction Input: {"detail": "full"}',
            "Thought: Done.\nAnswer: Sent.",
        )
    else:
        provider.script(Answer(tool_calls=[ToolCall("lookup", {"detail": "full"})]))
    provider.script(verdict)

    report = served.pytest_report()

    detail = "Lookup.detail" if sample == "bare_openai" else "lookup.detail"
    found = [
        (item["kind"], item["name"], item["value"], item["file"], item["covered"]) for item in report["items"]
    ]
    assert found == [
        ("prompt", "SUPPORT_PROMPT", None, "shop.py", True),
        ("prompt", "APOLOGY_PROMPT", None, "shop.py", False),
        ("tool", "lookup", None, "app.py", True),
        ("tool", "refund", None, "app.py", False),
        ("decision", detail, "brief", "app.py", False),
        ("decision", detail, "full", "app.py", True),
        ("decision", "Verdict.intent", "refund", "shop.py", True),
        ("decision", "Verdict.intent", "sales", "shop.py", False),
        ("decision", "Verdict.urgent", True, "shop.py", False),
        ("decision", "Verdict.urgent", False, "shop.py", True),
    ]
    for item in report["items"]:
        assert item["tests"] == (["test_app.py::test_asks"] if item["covered"] else [])
    assert (report["totals"]["percent"], report["warnings"]) == (50, [])


def test_the_example_suite_runs_offline(project):
    """From its replays alone, with the report that the README shows."""
    examples = Path(__file__).parents[2] / "examples"
    report = project.pytest_report(
        examples, f"--agent-source-dir={examples / 'agent.py'}", "--replay-mode=none"
    )
    missing = [(item["name"], item["value"]) for item in report["items"] if not item["covered"]]
    assert missing == [("escalate", None), ("Triage.topic", "other"), ("support.recover", None)]
    assert report["totals"]["total"] == 11


def test_promptflow_tools_and_templates(served):
    """A flow's tool is covered by running, though it never appears on the wire."""
    if find_spec("promptflow") is None:
        pytest.skip("needs `.ci/matrix promptflow`")
    served.write(
        {
            "chat.jinja2": "# system:\nYou answer briefly.\n# user:\n{{ question }}",
            "idle.jinja2": "Say {{ x }}.",
        },
        app="""
        import everycall
        from promptflow.core import tool

        @tool(name="Ask the model")
        def ask(question: str, loud: bool = False):
            with everycall.attempt(model="m", provider="p", messages=[{"content": "You answer briefly."}]):
                return question

        @tool
        async def later(): ...

        @tool
        def idle(): ...
        """,
        test_app="""
        import asyncio, app
        def test():
            assert app.ask("Why?") == "Why?" and asyncio.run(app.later()) is None
            assert getattr(app.ask, "__name") == "Ask the model"
        """,
    )
    found = {item["name"]: item["covered"] for item in served.pytest_report()["items"]}
    assert found == {"chat.jinja2": True, "idle.jinja2": False, "ask": True, "later": True, "idle": False}
