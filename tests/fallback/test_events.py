"""Who is told what: the documented contract, privacy, observers, exit and fork."""

import asyncio
import json
import logging
import os
import re
import threading
from pathlib import Path

import openai
import pytest

import everycall
from everycall import Fallback, Leg
from everycall._records.events import EVENT_TYPES
from tests.fallback.rig import KEYS, Events, Refusal, chat, each_driver, http, names, plain_fallback
from tests.support.programs import run_program
from tests.support.provider import Failure

CONTRACT = Path(__file__).parents[2] / "docs" / "reference" / "fallback-events.md"


def documented(heading):
    """The rows of the table under a heading, each cell as the names that it has in backticks."""
    section = CONTRACT.read_text().partition(f"## {heading}\n")[2].partition("\n## ")[0]
    rows = [line.strip("|").split("|") for line in section.splitlines() if line.startswith("| `")]
    return [[re.findall(r"`(\w+)`", cell) or cell.strip() for cell in row] for row in rows]


def test_the_documented_fields_are_the_real_ones(logged):
    """Each event that really fires has the fields and the log level that the docs give it, and no others."""
    scripts = [[Refusal(500)], [Refusal(500)], ["small"], ["big"], ["big", TimeoutError()], ["big", "more"]]

    def ask(leg):
        for item in scripts.pop(0):
            if isinstance(item, Exception):
                raise item
            yield item

    llm, events = plain_fallback(1, 2, cooldown_seconds=0, accept=lambda reply: reply == "good")
    list(llm.stream(ask)), list(llm.stream(ask))
    with pytest.raises(TimeoutError):
        list(llm.stream(ask))
    next(llm.stream(ask))
    replies = iter(["bad", "good"])
    llm.call(lambda _: next(replies))

    common = {name for row in documented("Fields of every event") for name in row[0]}
    rows = {name: row for row in documented("Events") for name in row[0]}
    assert set(rows) == set(names(events())) == set(EVENT_TYPES)
    for event in events():
        assert set(json.loads(json.dumps(event.to_dict()))) == common | set(rows[event.name][2])
    assert {name for row in documented("Other fields") for name in row[0]} == {
        name for row in rows.values() for name in row[2]
    }
    levels = {line.split()[1]: level for level, line in logged()}
    assert set(levels) == {name for name, row in rows.items() if row[3] != "none"}
    assert all(level in rows[name][3] for name, level in levels.items())


def all_that_was_said(llm, events, caplog, error):
    return f"{events} {caplog.text} {llm.state()} {llm!r} {getattr(error, '__notes__', '')}"


@each_driver(["call", "http", "astream"])
async def test_no_key_is_repeated(make_rig, primary, backup, caplog):
    """A key that a provider echoes is in no event, log line, note, state or repr."""
    caplog.set_level(logging.DEBUG, "everycall")
    rig = make_rig()
    primary.default = backup.default = Failure(401, message=f"Wrong: {KEYS[0]} or {KEYS[1]}\x1b[2J\nforged")
    with pytest.raises(openai.AuthenticationError) as caught:
        await rig.ask()
    said = all_that_was_said(rig.llm, rig.events, caplog, caught.value)
    assert "Wrong: [redacted] or [redacted]" in said and "-key-" not in said


def test_keys_of_plain_legs_and_addresses_are_hidden(caplog):
    """Those in a leg's own arguments count too, and a provider's text stays on one line of the log."""
    seen = Events()
    llm = Fallback(Leg(api_key="hunter2"), Leg(base_url="http://me:opensesame@127.0.0.1"), observers=[seen])

    def ask(leg):
        raise Refusal(403, "hunter2 and opensesame\x1b[2J\nforged")

    with pytest.raises(Refusal) as caught:
        llm.call(ask)
    assert llm.flush(30) and not re.search(
        "hunter2|opensesame", all_that_was_said(llm, seen, caplog, caught.value)
    )
    assert all(line.isprintable() for line in caplog.messages)


def test_content_off_keeps_provider_text_out(primary, caplog):
    """Only an error's type and status remain."""
    caplog.set_level(logging.DEBUG, "everycall")
    primary.default = Failure(500, message="MARKER")
    client = openai.OpenAI(base_url=primary.url, api_key=KEYS[0], http_client=http())
    llm, events = plain_fallback(client, client)
    with everycall.record(content=False) as run, pytest.raises(openai.InternalServerError) as caught:
        llm.call(lambda leg: chat(leg.client, "big"))
    assert "MARKER" not in all_that_was_said(llm, events() + run.fallback_events, caplog, caught.value)
    assert llm.state()["primary"]["last_error"] == "InternalServerError (HTTP 500)"


