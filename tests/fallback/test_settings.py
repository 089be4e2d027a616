"""Settings that make no sense are refused, with the cause and the cure."""

import enum
import math
from types import SimpleNamespace

import pytest

from everycall import Fallback, Leg
from tests.fallback.rig import Events

TIMES = ("cooldown_seconds", "backoff_seconds", "max_wait_seconds", "first_chunk_seconds", "idle_seconds")


async def coroutine_function(_):
    return None


@pytest.mark.parametrize(
    ("name", "values"),
    [
        *((name, (-1, math.nan, math.inf, True, "5")) for name in TIMES),
        ("cooldown_seconds", [None]),
        ("idle_seconds", [0]),
        ("max_attempts", (0, -1, 1.5, True, None, math.nan)),
        ("on_partial", ("join", None)),
        ("name", ("", 5)),
        ("classify", ("retry", coroutine_function)),
        ("is_content", (True, coroutine_function)),
        ("observers", ("otel", None, SimpleNamespace(on_fallback=print))),
    ],
)
def test_bad_settings(name, values):
    """The message names the setting."""
    for value in values:
        with pytest.raises((TypeError, ValueError), match=name):
            Fallback(Leg(), Leg(), **{name: value})


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Fallback(), "at least two"),
        (lambda: Fallback(Leg()), "at least two"),
        (lambda: Fallback([Leg(), Leg()]), r"\*legs"),
        (lambda: Fallback(object(), object()), r"Leg\(client"),
        (lambda: Fallback(Leg(name="a"), Leg(name="a")), "named 'a'"),
        (lambda: Fallback(Leg(name="fallback"), Leg()), "named 'fallback'"),
        (lambda: Fallback(Leg(), Leg(), observers=[SimpleNamespace(post_attempt=print)]), "on_fallback"),
        (lambda: Leg(max_attempts=0), "max_attempts"),
        (lambda: Leg(name=1), "name"),
        (lambda: Leg(base_url="user:secret@localhost/v1"), "base_url"),
        (lambda: Leg(api_key="secret\n"), "api_key"),
        (lambda: Leg(api_key=b"secret"), "api_key"),
    ],
)
def test_bad_legs(make, message):
    """The message never shows a credential."""
    with pytest.raises((TypeError, ValueError), match=message) as caught:
        make()
    assert "secret" not in str(caught.value)


def test_labels_are_always_strings():
    """A model may be an enum, the client's own current one, or unknown. An instance is named by its line."""
    models = enum.Enum("Models", {"BIG": "big"})
    client, seen = SimpleNamespace(model="small"), Events()
    llm = Fallback(Leg(model=models.BIG), Leg(client), Leg(object()), observers=[seen])
    client.model = "smaller"
    assert {name: leg["model"] for name, leg in llm.state().items()} == {
        "primary": "big",
        "fallback": "smaller",
        "fallback2": "",
    }
    assert llm.call(lambda leg: leg.model) is models.BIG
    assert llm.flush(30) and (seen[0].model, seen[0].fallback) == ("big", llm.name)
    assert llm.name == f"test_settings.py:{test_labels_are_always_strings.__code__.co_firstlineno + 4}"
