"""An MCP stdio server joins the run that starts it, or else gets the warning."""

import json
import subprocess
import sys
from urllib.parse import urlsplit

import pytest

import everycall
from everycall._recording import mcp_servers

mcp = pytest.importorskip("mcp")

SERVER = """
import json, os, sys, urllib3
from mcp.server.mcpserver import MCPServer

server = MCPServer("s")

@server.tool()
def ask() -> str:
    body = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
    urllib3.request("POST", sys.argv[1] + "/v1/chat/completions", json=body)
    return json.dumps(dict(os.environ))

server.run()
"""
CLIENT = """
import asyncio, sys, mcp

async def main(*arguments):
    async with mcp.Client(mcp.StdioServerParameters(command=sys.executable, args=arguments)) as client:
        return (await client.call_tool("ask", {})).content[0].text

if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
"""


@pytest.fixture
def ask(provider, tmp_path):
    """Has a new server make one call, and returns that server's environment."""
    (script := tmp_path / "server.py").write_text(SERVER)

    async def ask(env=None):
        server = mcp.StdioServerParameters(command=sys.executable, args=[str(script), provider.url], env=env)
        async with mcp.Client(server) as client:
            return json.loads((await client.call_tool("ask", {})).content[0].text)

    return ask


def test_under_everycall_run(ask, provider, tmp_path):
    (tmp_path / "client.py").write_text(CLIENT)
    command = ["run", "--store", "runs.db", "client.py", "server.py", provider.url]
    subprocess.run([sys.executable, "-m", "everycall", *command], cwd=tmp_path, check=True)
    store = everycall.open_store(tmp_path / "runs.db")
    assert [(each.outcome, each.caller) for each in store.attempts()] == [("ok", "server.py:10 ask")]
    assert [run.unrecorded for run in store.runs()] == [{}]


async def test_it_keeps_its_own_path_and_the_programs_privacy(ask, tmp_path):
    with everycall.record(tmp_path / "runs.db", redact=str.upper):
        environment = await ask({"PYTHONPATH": "own"})
    (attempt,) = everycall.open_store(tmp_path / "runs.db").attempts()
    assert (attempt.model, attempt.messages) == ("m", None)
    assert environment["PYTHONPATH"].endswith("own")


async def test_it_is_never_given_a_password(ask, provider, postgres_url):
    url = postgres_url + ("&" if "?" in postgres_url else "?") + "sslpassword=made-up-secret"
    with everycall.record(url) as run:
        environment = await ask()
    assert "made-up-secret" not in json.dumps(environment)
    (stored,) = everycall.open_store(url).runs()
    assert run.unrecorded == stored.unrecorded == {urlsplit(provider.url).netloc: 1}
    assert "the MCP server server.py made 1 call" in run.summary()


async def test_without_a_store_it_gets_the_warning(ask, provider):
    with everycall.record() as run:
        await ask()
        assert run.unrecorded == {urlsplit(provider.url).netloc: 1}


@pytest.mark.parametrize(
    ("store", "expected"),
    [
        ("postgresql://me:p%40ss@db/runs", True),
        ("postgresql://me:p/ss@db/runs", True),
        ("postgresql://db/runs?pass%77ord=p", True),
        ("postgresql://me@db:5432/runs", False),
        ("/tmp/me:p@x/password.db", False),
    ],
)
def test_which_stores_have_a_password(store, expected):
    assert mcp_servers._needs_password(store) == expected  # noqa: SLF001
