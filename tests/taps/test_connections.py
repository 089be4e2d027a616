"""A connection to a model's host that no tap can read gives a warning, and nothing else does."""

import asyncio
import copy
import json
import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
import venv
from urllib.parse import urlsplit

import anyio
import pytest
import urllib3
from click.testing import CliRunner

import everycall
from everycall._cli import main
from tests.support.programs import run_program
from tests.support.provider import unused_url
from tests.taps.libraries import BODY, CHAT, FIELDS, each_library, post


def address(provider):
    return urlsplit(provider.url).netloc


def port(provider):
    return urlsplit(provider.url).port


def connect(provider, host="127.0.0.1"):
    socket.create_connection((host, port(provider))).close()


def call(provider):
    with urllib3.PoolManager() as pool:
        pool.request("POST", provider.url + CHAT, body=BODY)


@pytest.fixture
def named(provider, monkeypatch):
    """The provider, in a base-URL variable."""
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url + "/v1")
    return provider


def test_every_report_names_the_host_the_library_and_the_cure(named, tmp_path):
    httpcore, store = pytest.importorskip("httpcore2"), str(tmp_path / "runs.db")
    with everycall.record(store) as run:
        call(named)
        for _ in range(2):
            httpcore.request("POST", named.url + CHAT, content=BODY)
    (stored,) = everycall.open_store(store).runs()
    assert run.unrecorded == stored.unrecorded == stored.to_dict()["unrecorded"] == {address(named): 2}
    commands = (["show"], ["costs"], ["costs", run.id])
    for text in (run.summary(), *(CliRunner().invoke(main, [*c, "--store", store]).output for c in commands)):
        assert f"The total is incomplete: httpcore2 made 2 connections to {address(named)}" in text
        assert "everycall.attempt()" in text
    report = json.loads(CliRunner().invoke(main, ["costs", "--json", "--store", store]).stdout)
    assert report["unrecorded"] == run.unrecorded


@each_library()
@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
async def test_a_tapped_client_gets_no_warning(library, host, named):
    """Not for a model call, and not for any other request to the same host."""
    url = f"http://{host}:{port(named)}"
    with everycall.record() as run:
        await post(library, url + "/v1/files", b"{}")
        await post(library, url + CHAT, BODY)
    assert (len(run.attempts), run.unrecorded) == (1, {})


@pytest.mark.parametrize("loop", ["asyncio", "uvloop"])
def test_async_connections_count_once(loop, named):
    """The name is resolved on another thread or in C, and its first address may refuse."""

    async def main():
        _, writer = await asyncio.open_connection("localhost", port(named))
        writer.close()
        await (await anyio.connect_tcp("localhost", port(named))).aclose()
        for library in ("httpx2-async", "aiohttp"):
            await post(library, named.url + "/v1/files", b"{}")

    with everycall.record() as run:
        pytest.importorskip(loop).run(main())
    assert run.unrecorded == {f"localhost:{port(named)}": 2}


def test_a_host_that_has_an_attempt_serves_models(provider, make_provider, tmp_path):
    """Even if the attempt comes later. Another service of the machine is neither counted nor stored."""
    other, store = make_provider(), tmp_path / "runs.db"
    with everycall.record(store) as run:
        connect(provider)
        connect(other)
        assert run.unrecorded == {}
        call(provider)
        connect(provider)
    assert run.unrecorded == {address(provider): 2}
    assert not any(address(other).encode() in file.read_bytes() for file in tmp_path.iterdir())


def test_a_well_known_host_is_known_by_its_name(provider, monkeypatch):
    resolve = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *rest: resolve("127.0.0.1", *rest))
    with everycall.record() as run:
        connect(provider, "api.anthropic.com")
        connect(provider, "example.test")
    assert run.unrecorded == {f"api.anthropic.com:{port(provider)}": 1}


def test_a_refused_connection_carried_no_call(monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", url := unused_url())
    with everycall.record() as run, pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", urlsplit(url).port))
    assert run.unrecorded == {}


def run_recorded(tmp_path, *command):
    done = subprocess.run(
        [sys.executable, "-m", "everycall", "run", "--store", "runs.db", *command],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    return done.stderr, next(everycall.open_store(tmp_path / "runs.db").runs())


def test_processes_pool_what_they_know(provider, tmp_path):
    """Only the parent has an attempt at the host, and only its children connect unseen."""
    (tmp_path / "app.py").write_text(
        "import subprocess, sys, urllib3\n"
        f"urllib3.request('POST', {provider.url + CHAT!r}, json={FIELDS})\n"
        f"child = 'import socket; socket.create_connection((\"localhost\", {port(provider)}))'\n"
        "for _ in range(2): subprocess.run([sys.executable, '-c', child], check=True)\n"
    )
    summary, run = run_recorded(tmp_path, "app.py")
    assert run.unrecorded == {address(provider): 2} and "socket made 2 connections" in summary


def stand_in(tmp_path, name):
    """A program that has the name of a real one, and does nothing."""
    (path := tmp_path / name).write_text("#!/bin/sh\n")
    path.chmod(0o755)
    return str(path)


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("claude", ["-p", "Hi"], {"api.anthropic.com:443": 1}),
        ("claude", ["--version"], {}),
        ("npx", ["-y", "@openai/codex@latest"], {"api.openai.com:443": 1}),
        ("node", ["agent.mjs"], {"api.openai.com:443": 1}),
        ("node", ["build.mjs"], {}),
        ("curl", ["-d", "{}", "https://api.x.ai/v1/responses"], {"api.x.ai:443": 1}),
        ("curl", ["https://example.test/"], {}),
        ("git", ["log", "claude"], {}),
    ],
)
@pytest.mark.parametrize("shell", [False, True])
def test_programs_in_other_languages(name, arguments, expected, shell, tmp_path):
    (tmp_path / "agent.mjs").write_text('import OpenAI from "openai";')
    (tmp_path / "build.mjs").write_text('import fs from "node:fs";')
    words = [stand_in(tmp_path, name), *arguments]
    with everycall.record() as run:
        subprocess.run(f"true && A=b {' '.join(words)}" if shell else words, shell=shell, cwd=tmp_path)
    assert run.unrecorded == expected
    assert ("--proxy" in run.summary()) == (bool(expected) or name == "node")


