import json
import os
import subprocess
import sys

import pytest

from tests.coverage.conftest import PLUGIN
from tests.support.provider import Answer, Failure, ToolCall

# Plain HTTP keeps these runs quick: importing an SDK takes longer than all the rest.
APP = """
import os, urllib3
A_PROMPT, B_PROMPT, C_PROMPT, D_PROMPT = "Say alpha.", "Say beta.", "Say gamma.", "Say delta."

def ask(text):
    body = {"model": "m", "messages": [{"role": "user", "content": text}]}
    reply = urllib3.request("POST", os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=body)
    return reply.json()["choices"][0]["message"]["content"]
"""
ONE_TEST = "import app\ndef test_a(): app.ask(app.A_PROMPT)\n"
XDIST = ("-p", "xdist", "-n", "2")


def owners(report):
    return {item["name"]: [test.partition("::")[2] for test in item["tests"]] for item in report["items"]}


def test_without_options_nothing_is_loaded(project):
    """Every pytest run pays for the plugin, so it imports nothing, starts nothing and sets nothing."""
    project.write(
        test_it="""
        import os, sys, threading
        def test_it():
            assert not {"msgspec", "wrapt", "rich", "yaml", "jinja2", "sqlite3", "click"} & set(sys.modules)
            ours = {name for name in sys.modules if name.startswith("everycall")}
            assert ours == {"everycall" + name for name in ("", "._loading", "._pytest", "._pytest.plugin")}
            assert threading.active_count() == 1 and "EVERYCALL_JOIN" not in os.environ
        """
    )
    result = project.pytest()
    result.assert_outcomes(passed=1)
    assert "agent coverage" not in result.stdout.str()


FLAVOURS = """
import asyncio, openai, everycall
from typing import Literal
from pydantic import BaseModel

ASK_PROMPT = "Judge the ticket {}."
IDLE_PROMPT = "Say nothing."

class Verdict(BaseModel):
    intent: Literal["refund", "sales"]

class Note(BaseModel):
    loud: bool

def ask(flavour):
    request = dict(model="m", messages=[{"role": "user", "content": ASK_PROMPT.format(7)}])
    request.update(response_format=Verdict, tools=[openai.pydantic_function_tool(Note)])
    async def later():
        completions = openai.AsyncOpenAI().chat.completions
        if flavour == "async":
            return await completions.parse(**request)
        async with completions.stream(**request) as stream:
            await stream.until_done()
    if flavour == "sync":
        openai.OpenAI().chat.completions.parse(**request)
    elif flavour == "streamed":
        with openai.OpenAI().chat.completions.stream(**request) as stream:
            stream.until_done()
    else:
        asyncio.run(later())
    with everycall.step("Note", kind="tool"):
        pass
"""


def test_the_report_is_the_same_sync_async_streamed_and_under_xdist(served, provider):
    """Each way of calling covers the same items, and workers merge into the report of a single process."""
    flavours = ["async", "async streamed", "streamed", "sync"]
    suite = f"import app, pytest\n@pytest.mark.parametrize('how', {flavours})\ndef test(how): app.ask(how)"
    served.write(app=FLAVOURS, test_app=suite)
    provider.default = Answer('{"intent": "sales"}', tool_calls=[ToolCall("Note", {"loud": True})])
    report = served.pytest_report()
    every = sorted(f"test_app.py::test[{each}]" for each in flavours)
    assert [item["tests"] for item in report["items"]] == [every, [], every, [], every, every, []]
    assert served.pytest_report(*XDIST, "--agent-cov-fail-under=57.2", status=1) == report