def test_an_observer_given_twice_hears_once(tmp_path):
    """Inside the recording it is told by that, and outside by the Fallback. The store has the same."""
    seen = Events()
    llm = Fallback(Leg(), Leg(), observers=[seen, seen])
    with everycall.record(tmp_path / "runs.db", observers=[seen]) as run:
        llm.call(str)
    llm.call(str)
    assert llm.flush(30)
    assert [event.run_id for event in seen] == [run.id, run.id, None, None]
    assert list(everycall.open_store(tmp_path / "runs.db").fallback_events()) == seen[:2]


def test_a_bad_observer_costs_only_its_own_events():
    """One that hangs and one that raises delay no call and no other observer."""
    wake, seen = threading.Event(), Events()
    hangs = type("Hangs", (), {"on_fallback": lambda self, event: wake.wait(60)})()
    raises = type("Raises", (), {"on_fallback": lambda self, event: 1 / 0})()
    llm = Fallback(Leg(), Leg(), observers=[hangs, raises, seen])
    assert llm.call(lambda leg: leg.name) == "primary"
    assert not llm.flush(0.05)
    wake.set()
    assert llm.flush(30) and names(seen) == ["request", "success"]


def test_an_async_observer_runs_on_the_applications_loop():
    """Even if the Fallback was made before the loop."""
    loops = asyncio.Queue()

    class Observer:
        async def on_fallback(self, event):
            loops.put_nowait(asyncio.get_running_loop())

    async def main():
        await llm.acall(lambda leg: asyncio.sleep(0))
        assert await asyncio.wait_for(loops.get(), 30) is asyncio.get_running_loop()

    llm = Fallback(Leg(), Leg(), observers=[Observer()])
    asyncio.run(main())


def test_events_survive_the_exit_and_no_sdk_is_loaded(tmp_path):
    """A slow observer gets them all, though its Fallback is long gone."""
    program = """
        import sys, time
        from everycall import Fallback, Leg

        class Slow:
            def on_fallback(self, event):
                time.sleep(0.05)
                print(event.name)

        Fallback(Leg(), Leg(), observers=[Slow()]).call(str)
        assert not {"openai", "anthropic", "httpx", "httpx2", "botocore"} & set(sys.modules)
    """
    assert run_program(program, cwd=tmp_path).stdout.split() == ["request", "success"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_probes_for_itself(tmp_path):
    """The parent's probe does not hold the child back, and each process hears only its own events."""
    program = """
        import os, threading
        from everycall import Fallback, Leg

        seen, probing, wake = [], threading.Event(), threading.Event()
        Observer = type("Observer", (), {"on_fallback": lambda self, event: seen.append(event.name)})
        llm = Fallback(Leg(), Leg(), max_attempts=1, cooldown_seconds=0, observers=[Observer()])

        def down(leg):
            if leg.name == "primary":
                raise TimeoutError

        llm.call(down)
        threading.Thread(target=llm.call, args=[lambda leg: (probing.set(), wake.wait())]).start()
        probing.wait()
        if not (child := os.fork()):
            seen.clear()
            print(llm.call(lambda leg: leg.name), llm.flush(30), *seen)
        else:
            os.waitpid(child, 0)
            print(llm.state()["primary"]["health"])
            wake.set()
    """
    assert run_program(program, cwd=tmp_path).stdout.splitlines() == [
        "primary True request success recover",
        "probing",
    ]


def test_only_httpx_is_enough(tmp_path, primary, backup):
    """Without httpx2, the clients are httpx's."""
    primary.default = Failure(500)
    program = """
        import sys
        sys.modules["httpx2"] = None
        import httpx
        from everycall import Fallback, Leg

        client = Fallback(Leg(), Leg(base_url=sys.argv[2]), max_attempts=1).http_client(verify=False)
        assert type(client) is httpx.Client
        for stream in (False, True):
            print(client.post(sys.argv[1] + "/chat/completions", json={"model": "m", "stream": stream}).text)
    """
    assert run_program(program, primary.url, backup.url, cwd=tmp_path).stdout.count("Hello") == 2
