"""Hooking and unhooking: import order, restoration, and versions that we do not know."""

import contextlib
import importlib.metadata
import subprocess
import sys
import textwrap
import types
from unittest import mock

import pytest

import everycall
from everycall.integrations._installers import INSTALLERS
from everycall.integrations.agent_framework import around_handlers
from tests.integrations.trees import assert_tree, logged

PACKAGES = ("agent_framework", "agents", "langchain_core", "langgraph", "pydantic_ai")


def run_python(script, folder):
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(script)], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done


def attributes():
    """Every attribute of the frameworks' loaded modules and of their classes."""
    modules = [module for name, module in sys.modules.items() if name.partition(".")[0] in PACKAGES]
    classes = [each for module in modules for each in vars(module).values() if type in type(each).__mro__]
    return {(id(owner), name): value for owner in modules + classes for name, value in vars(owner).items()}


def test_the_frameworks_are_as_they_were():
    """After overlapping scopes and an error, every attribute is the very object that it was."""
    for name in INSTALLERS:
        if name.partition(".")[0] in PACKAGES:
            pytest.importorskip(name)

    def changed():
        now = attributes()
        return {key[1] for key in now.keys() | before.keys() if now.get(key) is not before.get(key)}

    before = attributes()
    with contextlib.ExitStack() as older:
        older.enter_context(everycall.record())
        hooked = changed()
        with pytest.raises(KeyError), around_handlers(lambda call: None), everycall.record():
            older.close()
            assert changed() == hooked
            raise KeyError

    assert hooked >= {"_find_handler", "invoke", "run_with_retry", "arun", "agent_span", "iter"}
    assert changed() == set()


def test_frameworks_imported_after_the_scope_opens(tmp_path, models):
    """They get their steps, a scope loads no part of them, and none is left holding a wrapper of ours."""
    for name in (*PACKAGES, "agent_framework_openai"):
        pytest.importorskip(name)
    script = f"""
        import asyncio, sys
        import everycall, everycall.integrations.agent_framework

        def loaded():
            return {{name for name in sys.modules if name.partition(".")[0] in {PACKAGES}}}

        with everycall.record():
            assert loaded() == set()
        import agent_framework
        lazy = loaded()
        assert "agent_framework._agents" not in lazy

        async def main():
            from openai import AsyncOpenAI
            client = AsyncOpenAI(base_url="{models.url}", api_key="key")

            def look() -> str:
                "Looks."
                return "Seen"

            from agent_framework.openai import OpenAIChatCompletionClient
            chat = OpenAIChatCompletionClient(model="m:look", async_client=client)
            first = agent_framework.Agent(client=chat, name="first", tools=[look])
            await agent_framework.WorkflowBuilder(start_executor=first, output_from=[first]).build().run("Hi")

            import agents, agents.realtime
            model = agents.OpenAIResponsesModel("m:look", client)
            second = agents.Agent("second", model=model, tools=[agents.function_tool(look)])
            await agents.Runner.run(second, "Hi")

            import pydantic_ai
            await pydantic_ai.Agent("test", name="third", tools=[look]).run("Hi")

            from langchain_core.tools import tool
            from langgraph.graph import StateGraph
            graph = StateGraph(dict).add_node("fourth", lambda state: {{"seen": tool(look).invoke({{}})}})
            graph.set_entry_point("fourth").compile().invoke({{}})

        with everycall.record() as run:
            assert loaded() == lazy
            asyncio.run(main())
        print(*(f"{{step.kind}}:{{step.name}}" for step in run.steps))

        for module in [sys.modules[name] for name in loaded()]:
            for owner in [module, *(each for each in vars(module).values() if type in type(each).__mro__)]:
                for name, value in vars(owner).items():
                    assert "everycall" not in str(type(value)), (owner, name)
    """
    done = run_python(script, tmp_path)

    assert done.stdout.split() == [
        *("handler:first", "agent:first", "tool:look"),
        *("agent:second", "tool:look", "agent:third", "tool:look", "node:fourth", "tool:look"),
    ]
    assert "everycall" not in done.stderr


