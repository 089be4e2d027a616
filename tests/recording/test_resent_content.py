"""The work and the memory that a call costs follow what is new in it, however many sessions take turns."""

import json
from collections import Counter

import httpx2
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import Raw

import everycall
from everycall import record
from everycall._recording import redaction_cache
from everycall._recording.privacy import Privacy
from everycall._recording.redaction_cache import RedactionCache, Rule
from everycall._records.memory import RecordMemory
from everycall._records.redaction import Redactor
from everycall._runtime.context import PrivacyRules
from everycall._store import backlog, parts
from everycall._store.sqlite import SQLiteConnection
from tests.store.samples import attempt, connect, message, writing


def turns(sessions, length, rounds):
    """Each history in turn, two messages longer each time."""
    histories = [[message(f"{session} {n}") for n in range(length)] for session in range(sessions)]
    for number in range(rounds):
        for session, history in enumerate(histories):
            history += [message(f"{session} {number} {side}") for side in "ab"]
            yield list(history)


def test_histories_far_larger_than_the_caches_are_hardly_redacted_again(monkeypatch):
    """Ten times more messages are live than it has places for, and it has room for no content at all."""
    monkeypatch.setattr(redaction_cache, "MAX_PARTS", 1000)
    monkeypatch.setattr(redaction_cache, "MAX_STRETCHES", 1000)
    monkeypatch.setattr(redaction_cache, "MAX_COPIED_BYTES", 0)
    cache, redacted = RedactionCache(Redactor()), Counter()
    rule = Rule(0, lambda part: redacted.update([part]) or part)
    for history in turns(sessions=20, length=500, rounds=6):
        assert cache.redact_all(rule, list(map(Raw, history))) == tuple(history)
    assert redacted.total() < 1.05 * len(redacted)


@given(st.lists(st.tuples(st.integers(0, 60), st.integers(0, 200), st.integers(0, 300)), max_size=15))
def test_the_cache_gives_what_redacting_afresh_would(calls):
    """While histories grow and slide, entries are evicted, and credentials in old messages become known."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(redaction_cache, "MAX_PARTS", 100)
        patch.setattr(redaction_cache, "MAX_COPIED_BYTES", 2000)
        redactor = Redactor()
        cache, rule = RedactionCache(redactor), Rule(0, redactor.json)
    messages = [json.dumps({"content": f"I pasted Zq7Xw9y{n:05}"}).encode() for n in range(260)]
    for start, length, secret in calls:
        redactor.learn(f"Zq7Xw9y{secret:05}")
        history = messages[start : start + length]
        assert cache.redact_all(rule, list(map(Raw, history))) == tuple(map(redactor.json, history))


def test_a_new_credential_has_only_the_message_that_holds_it_redacted_again():
    """However many came before it."""
    seen, transport = [], httpx2.MockTransport(lambda _: httpx2.Response(500))
    texts = [*(f"text {number}" for number in range(100)), "I pasted Key000000150", "the end"]
    body = {"model": "m", "messages": [{"role": "user", "content": text} for text in texts]}
    with (
        record(redact=lambda text: seen.append(text) or text) as run,
        httpx2.Client(transport=transport) as web,
    ):
        for number in range(160):
            web.post(
                "http://127.0.0.1/v1/chat/completions", json=body, headers={"x-api-key": f"Key{number:09}"}
            )
    assert seen.count("text 50") == seen.count("the end") == seen.count("I pasted [redacted]") == 1
    assert run.attempts[150].messages[100]["content"] == "I pasted [redacted]"


def test_a_new_credential_goes_from_a_history_that_is_no_longer_read():
    """The history is long enough to be known by its bytes from the third call on."""
    texts = [f"I pasted Key{number:09} " + "and more " * 100 for number in range(40)]
    body = {"model": "m", "messages": [{"role": "user", "content": text} for text in texts]}
    with (
        record() as run,
        httpx2.Client(transport=httpx2.MockTransport(lambda _: httpx2.Response(500))) as web,
    ):
        for number in (1, 1, 1, 1, 9, 9):
            web.post(
                "http://127.0.0.1/v1/chat/completions", json=body, headers={"x-api-key": f"Key{number:09}"}
            )
            run.flush()
    changed = [[n for n, each in enumerate(a.messages) if each != body["messages"][n]] for a in run.attempts]
    assert changed == [[1]] * 4 + [[1, 9]] * 2 and run.attempts[5].message_count == 40


def test_a_remembered_name_loses_a_credential_that_was_learnt_under_stricter_rules():
    privacy, name = Privacy(PrivacyRules()), "log in with Key000000001"
    assert privacy.under(None).name(name) == name
    privacy.under(PrivacyRules(content=False)).learn(["Key000000001"])
    assert privacy.under(None).name(name) == "log in with [redacted]"


def test_memory_keeps_every_attempt_of_a_long_conversation(monkeypatch):
    """It sent twice what memory may hold, and each call brought copies of its own."""
    monkeypatch.setattr(redaction_cache, "MAX_COPIED_BYTES", 0)
    history = ["x" * 2**20]
    with record() as run:
        for number in range(200):
            history.append(number)
            with everycall.attempt(model="m", messages=history):
                pass
    assert len(run.attempts) == 200 and len({id(each.encoded.messages[0]) for each in run.attempts[60:]}) == 1


@given(st.lists(st.tuples(st.lists(st.integers(0, 9)), st.booleans()), max_size=20), st.randoms())
def test_releasing_every_record_frees_all_that_was_counted(shapes, order):
    """In any order, whatever they share or repeat. A held record equals the one handed in."""
    memory, held = RecordMemory(share_above=8000), []
    for seeds, has_prompt in shapes:
        messages = [message(seed, 900) for seed in seeds]
        record = attempt(1, messages=messages, system_prompt="Be brief." if has_prompt else None)
        held.append(memory.hold(record))
        assert held[-1].record == record
    order.shuffle(held)
    for each in held:
        assert memory.size > sum(map(len, set(each.record.encoded.messages)))
        memory.release(each)
    assert memory.size == 0


def test_a_locked_store_waits_with_equal_content_held_once(tmp_path, monkeypatch):
    """The calls bring ten times what the backlog may hold, each in objects of its own."""
    monkeypatch.setattr(backlog, "MAX_BYTES", 2_000_000)
    with writing(tmp_path / "runs.db") as sink:
        assert sink.flush(30)
        with connect(tmp_path / "runs.db") as holder:
            holder.execute("BEGIN IMMEDIATE")
            for number in range(200):
                sink.put(
                    [attempt(number, messages=[message(f"{number % 10} {n}", 10_000) for n in range(10)])]
                )
    assert sink.dropped == 0


def test_a_writer_that_has_forgotten_a_history_does_not_send_it_again(tmp_path, monkeypatch):
    """It asks the store, and sends little more than the new messages."""
    monkeypatch.setattr(parts, "_REMEMBERED_HASHES", 10)
    insert, sent = SQLiteConnection.insert, []

    def counting(connection, table, columns, rows, conflict):
        sent.append(len(rows) if table == "stored_parts" else 0)
        return insert(connection, table, columns, rows, conflict)

    monkeypatch.setattr(SQLiteConnection, "insert", counting)
    attempts = [attempt(n, messages=each) for n, each in enumerate(turns(sessions=5, length=1000, rounds=5))]
    with writing(tmp_path / "runs.db") as sink:
        for number, each in enumerate(attempts):
            if number == 5:
                sent.clear()
            sink.put([each])
            assert sink.flush(30)
    assert sum(sent) < 20 * 25 and list(everycall.open_store(tmp_path / "runs.db").attempts()) == attempts
