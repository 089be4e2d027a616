"""A request reads the same whether or not its history is known."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from everycall._wire import resent
from everycall._wire.requests import read_request
from everycall._wire.routes import match

CHAT = "/v1/chat/completions"
LAYOUTS = [{}, {"separators": (",", ":"), "ensure_ascii": False}, {"indent": 2}]


def messages(count, mark="é"):
    return [{"role": "user" if n else "system", "content": f"{n % 7}{mark} " * 300} for n in range(count)]


def read(histories, body, path=CHAT):
    """Return whether its history was known."""
    request = match("POST", path), f"https://api.openai.com{path}", {}, body
    known = histories.find(body)
    found = read_request(*request, known=known)
    assert found == read_request(*request)
    if found.messages:
        histories.note(body, found.messages, known)
    return known is not None


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("path", "field"), [(CHAT, "messages"), ("/v1/responses", "input")])
def test_a_growing_conversation_is_seldom_read_whole(layout, path, field):
    histories = resent.KnownHistories()
    bodies = ({"model": "m", field: messages(count), "seed": count} for count in range(30, 130, 2))
    assert sum(read(histories, json.dumps(body, **layout).encode(), path) for body in bodies) >= 40


def test_a_copy_of_the_history_in_another_field_is_not_taken_for_it():
    histories = resent.KnownHistories()
    for mark in "aaab":
        body = {"metadata": {"messages": messages(30, "a")}, "model": "m", "messages": messages(30, mark)}
        assert not read(histories, json.dumps(body).encode())


ENDINGS = [b"]", b",", b"}", b'"', b"\xff", b"1", b",NaN", b',"\\ud800"', b',"model":"m"', b',"messages":[2]']


@given(st.lists(st.sampled_from(ENDINGS), max_size=6), st.integers(27, 30))
def test_a_known_history_may_be_followed_by_anything(pieces, count):
    histories = resent.KnownHistories()
    for _ in range(2):
        read(histories, json.dumps({"model": "m", "messages": messages(30)}).encode())
    assert read(
        histories, json.dumps({"model": "m", "messages": messages(count)})[:-2].encode() + b"".join(pieces)
    )


def test_only_the_latest_histories_are_held(monkeypatch):
    bodies = [json.dumps({"model": "m", "messages": messages(30, mark)}).encode() for mark in "abcdef"]
    monkeypatch.setattr(resent, "MAX_BYTES", 4 * len(bodies[0]))
    histories = resent.KnownHistories()
    assert not any(read(histories, body) for body in bodies for _ in range(2))
    assert [histories.find(body) is not None for body in bodies] == [False] * 2 + [True] * 4