@pytest.mark.parametrize("workers", [(), XDIST], ids=["alone", "xdist"])
def test_calls_belong_to_the_tests_behind_them(served, workers):
    """A shared fixture's to all its users; a child process's and a thread's to the running test."""
    served.write(
        app=APP,
        test_app="""
        import subprocess, sys, threading, time, pytest, app
        app.ask(app.D_PROMPT)

        @pytest.fixture(scope="session")
        def shared():
            yield
            app.ask(app.A_PROMPT)

        def test_first(shared): ...
        def test_second(shared): ...

        def test_child():
            subprocess.run([sys.executable, "-c", "import app; app.ask(app.B_PROMPT)"], check=True)

        def test_frozen_clock(monkeypatch, tmp_path):
            monkeypatch.setattr(time, "time", lambda: 1e9)
            monkeypatch.chdir(tmp_path)
            thread = threading.Thread(target=app.ask, args=[app.C_PROMPT])
            thread.start()
            thread.join()
        """,
    )
    report = served.pytest_report(*workers, "--agent-cov-fail-under", "100")
    assert owners(report) == {
        "A_PROMPT": ["test_first", "test_second"],
        "B_PROMPT": ["test_child"],
        "C_PROMPT": ["test_frozen_clock"],
        "D_PROMPT": [],
    }


def test_a_crashed_worker_keeps_what_it_had_covered(served):
    """Hits are on disk as each test ends."""
    served.write(app=APP, test_app=ONE_TEST + "def test_crash(): app.os.kill(app.os.getpid(), 9)")
    report = served.pytest_report("-p", "xdist", "-n", "1", status=1)
    assert owners(report)["A_PROMPT"] == ["test_a"]


def test_the_terminal_leads_with_what_is_missing(served):
    """Settings come from pyproject.toml, options override them, and a threshold sets the exit status."""
    table = '[tool.everycall]\nagent-cov-fail-under = 26\nhtml = "out"\nagent_source_dir = "src"\n'
    served.write(
        {"pyproject.toml": table, "src/app.py": APP, "src/test_app.py": ONE_TEST}, other='X_PROMPT = "No."'
    )
    result = served.pytest("--agent-cov")
    assert result.ret == 1
    result.stdout.fnmatch_lines(
        [
            "*= agent coverage =*",
            "Missing (3)",
            *(f"  prompt  {each}_PROMPT  src/app.py:2  never sent" for each in "BCD"),
            "",
            "prompt    1 of 4     25%",
            "total     1 of 4     25%",
            "FAIL: Agent coverage of 25% is under the threshold of 26%.",
            "Wrote out/index.html",
        ],
        consecutive=True,
    )
    result = served.pytest("--agent-cov", "--agent-cov-fail-under=25", "--agent-cov-verbose")
    assert result.ret == 0
    result.stdout.fnmatch_lines(["  prompt  A_PROMPT  src/app.py:2  sent in src/test_app.py::test_a"])


def test_an_empty_inventory_fails_any_threshold(project):
    """And says why."""
    result = project.write(test_it="def test(): ...").pytest("--agent-cov", "--agent-cov-fail-under=0")
    assert result.ret == 1
    result.stdout.fnmatch_lines(
        ["Nothing to measure: no prompt*--agent-source-dir*", "FAIL: An empty inventory*"]
    )


def test_bad_settings_stop_the_run_before_any_test(project):
    """With pytest's status for a usage error."""
    project.write({"agent-cover.yaml": "decision: []"}, test_it="def test(): open('ran', 'w')")
    result = project.pytest("--agent-cov")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines(["*agent-cover.yaml:1: unknown key 'decision'. Did you mean 'decisions'?"])
    assert not (project.root / "ran").exists()


RIVAL = {
    "agent_cover/__init__.py": "",
    "agent_cover/plugin.py": """
        def pytest_addoption(parser):
            parser.addoption("--agent-cov", action="store_true")
            parser.addoption("--agent-source-dir")
        """,
    "tests/conftest.py": "def pytest_addoption(parser): parser.addoption('--own', action='store_true')",
    "tests/test_it.py": "def test(): ...",
    "src/app.py": 'A_PROMPT = "Say alpha."',
}


@pytest.mark.parametrize("order", [1, -1])
def test_agent_cover_keeps_its_options(project, order):
    """pytest starts whichever plugin loads first, and the header says how to switch."""
    plugins = [each for pair in [PLUGIN[1:], ("-p", "agent_cover.plugin")][::order] for each in pair]
    result = project.write(RIVAL).pytester.runpytest_subprocess(PLUGIN[0], *plugins, "--agent-cov")
    assert result.ret == 0
    result.stdout.fnmatch_lines(["everycall: agent-cover is active*-p no:agent_cover*"])
    assert "= agent coverage =" not in result.stdout.str()


