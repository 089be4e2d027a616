"""`everycall run --replay` reaches every process of the program. tests/testing has its rules."""

import os
import re
import signal
import sys

import httpx2
import pytest

from everycall import record
from everycall._store.queries import open_queries
from tests.support.programs import eventually
from tests.support.provider import Answer

APP = """
import os, sys
from ask import ask

open("pid", "w").write(str(os.getpid()))
for word in sys.argv[1:]:
    print(ask(word)["choices"][0]["message"]["content"])
"""


def attempts():
    with open_queries("runs.db") as queries:
        return list(queries.attempts(queries.resolve().id))


@pytest.fixture
def stored(provider):
    def stored(*words, **options):
        with record(store="runs.db", **options):
            for word in words:
                body = {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": word}]}
                httpx2.post(f"{provider.url}/v1/chat/completions", json=body, verify=False)

    return stored


@pytest.fixture
def again(everycall, write):
    write("app.py", APP)
    return lambda *words: everycall("run", "--store", "runs.db", "--replay", attempts()[0].run_id, *words)


def test_killed_program_finishes(start, again, provider, folder):
    provider.script("A", "B", "C", Answer(hold=True), "D", "E")
    first = start("run", "--store", "runs.db", "app.py", *"abcde")
    eventually(lambda: provider.count == 4 and len(attempts()) == 4, timeout=120)
    os.kill(int((folder / "pid").read_text()), signal.SIGKILL)
    first.communicate(timeout=60)
    result = again("app.py", *"abcde")
    assert (result.stdout.split(), provider.count) == (list("ABCDE"), 6)
    assert [each.source for each in attempts()] == ["replay"] * 3 + ["live"] * 2
    assert "tools run again" in result.stderr and "replayed 3 of 3 stored calls" in result.stderr
    assert re.search("live from call 4 .*its reply never ended", result.stderr)


def test_child_processes_share_the_answers(stored, again, provider, write):
    """Each answer is given once, under the user's own redaction, and a cap counts only what is sent."""
    write("privacy.py", "scrub = lambda text: text.replace('Ann', 'someone')")
    provider.script("first", "second", "third")
    stored("Ann", "Ann", redact=lambda text: text.replace("Ann", "someone"))
    twice = '"$0" app.py Ann; "$0" app.py Ann Ann'
    result = again("--redact", "privacy:scrub", "--max-calls", "1", "--", "sh", "-c", twice, sys.executable)
    assert result.stdout.split() == ["first", "second", "third"]
    assert "has no more calls" in result.stderr and provider.count == 3


def test_program_behind_the_proxy(stored, again, provider, write, monkeypatch):
    """Python without its site module stands for another language."""
    monkeypatch.setenv("OPENAI_BASE_URL", f"{provider.url}/v1")
    write(
        "other.py",
        """
        import json, os, sys, urllib.request
        for word in sys.argv[1:]:
            messages = [{"role": "user", "content": word}]
            body = json.dumps({"model": "gpt-4o-mini", "messages": messages}).encode()
            reply = urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body)
            print(json.load(reply)["choices"][0]["message"]["content"])
        """,
    )
    provider.script("A", "B")
    stored("a")
    assert again("--proxy", "--", sys.executable, "-S", "other.py", "a", "b").stdout.split() == ["A", "B"]
    assert [each.source for each in attempts()] == ["replay", "live"]


def test_run_without_content_is_refused_before_the_program_starts(stored, cli, write, provider):
    write("app.py", APP)
    stored("a", content=False)
    said = cli("run", "--store", "runs.db", "--replay", attempts()[0].run_id, "app.py", "a", status=1)
    assert "recorded without content" in said and provider.count == 1
