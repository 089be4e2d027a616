"""`everycall view` as a command and as an HTTP server."""

import json
import signal
import socket
import subprocess
import sys
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest
from click.testing import CliRunner

from everycall._cli import main
from everycall._store.queries import open_queries
from everycall._view import answers
from tests.store.samples import attempt, write
from tests.support.postgres import PASSWORD
from tests.view.browsing import COMMAND, viewing
from tests.view.stories import support

pytest.importorskip("starlette")
pytest.importorskip("uvicorn")


def ask(url, path="/", method="GET", **headers):
    with closing(HTTPConnection(urlsplit(url).netloc, timeout=60)) as connection:
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        return response.status, response.headers, response.read()


def view(*arguments):
    return CliRunner().invoke(main, ["view", *map(str, arguments)])


def test_only_loopback_names_are_answered(url):
    """A page that points its own domain at 127.0.0.1 gets nothing; a tunnel's other port works."""
    for host in ("localhost", "LOCALHOST:9000", "127.0.0.1:1", "[::1]:80"):
        assert ask(url, "/api/runs", Host=host)[0] == 200
    for host in (
        "",
        "example.test",
        "localhost.example.test",
        "127.0.0.1.example.test",
        "localhost:80@example.test",
    ):
        for path in ("/", "/api/runs"):
            status, _, body = ask(url, path, Host=host)
            assert (status, list(json.loads(body))) == (400, ["error"])


def test_it_only_reads(url, store):
    """Only GET and HEAD work, and browsing leaves the store as it was."""
    before = store.read_bytes()
    for path in ("/", "/api/runs", "/api/run?id=support", "/api/attempt?run=support&id=rescued"):
        statuses = [
            ask(url, path, method)[0] for method in ("GET", "HEAD", "POST", "PUT", "DELETE", "OPTIONS")
        ]
        assert statuses == [200, 200, 405, 405, 405, 405]
    assert store.read_bytes() == before


def test_the_policy_is_strict(url):
    """The page may run only its own script, talk only to its own server, and never be framed."""
    _, headers, _ = ask(url)
    policy = dict(rule.split(" ", 1) for rule in headers["Content-Security-Policy"].split("; "))
    assert policy["default-src"] == policy["frame-ancestors"] == "'none'"
    assert policy["connect-src"] == "'self'"
    assert all(source.startswith("'sha256-") for source in policy["script-src"].split(" "))
    assert "Access-Control-Allow-Origin" not in headers


def test_an_attempt_comes_as_it_was_sent_and_as_a_conversation(url):
    """The route keeps the record's own keys beside those that the page reads."""
    answer = json.loads(ask(url, "/api/attempt?run=support&id=rescued")[2])
    assert answer.keys() >= {
        "system_prompt",
        "text",
        "tool_calls",
        "tools",
        "params",
        "attributes",
        "rate_limit",
    }
    assert json.loads(answer["messages"][-1]) == {"role": "user", "content": "Refund it."}
    assert answer["history"][-1] == {"role": "user", "parts": [{"type": "text", "text": "Refund it."}]}
    assert [part["type"] for part in answer["replies"][0]["parts"]] == ["text", "tool_use"]


def test_odd_questions_get_plain_answers(url):
    """A mangled link is never a server error."""
    for path, status in {
        "/api/runs?page=-1&q=%00%ff'%25&outcome=%00": 200,
        f"/api/runs?page={'9' * 5000}": 200,
        "/api/runs?page=%C2%B2": 200,
        "/api/run?id=support&since=junk": 200,
        "/api/run": 404,
        "/api/run?id=%00": 404,
        "/api/attempt?run=support&id=%00": 404,
        "/api/runs?sort=%00&ascending=x&where.session=%00": 200,
        "/api/runs?from=yesterday": 400,
        "/api/overview?by=colour": 400,
        "/api/overview?by=attr:%00&where.attr:x=%ff": 200,
        "/api/search?q=%00%25_": 200,
        "/api/search?q=%20": 200,
        "/api/explain": 404,
        "/api/compare?a=support&b=gone": 404,
        "/api/compare?a=empty&b=hostile": 200,
        "/static/main.js": 404,
    }.items():
        assert ask(url, path)[0] == status, path


def test_a_store_that_vanishes_is_reported(tmp_path):
    """The server outlives its store, and says what is wrong."""
    write(tmp_path / "runs.db", [attempt(1)])
    with viewing(tmp_path / "runs.db") as url:
        for file in tmp_path.glob("runs.db*"):
            file.unlink()
        status, _, body = ask(url, "/api/runs")
    assert status == 503
    assert "There is no store" in json.loads(body)["error"]


def test_a_postgres_password_appears_nowhere(postgres_url):
    """A PostgreSQL store is served and reported like a file, and named without its password."""
    write(postgres_url, support(), "support")
    paths = (
        "/",
        "/api/runs",
        "/api/run?id=support",
        "/api/run?id=gone",
        "/api/attempt?run=support&id=rescued",
    )
    with viewing(postgres_url) as url:
        shown = b"".join(ask(url, path)[2] for path in paths).decode()
    shown += CliRunner().invoke(main, ["report", "--store", postgres_url, "-o", "-"]).output
    assert "postgresql://tester" in shown
    assert shown.count('"previous":{"id":"first","new":[1,2]') == 4
    assert PASSWORD[:6] not in shown


def test_a_run_past_the_limit_says_so(store, monkeypatch):
    """A run too long for a browser is cut to its newest records, and its totals stay whole."""
    monkeypatch.setattr(answers, "MOST_RECORDS", 2)
    answer = answers.run(open_queries(store), {"id": "support"})
    assert [each["id"] for each in answer["attempts"]] == ["cut", "orphan"]
    assert [each["id"] for each in answer["steps"]] == ["turn-2"]
    assert (answer["cut"], answer["run"]["totals"]["attempts"]) == (True, 7)


def test_a_taken_port_names_the_cure(store):
    """The error names the port and the option."""
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = view("--store", store, "--port", port)
    assert result.exit_code == 1
    assert f"127.0.0.1:{port}" in result.output and "--port 0" in result.output


def test_a_missing_extra_names_the_cure(store, monkeypatch):
    """Without uvicorn, the error says what to install."""
    monkeypatch.delitem(sys.modules, "everycall._view.server", raising=False)
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    result = view("--store", store)
    assert result.exit_code == 1
    assert "pip install 'everycall[view]'" in result.output


def test_a_missing_store_is_awaited_and_not_made(tmp_path):
    """The path is named, in case it was mistyped. A file that is no store is still an error."""
    with viewing(tmp_path / "typo.db") as url:
        answer = json.loads(ask(url, "/api/runs")[2])
        assert ask(url, "/api/run?id=any")[0] == 404
    assert (answer["awaited"], answer["runs"], answer["store"]) == (True, [], str(tmp_path / "typo.db"))
    assert not list(tmp_path.iterdir())
    (tmp_path / "notes.db").write_text("These are my notes. " * 20)
    result = view("--store", tmp_path / "notes.db")
    assert result.exit_code == 1
    assert "notes.db" in result.output


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_stops_it_quietly(store):
    """Ctrl-C is the normal way out: no traceback, and status 0."""
    command = [*COMMAND, "view", "--store", store, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        assert ask(process.stdout.readline().split()[3])[0] == 200
        process.send_signal(signal.SIGINT)
        assert (process.communicate(timeout=60), process.returncode) == (("", ""), 0)