@pytest.mark.parametrize(
    ("module", "path", "distribution"),
    [
        ("agent_framework", "Executor._find_handler", "agent-framework-core"),
        ("agents", "run.start_streaming", "openai-agents"),
        ("langchain_core.tools", "BaseTool.arun", "langchain-core"),
        ("langgraph.pregel", "_runner.arun_with_retry", "langgraph"),
        ("pydantic_ai", "tool_manager.ToolManager.execute_tool_call", "pydantic-ai-slim"),
    ],
)
@pytest.mark.parametrize("change", ["missing", "reshaped"])
def test_an_unsupported_version(module, path, distribution, change, models, monkeypatch, caplog):
    """One warning names the package and the function, which is left alone; attempts are still recorded."""
    *parents, name = path.split(".")
    owner = pytest.importorskip(module)
    for parent in parents:
        owner = getattr(owner, parent)
    if change == "missing":
        monkeypatch.delattr(owner, name)
    else:
        monkeypatch.setattr(owner, name, lambda something_else: None)
    function = vars(owner).get(name)

    for _ in range(2):
        with everycall.record() as run:
            models.ask("model")
            assert vars(owner).get(name) is function
        assert_tree(run, "> model")

    [warning] = logged(caplog)
    assert f"{distribution} {importlib.metadata.version(distribution)}: " in warning and name in warning


def test_unsupported_objects(monkeypatch, caplog):
    """Where a hook point fits but what passes through it does not, the user's call goes on."""
    runner = pytest.importorskip("langgraph.pregel._runner")
    monkeypatch.setattr(runner, "run_with_retry", lambda task: "ran")
    with everycall.record() as run:
        assert runner.run_with_retry(object()) == runner.run_with_retry(object()) == "ran"

    assert run.steps == []
    assert ["no attribute 'name'" in warning for warning in logged(caplog)] == [True]


def test_an_unsupported_layout(tmp_path):
    """If a lazily loaded module has moved, a recording warns and `around_handlers` raises."""
    (tmp_path / "agent_framework").mkdir()
    (tmp_path / "agent_framework/__init__.py").touch()
    script = """
        import agent_framework, everycall
        from everycall.integrations.agent_framework import around_handlers
        try:
            with everycall.record(), around_handlers(print):
                pass
        except RuntimeError as error:
            print(error)
    """
    done = run_python(script, tmp_path)

    assert done.stderr.count("agent_framework._agents is missing") == 1
    assert "agent_framework._workflows is missing. Upgrade everycall" in done.stdout


def test_around_handlers_refuses_a_missing_hook_point(monkeypatch):
    """An audit must not be skipped in silence."""
    monkeypatch.delattr(pytest.importorskip("agent_framework").Executor, "_find_handler")
    with pytest.raises(RuntimeError, match=r"agent-framework-core \d.*_find_handler is missing"):
        with around_handlers(lambda call: None):
            pass


def test_around_handlers_without_the_framework(monkeypatch):
    """The error says what to install."""
    for name in [name for name in sys.modules if name.partition(".")[0] == "agent_framework"]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setattr(sys, "path", [])
    with pytest.raises(ModuleNotFoundError, match="pip install agent-framework-core"):
        with around_handlers(lambda call: None):
            pass


def test_a_projects_own_package_named_agents(monkeypatch, caplog):
    """It is not taken for the SDK."""
    monkeypatch.setitem(sys.modules, "agents", types.ModuleType("agents"))
    with everycall.record():
        pass

    assert logged(caplog) == []


async def test_a_mocked_seam_is_left_alone(caplog):
    """A user's test that mocks an agent's `run` gets its own mock, and no warning."""
    agent = pytest.importorskip("agent_framework").Agent
    with mock.patch.object(agent, "run", mock.AsyncMock(return_value="Mocked")) as run, everycall.record():
        assert agent.run is run and await agent.run("Hello") == "Mocked"

    assert logged(caplog) == []