def test_a_threshold_is_refused_while_agent_cover_is_active(project):
    """It would otherwise pass without checking anything."""
    result = project.write(RIVAL).pytest(
        "-p", "agent_cover.plugin", "--agent-cov", "--agent-cov-fail-under=50"
    )
    assert result.ret == pytest.ExitCode.USAGE_ERROR


def test_an_inactive_agent_cover_leaves_the_options_to_us(project):
    """And the project's own options still work."""
    assert owners(project.write(RIVAL).pytest_report("--agent-source-dir", "src", "--own")) == {
        "A_PROMPT": []
    }


def test_the_fixture_records_one_test(served):
    """`everycall_run` sees the calls of its own test and no other."""
    body = "(everycall_run):\n    app.ask('Hi')\n    assert everycall_run.totals.calls == 1\n"
    served.write(app=APP, test_app=f"import app\ndef test_a{body}def test_b{body}").pytest().assert_outcomes(
        passed=2
    )


REPLAYED = """
import contextlib, os, pytest, app
pytestmark = pytest.mark.replay

@pytest.fixture
def tidy():
    app.ask("Set up")
    yield
    app.ask("Tear down")

@pytest.mark.parametrize("text", ["a/b", "A/b"])
def test_named(text, tidy):
    assert app.ask(text) == os.environ.get("EXPECTED", "first")

@pytest.mark.replay("kept/own.jsonl", ignore=[r"\\d+"])
def test_swallows():
    with contextlib.suppress(Exception):
        app.ask(f"{os.environ.get('WORD', 'Day')} {os.getpid()}")
"""


def test_the_marker_records_once_and_then_runs_offline(served, provider, monkeypatch):
    """Fixtures included. A miss fails the test even if it is swallowed, and `rewrite` records anew."""
    served.write(app=APP, test_app=REPLAYED)
    provider.default = "first"
    served.pytest().assert_outcomes(passed=3)
    assert len(list(served.root.glob("replays/test_app/test_named*.jsonl"))) == 4
    assert (served.root / "kept/own.jsonl").exists()

    recorded, provider.default = provider.count, "second"
    served.pytest("--replay-mode=none").assert_outcomes(passed=3)
    monkeypatch.setenv("WORD", "Night")
    result = served.pytest()
    result.assert_outcomes(passed=2, failed=1)
    result.stdout.fnmatch_lines(["*ReplayMiss*"])
    assert provider.count == recorded

    monkeypatch.setenv("EXPECTED", "second")
    served.pytest("--replay-mode=rewrite").assert_outcomes(passed=3)


def everycall(*arguments):
    command = [sys.executable, "-m", "everycall", *arguments]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ, check=False)


def test_the_command_measures_stored_runs(served, provider):
    """The newest by default or all together, with real Fallback events, and the same threshold."""
    served.write(
        app=APP,
        main="""
        import sys, app, everycall
        llm = everycall.Fallback(everycall.Leg(model="a"), everycall.Leg(model="b"), backoff_seconds=0)
        def ask(leg):
            try:
                return app.ask(getattr(app, sys.argv[1]))
            except KeyError:
                raise TimeoutError from None
        llm.call(ask)
        """,
    )
    provider.script(Failure(500), Failure(500))
    for name in ("A_PROMPT", "B_PROMPT"):
        assert everycall("run", "main.py", name).returncode == 0

    def covered(*arguments):
        report = json.loads(everycall("coverage", *arguments, "--json").stdout)
        return [item["name"] for item in report["items"] if item["covered"]]

    assert covered() == ["B_PROMPT"]
    assert covered("--all") == ["A_PROMPT", "B_PROMPT", "llm.retry", "llm.degrade"]
    result = everycall("coverage", "--fail-under", "50", "--xml", "out.xml")
    assert (result.returncode, result.stdout.splitlines()[0]) == (1, "Missing (6)")
    assert (served.root / "out.xml").exists()