@pytest.mark.parametrize("loop", ["asyncio", "uvloop"])
def test_an_agent_that_an_event_loop_starts(loop, tmp_path):
    """This is how the Claude Agent SDK starts its CLI. The host is the one that the agent is given."""

    async def main():
        await anyio.run_process([stand_in(tmp_path, "claude")], env={"ANTHROPIC_BASE_URL": "https://gw.test"})

    with everycall.record() as run:
        pytest.importorskip(loop).run(main())
    assert run.unrecorded == {"gw.test:443": 1}


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (b"CONNECT api.openai.com:443", {"api.openai.com:443": 1}),
        (b"POST http://api.x.ai/v1/responses", {"api.x.ai:80": 1}),
        (b"CONNECT example.test:443", {}),
    ],
)
def test_through_an_http_proxy_the_host_is_the_one_asked_for(line, expected, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as proxy, everycall.record() as run:
        monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{proxy.getsockname()[1]}")
        with socket.create_connection(proxy.getsockname()) as sock, proxy.accept()[0] as served:
            sock.sendall(line)
            assert (served.recv(100), type(sock)) == (line, socket.socket)
    assert run.unrecorded == expected


def test_the_command_itself_may_be_in_another_language(tmp_path):
    summary, run = run_recorded(tmp_path, "--", stand_in(tmp_path, "claude"))
    assert run.unrecorded == {"api.anthropic.com:443": 1} and "claude is not Python" in summary


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (["-I", "-c", "pass"], "started with -I"),
        (["-c", "1 / 0"], "stopped early"),
        (["-c", "1"], "No request"),
    ],
)
def test_the_likely_cause_of_a_run_without_calls(command, cause, tmp_path):
    summary, run = run_recorded(tmp_path, "--", sys.executable, *command)
    assert cause in run.likely_cause and run.likely_cause in summary


def test_a_python_without_everycall_is_the_likely_cause(tmp_path):
    venv.create(tmp_path / "bare", symlinks=True)
    _, run = run_recorded(tmp_path, "--", tmp_path / "bare/bin/python", "-c", "1")
    assert "cannot import everycall" in run.likely_cause


def test_calls_outside_the_block_are_the_likely_cause(provider):
    go = threading.Event()
    thread = threading.Thread(target=lambda: go.wait() and call(provider))
    thread.start()
    with everycall.record() as run:
        go.set()
        thread.join()
    assert "process=True" in run.summary()


def needs(module):
    return pytest.importorskip(module, reason="needs `.ci/matrix clients`")


def test_grpc_channels(named):
    grpc = needs("grpc")

    async def open_async():
        await grpc.aio.insecure_channel(f"dns:///{address(named)}").close()

    with everycall.record() as run:
        grpc.insecure_channel(address(named)).close()
        asyncio.run(open_async())
    assert run.unrecorded == {address(named): 2} and "REST transport" in run.summary()


def test_curl_cffi(named):
    with everycall.record() as run:
        needs("curl_cffi").post(named.url + CHAT, json=FIELDS)
    assert run.unrecorded == {address(named): 1} and "curl_cffi made" in run.summary()


def test_every_patch_comes_off(tmp_path):
    owners = [
        socket,
        socket.socket,
        subprocess.Popen,
        asyncio.BaseEventLoop,
        asyncio.SelectorEventLoop.__base__,
    ]
    owners += [os, signal]
    owners.append(pytest.importorskip("uvloop").Loop)
    before = [dict(vars(owner)) for owner in owners]
    with everycall.record():
        assert "connect" in vars(socket.socket)
    assert [dict(vars(owner)) for owner in owners] == before


def test_a_program_keeps_its_sockets(provider, tmp_path):
    """TLS sockets, which call the hooked method through `super()`, still connect and report errors."""
    source = """
        import socket, ssl, sys, everycall
        with everycall.record():
            with ssl.create_default_context().wrap_socket(socket.socket(), server_hostname="a") as sock:
                try:
                    sock.connect(("127.0.0.1", int(sys.argv[1])))
                except OSError as error:
                    print(type(error).__name__)
    """
    refusing = urlsplit(unused_url()).port
    assert run_program(source, refusing, cwd=tmp_path).stdout == "ConnectionRefusedError\n"


def test_hooked_functions_still_pass_for_functions():
    """They can be sent to another process, copied, and kept on a class."""
    with everycall.record():
        hooked = [os.system, os.kill, signal.signal, socket.getaddrinfo]
        assert pickle.loads(pickle.dumps(hooked)) == copy.deepcopy(hooked) == hooked
        assert type("Shell", (), {"run": os.system})().run("true") == 0


def test_a_test_suite_may_have_blocked_sockets(monkeypatch):
    monkeypatch.setattr(socket, "socket", lambda *_: pytest.fail("No network."))
    with everycall.record() as run:
        pass
    assert run.unrecorded == {}
