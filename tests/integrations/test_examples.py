import asyncio
import re
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import httpx
import pytest

import everycall
from tests.support.provider import Answer

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_audit_workflow(tmp_path):
    """With no provider configured it runs by itself, and its table tells of every handler."""
    pytest.importorskip("agent_framework_openai")
    done = subprocess.run(
        [sys.executable, EXAMPLES / "audit_workflow.py"], cwd=tmp_path, capture_output=True, text=True
    )

    assert done.returncode == 0, done.stderr
    assert done.stderr.count("\n") == 1 and "scripted provider" in done.stderr
    assert "Sent: Thanks for writing. The kettle of order A-1001" in done.stdout
    with closing(sqlite3.connect(tmp_path / "audit.db")) as db:
        rows = db.execute("SELECT executor, handler, kind, outcome, model_calls FROM audit ORDER BY rowid")
        assert rows.fetchall() == [
            ("intake", "intake", "message", "ok", 0),
            ("drafter", "from_message", "message", "ok", 2),
            ("review", "ask", "message", "waiting", 0),
            ("review", "decide", "response", "ok", 0),
        ]
        answered = "SELECT a.handler, b.handler FROM audit a JOIN audit b ON a.requests = b.answers_request"
        assert db.execute(answered).fetchall() == [("ask", "decide")]


@contextmanager
def streaming_server(folder):
    pytest.importorskip("fastapi")
    pytest.importorskip("uvicorn")
    command = [sys.executable, EXAMPLES / "streaming_server.py", "--port", "0"]
    with subprocess.Popen(
        command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            log = ""
            while not (address := re.search(r"running on (http://\S+)", log)):
                line = server.stderr.readline()
                assert line, log
                log += line
            yield address[1]
            server.send_signal(signal.SIGINT)
            assert "Traceback" not in server.communicate(timeout=60)[1]
        finally:
            server.kill()


def test_the_streaming_server_by_itself(tmp_path):
    """With no provider configured it answers, and its store has the turn."""
    with streaming_server(tmp_path) as url:
        reply = httpx.post(f"{url}/chat/alice", json={"message": "Hello"}, timeout=60)

    assert reply.text == "Thanks for writing.\n"
    attempts = everycall.open_store(tmp_path / ".everycall/runs.db").attempts()
    assert [(each.session_id, each.aux_task, each.outcome) for each in attempts] == [
        ("alice", None, "ok"),
        ("alice", "title", "ok"),
    ]


async def test_fifty_concurrent_requests_never_mix_their_turns(tmp_path, provider, monkeypatch):
    """All 50 streams are open at once, and each attempt lies in the turn of the request that caused it."""
    sessions = [f"s{number}" for number in range(50)]
    provider.default = lambda request: Answer(["To ", request.json["messages"][-1]["content"]], stall_after=1)
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url + "/v1")
    all_streaming = asyncio.Barrier(len(sessions))

    async def chat(client, session):
        async with client.stream("POST", f"/chat/{session}", json={"message": session}) as reply:
            chunks = reply.aiter_text()
            text = await anext(chunks)
            await all_streaming.wait()
            provider.release()
            assert text + "".join([chunk async for chunk in chunks]) == f"To {session}\n"
            return reply.headers["x-turn-id"]

    with streaming_server(tmp_path) as url:
        async with httpx.AsyncClient(base_url=url, timeout=120) as client:
            turn_ids = await asyncio.gather(*(chat(client, session) for session in sessions))

    store = everycall.open_store(tmp_path / ".everycall/runs.db")
    steps = {step.id: step for step in store.steps()}
    found = []
    for attempt in store.attempts():
        step = steps[attempt.step_id]
        turn = steps[step.parent_id] if attempt.aux_task else step
        assert (turn.kind, turn.parent_id, turn.outcome, attempt.outcome) == ("turn", None, "ok", "ok")
        assert (turn.session_id, turn.turn_id) == (attempt.session_id, attempt.turn_id)
        found.append((attempt.messages[-1]["content"], attempt.session_id, attempt.turn_id, step.kind))
    assert sorted(found) == sorted(
        (session, session, turn_id, kind)
        for session, turn_id in zip(sessions, turn_ids, strict=True)
        for kind in ("turn", "aux")
    )
    assert len(steps) == provider.count == 100
