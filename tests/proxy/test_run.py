"""`everycall run --proxy` and `everycall proxy`, as real processes."""

import json
import os
import signal
import sqlite3
import subprocess
import sys
import venv

import pytest

from everycall import open_store
from tests.support.provider import unused_url

# It stands for a program in another language when run with `-I`, which keeps it from joining the run.
CALL = """
import json, os, sys, urllib.request

body = json.dumps({"model": "gpt-4o-mini", "messages": [{"role": "user", "content": "Hi"}]}).encode()
url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
request = urllib.request.Request(url, body, {"authorization": "Bearer sk-made-up-0123456789"})
print(json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"])
"""
TAPPED = """
import json, os, subprocess, sys, everycall, urllib3

body = json.dumps({"model": "gpt-4o-mini", "messages": [{"role": "user", "content": "Hi"}]}).encode()
url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
with everycall.step("tapped"):
    urllib3.request("POST", url, body=body)
    urllib3.request("POST", url, body=iter([body]))
subprocess.run([sys.executable, "-I", "call.py"], check=True)
"""
FOREIGN = ("--", sys.executable, "-I", "call.py")


@pytest.fixture(autouse=True)
def programs(write, provider, monkeypatch, folder):
    write("call.py", CALL)
    write("tapped.py", TAPPED)
    monkeypatch.setenv("OPENAI_BASE_URL", f"{provider.url}/v1")


def recorded():
    """The attempts of each run."""
    with open_store(".everycall/runs.db") as store:
        return [list(store.attempts(run.id)) for run in store.runs()]


def test_another_language_is_recorded(everycall, provider):
    secret_url = provider.url.replace("//", "//me:hunter2secret@") + "/v1?key=hunter3secret"
    done = everycall("run", "--proxy", "--upstream", f"openai={secret_url}", *FOREIGN)
    assert (done.returncode, done.stdout) == (0, "Hello world\n")
    assert (
        f"/openai -> {provider.url}/v1\n" in done.stderr
        and "/anthropic -> https://api.anthropic.com" in done.stderr
    )
    assert "1 call" in done.stderr
    ((attempt,),) = recorded()
    assert (attempt.base_url, attempt.text, attempt.caller) == (f"{provider.url}/v1", "Hello world", None)
    assert attempt.cost_usd > 0 and "hunter" not in f"{done.stderr} {attempt.to_dict()}"


def test_a_known_agent_gets_no_warning(everycall, write):
    agent = write("bin/codex", f"#!/bin/sh\nexec {sys.executable} -I call.py")
    agent.chmod(0o755)
    done = everycall("run", "--proxy", "--", agent, "exec", "hi", env={"CODEX_HOME": str(agent.parent)})
    assert "1 call" in done.stderr and "incomplete" not in done.stderr


def test_the_runs_settings_bind_the_proxy(everycall, write):
    write("rates.json", '{"gpt*": {"input": 1000000, "output": 0}}')
    assert everycall("run", "--proxy", "--no-content", "--prices", "rates.json", *FOREIGN).returncode == 0
    assert [(each.text, each.cost_usd) for each in recorded()[0]] == [(None, 10)]


@pytest.mark.parametrize(
    "inner", [(), ("--", sys.executable, "-m", "everycall", "run", "--proxy")], ids=["alone", "nested"]
)
def test_a_call_is_recorded_once_in_each_run(everycall, provider, inner):
    """A tapped call keeps its step, and the same bytes from an untapped child are not taken for it."""
    done = everycall("run", "--proxy", *inner, "tapped.py")
    assert (done.returncode, provider.count) == (0, 3), done.stderr
    expected = [(f"{provider.url}/v1", has_step) for has_step in (True, True, False)]
    runs = [[(each.base_url, each.step_id is not None) for each in attempts] for attempts in recorded()]
    assert runs == [expected] * (2 if inner else 1)
    assert "incomplete" not in done.stderr


def test_the_proxy_outlasts_its_store(everycall):
    pytest.importorskip("psycopg")
    store = unused_url().replace("http://", "postgresql://me@") + "/runs"
    done = everycall("run", "--proxy", "--store", store, *FOREIGN)
    assert (done.returncode, done.stdout) == (0, "Hello world\n")
    assert "there is no summary" in done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_dotenv_that_names_another_upstream_stops_the_run(everycall, provider, folder, encoding):
    text = 'export OPENAI_BASE_URL = "https://me:hunter2secret@gateway.example/v1" # ours\r\n'
    (folder / ".env").write_text(text, encoding)
    done = everycall("run", "--proxy", *FOREIGN)
    assert done.returncode == 1 and "--upstream openai=https://gateway.example/v1" in done.stderr
    assert "hunter" not in done.stderr and provider.count == 0 and not (folder / ".everycall").exists()


