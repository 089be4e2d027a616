"""A tool is covered when its own code ran, under a real pytest."""

import shutil
import sys

import pytest

from tests.coverage.conftest import PLUGIN

TOOLS = '''
import everycall

@everycall.step("close_account", kind="tool")
def close_account(number):
    """Close an account."""
    return f"closed {number}"

@everycall.step("stream_rows", kind="tool")
def stream_rows():
    yield 1

@everycall.step("idle", kind="tool")
async def idle():
    """Only a docstring."""

def build(suffix):
    @everycall.step("nested", kind="tool")
    def nested(): return suffix
    return nested
'''
DIRECT = """
import inspect, threading, app

def test_thread():
    thread = threading.Thread(target=inspect.unwrap(app.close_account), args=[7])
    thread.start()
    thread.join()

def test_again():
    assert inspect.unwrap(app.close_account)(7) == "closed 7"
    assert app.close_account.__doc__ == "Close an account."

def test_nested():
    assert inspect.unwrap(app.build("!"))() == "!"

def test_never_resumed():
    inspect.unwrap(app.stream_rows)()
"""
RAN_DIRECTLY = {
    "close_account": ["test_again", "test_thread"],
    "stream_rows": [],
    "idle": [],
    "nested": ["test_nested"],
}


def tools(report):
    found = (item for item in report["items"] if item["kind"] == "tool")
    return {item["name"]: [test.partition("::")[2] for test in item["tests"]] for item in found}


@pytest.mark.parametrize("workers", [(), ("-p", "xdist", "-n", "2")], ids=["alone", "xdist"])
@pytest.mark.parametrize("conftest", ["", "import app"], ids=["imported by a test", "imported before us"])
def test_a_tool_ran_when_its_function_did(project, workers, conftest):
    """With no step and no model, on any thread, and for each test that ran it."""
    project.write(app=TOOLS, test_app=DIRECT, conftest=conftest)
    assert tools(project.pytest_report(*workers)) == RAN_DIRECTLY


def test_an_installed_copy_of_the_source_counts(project, monkeypatch, tmp_path):
    """As under tox, where the tests import the package from site-packages."""
    project.write({"src/app.py": TOOLS}, test_app=DIRECT)
    shutil.copy(project.root / "src/app.py", tmp_path)
    project.write(conftest=f"import sys\nsys.path.insert(0, {str(tmp_path)!r})")
    assert tools(project.pytest_report()) == RAN_DIRECTLY


def test_coverage_py_and_tracers_see_what_they_see_without_us(project):
    """Lines and branches are the same, and the trace and profile functions stay the test's own."""
    pytest.importorskip("coverage")
    tracing = """
def test_tracers():
    import sys
    lines, outer = [], sys.gettrace()
    def trace(frame, event, arg):
        if frame.f_code.co_name == "close_account":
            lines.append((event, frame.f_lineno))
            return trace
    assert sys.getprofile() is None
    sys.settrace(trace)
    inspect.unwrap(app.close_account)(7)
    sys.settrace(outer)
    assert lines == [("call", 3), ("line", 6), ("return", 6)]
"""
    project.write(app=TOOLS, test_app=DIRECT + tracing)

    def measured(*options):
        coverage = (sys.executable, "-m", "coverage")
        pytest_command = ("-m", "pytest", *PLUGIN, *options)
        assert (
            project.pytester.run(*coverage, "run", "--branch", "--include=app.py", *pytest_command).ret == 0
        )
        return project.pytester.run(*coverage, "report", "-m").outlines

    assert measured("--agent-cov", "--agent-cov-json=report.json") == measured()
    assert tools(project.last_report())["close_account"] == ["test_again", "test_thread", "test_tracers"]


STUB = """
import everycall
{}
@everycall.step("close_account", kind="tool")
def close_account(number): return "stub"

def test_stub():
    assert close_account(7) == "stub"
"""


@pytest.mark.parametrize(
    ("imports", "status"),
    [("", "never offered"), ("import app", "called by name, but its own code never ran")],
)
def test_a_stub_does_not_cover_its_namesake(project, imports, status):
    """Whether or not the real tool was imported."""
    project.write(app=TOOLS.partition('@everycall.step("stream')[0], test_app=STUB.format(imports))
    result = project.pytest("--agent-cov", "--agent-cov-fail-under=100")
    assert result.ret == 1
    result.stdout.fnmatch_lines([f"  tool  close_account  app.py:4  {status}"])


