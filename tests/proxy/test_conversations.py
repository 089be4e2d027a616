"""A model's responses on a websocket are recorded once, and can be refused."""

import json
import sys

import pytest

from everycall import open_store
from tests.sockets.server import CREATE, RECEIVE, responses_events, serving

# It prints the last event of each of two responses.
TALK = f"""
import json, os
from websockets.sync.client import connect

url = os.environ["OPENAI_BASE_URL"].replace("http", "ws") + "/responses"
with connect(url, additional_headers={{"session-id": "s1"}}) as client:
    for _ in range(2):
        client.send({json.dumps(CREATE)!r})
        while json.loads(event := client.recv())["type"] not in ("response.completed", "error"):
            pass
        print(json.dumps(json.loads(event)))
"""
UNTAPPED = ("--", sys.executable, "-I", "talk.py")
NESTED = ("--", sys.executable, "-m", "everycall", "run", "--proxy")


@pytest.fixture
def host(write, monkeypatch):
    write("talk.py", TALK)
    with serving(RECEIVE, *responses_events("One"), RECEIVE, *responses_events("Two", "resp_2")) as host:
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://{host}/v1")
        yield host


@pytest.mark.parametrize(
    ("words", "sessions"),
    [
        (UNTAPPED, ["s1"]),
        (("talk.py",), [None]),
        ((*NESTED, *UNTAPPED), ["s1", "s1"]),
        ((*NESTED, "talk.py"), [None, None]),
    ],
    ids=["untapped", "tapped", "nested-untapped", "nested-tapped"],
)
def test_each_run_has_each_response_once(everycall, host, words, sessions):
    """Only the proxy reads the session's header, so that shows who recorded a response."""
    done = everycall("run", "--proxy", *words)
    assert done.returncode == 0, done.stderr
    with open_store(".everycall/runs.db") as store:
        runs = [
            [(each.text, each.base_url, each.session_id, each.outcome) for each in store.attempts(run.id)]
            for run in store.runs()
        ]
    assert runs == [[(text, f"ws://{host}/v1", each, "ok") for text in ("One", "Two")] for each in sessions]


def test_a_refusal_is_an_error_event(everycall, host):
    done = everycall("run", "--proxy", "--max-calls", 1, *UNTAPPED)
    first, second = map(json.loads, done.stdout.splitlines())
    assert (first["type"], second["type"], second["status"]) == ("response.completed", "error", 400)
    assert second["error"]["message"].startswith("everycall: ")