def test_a_dotenv_that_agrees_does_not(everycall, provider, write):
    write(
        ".env", f"OPENAI_BASE_URL={provider.url}/v1/\nANTHROPIC_BASE_URL=\n# GOOGLE_GEMINI_BASE_URL=http://a"
    )
    assert everycall("run", "--proxy", *FOREIGN).returncode == 0


def test_a_dotenv_above_counts_too(everycall, write, folder):
    below = write("app/empty", "").parent
    write(".env", "AZURE_OPENAI_ENDPOINT=https://mine.example")
    done = everycall("run", "--proxy", "--", "true", cwd=below)
    assert done.returncode == 0 and "bypass the proxy. Add --upstream azure=URL" in done.stderr
    write(".env", "OPENAI_API_BASE=https://mine.example")
    assert everycall("run", "--proxy", "--", "true", cwd=below).returncode == 1


def test_upstream_needs_proxy(cli):
    assert "Add --proxy" in cli("run", "--upstream", "openai=http://a", "call.py", status=2)


def test_a_missing_extra_is_named(cli, monkeypatch):
    for name in [name for name in sys.modules if name.startswith("everycall._proxy")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "aiohttp", None)
    assert "everycall[proxy]" in cli("proxy", status=1)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_standing_alone(start, everycall, number):
    """It goes on serving while its store is locked, and will not share its port."""
    proxy = start("proxy", "--port", 0)
    name, _, url = proxy.stdout.readline().removeprefix("export ").strip().partition("=")
    with sqlite3.connect(".everycall/runs.db") as lock:
        lock.execute("begin exclusive")
        subprocess.run(FOREIGN[1:], env=os.environ | {name: url}, check=True)
    lock.close()
    port = url.split(":")[2].partition("/")[0]
    assert "Choose another with --port" in everycall("proxy", "--port", port).stderr
    assert "is this proxy itself" in everycall("proxy", "--port", port, env={name: url}).stderr
    proxy.send_signal(number)
    assert "1 call" in proxy.communicate(timeout=60)[1] and proxy.returncode == 0
    with open_store(".everycall/runs.db") as store:
        assert [(run.name, run.outcome, run.totals.attempts) for run in store.runs()] == [("proxy", "ok", 1)]


def test_the_wrong_python_points_to_a_command_that_works(everycall, write, folder, monkeypatch):
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    venv.create(folder / ".venv", symlinks=True)
    write(next(folder.glob(".venv/lib/*/site-packages")) / "projects_own.py", "")
    write("app.py", "import projects_own, call")
    failed = everycall("run", "app.py", "-x")
    assert failed.returncode == 1 and "cannot import projects_own" in failed.stderr
    command = failed.stderr.splitlines()[-1].split()
    assert command == ["everycall", "run", "--proxy", "--", ".venv/bin/python", "app.py", "-x"]
    done = everycall(*command[1:])
    assert done.returncode == 0 and "1 call" in done.stderr and "not recorded" not in done.stderr


def test_a_failure_of_the_programs_own_gets_no_such_advice(everycall, write):
    write("app.py", "import json, call\nraise ValueError")
    done = everycall("run", "app.py", env={"VIRTUAL_ENV": sys.prefix})
    assert done.returncode == 1 and "own Python" not in done.stderr


@pytest.mark.parametrize("before", [(), ("--proxy",), ("--",)])
def test_a_script_in_another_language_points_to_its_interpreter(cli, write, before):
    write("a.mjs", "")
    assert "everycall run --proxy -- node a.mjs 'b c'" in cli("run", *before, "a.mjs", "b c", status=2)


def test_a_companys_proxy_is_bypassed_for_ours(everycall):
    show = "import json, os; print(json.dumps(dict(os.environ)))"
    outer = {"HTTP_PROXY": unused_url(), "NO_PROXY": "intranet", "no_proxy": ""}
    done = everycall("run", "--proxy", "--", sys.executable, "-c", show, env=outer)
    assert json.loads(done.stdout)["NO_PROXY"] == "intranet,127.0.0.1"