def test_a_tool_that_cannot_be_probed_goes_by_its_name(project):
    """In a child process, under `runpy`, and when another tool's import hook has changed its code."""
    source = 'import everycall\n@everycall.step("{0}", kind="tool")\ndef {0}(): return 1\n{0}()\n'
    project.write(
        **{name: source.format(name) for name in ("child", "script", "hooked", "unused")},
        test_app="""
        import importlib.machinery, importlib.util, runpy, subprocess, sys

        def test_child():
            subprocess.run([sys.executable, "child.py"], check=True)

        def test_script():
            runpy.run_path("script.py")

        class Loader(importlib.machinery.SourceFileLoader):
            def source_to_code(self, data, path):
                return compile(data.replace(b"return 1", b"return 2"), path, "exec")

        def test_hooked():
            spec = importlib.util.spec_from_loader("hooked", Loader("hooked", "hooked.py"))
            spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
            assert module.hooked() == 2
        """,
    )
    expected = {name: [f"test_{name}"] for name in ("child", "hooked", "script")} | {"unused": []}
    assert tools(project.pytest_report()) == expected


def test_a_stub_that_a_fake_model_calls_covers_nothing(project):
    """Not the tool, though its result goes back, and not the decisions among its arguments."""
    pytest.importorskip("pydantic_ai")
    agent = '''
from pydantic_ai import Agent
agent = Agent("test")

@agent.tool_plain
def close_account(force: bool) -> str:
    """Close an account."""
    return "closed"
'''
    project.write(
        app=agent, test_app=agent + "def test_stub(): assert 'closed' in agent.run_sync('Hi').output"
    )
    assert [item["covered"] for item in project.pytest_report()["items"]] == [False] * 3
    project.write(test_app="from app import agent\ndef test_real(): agent.run_sync('Hi')")
    assert [item["covered"] for item in project.pytest_report()["items"]] == [True, False, True]


def test_an_mcp_server_in_a_process_of_its_own_is_covered_by_its_results(project):
    """The SDK starts it with an empty environment, so neither a probe nor a recording sees it."""
    pytest.importorskip("agents")
    project.write(
        server='''
        from mcp.server import MCPServer
        server = MCPServer("shop")

        @server.tool()
        def stock() -> int:
            """Count the stock."""
            return 3

        server.run()
        ''',
        test_app="""
        import asyncio, sys
        from agents import Agent, Runner, mcp, testing

        async def ask():
            steps = [[testing.function_call("stock", {}, call_id="1")], [testing.assistant_message("Three.")]]
            command = {"command": sys.executable, "args": ["server.py"]}
            async with mcp.MCPServerStdio(command, client_session_timeout_seconds=120) as server:
                await Runner.run(Agent("a", model=testing.ScriptedModel(steps), mcp_servers=[server]), "Hi")

        def test_served(): asyncio.run(ask())
        """,
    )
    assert tools(project.pytest_report()) == {"stock": ["test_served"]}


def test_code_that_tools_share_covers_only_the_one_that_was_called(project):
    """One function under two names; the step says which."""
    pytest.importorskip("langchain_core")
    project.write(
        app="""
        from langchain_core.tools import Tool
        def search(query): return query
        web = Tool(name="web", func=search, description="The web.")
        news = Tool(name="news", func=search, description="The news.")
        """,
        test_app="import app\ndef test_web(): app.web.invoke('tea')",
    )
    assert tools(project.pytest_report()) == {"web": ["test_web"], "news": []}


def test_frameworks_tools_run_directly(project):
    """LangChain's `tool.func`, also when pickled; an MCP server's tool through the in-memory client."""
    pytest.importorskip("langchain_core")
    pytest.importorskip("mcp")
    project.write(
        app='''
        from langchain_core.tools import tool
        from mcp.server import MCPServer

        server = MCPServer("shop")

        @server.tool()
        def stock(item: str) -> int:
            """Count the stock."""
            return 3

        @server.tool()
        def restock(item: str) -> None:
            """Order more."""

        @tool
        def lookup(order: str) -> str:
            """Find an order."""
            return order
        ''',
        test_app="""
        import asyncio, pickle, cloudpickle, mcp, app

        def test_func():
            assert app.lookup.func("7") == "7"

        def test_pickled():
            assert pickle.loads(cloudpickle.dumps(app.lookup.func))("7") == "7"

        def test_mcp():
            async def call():
                async with mcp.Client(app.server) as client:
                    return await client.call_tool("stock", {"item": "tea"})
            assert asyncio.run(call()).content[0].text == "3"
        """,
    )
    assert tools(project.pytest_report()) == {"stock": ["test_mcp"], "restock": [], "lookup": ["test_func"]}


def test_a_served_tool_whose_code_is_not_seen_is_not_called_replaced(project):
    """An MCP client's call is a tool step like this one, and its server may be another process."""
    pytest.importorskip("mcp")
    project.write(
        app="""
        from mcp.server.mcpserver import MCPServer

        server = MCPServer("shop")

        @server.tool()
        def stock(item: str) -> int:
            return 3
        """,
        test_app="""
        import app, everycall

        def test_call():
            with everycall.step("stock", kind="tool"):
                pass
        """,
    )
    project.pytest("--agent-cov").stdout.fnmatch_lines(["*tool*stock*never offered"])
