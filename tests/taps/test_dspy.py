"""DSPy's own engine, through `dspy.LM`."""

import asyncio

import pytest

import everycall
from everycall._runtime.interceptors import FakeReply, Refusal
from everycall._taps import intercepting
from everycall.testing import replay
from tests.support.provider import Answer, Drop, Failure
from tests.taps.interceptors import Scripted, refusing

dspy = pytest.importorskip("dspy", reason="needs `.ci/matrix clients`")


@pytest.fixture(params=["sync", "async"])
def ask(request, provider):
    def ask(retries=0):
        options = {"api_base": provider.url + "/v1", "api_key": "k", "cache": False, "num_retries": retries}
        lm = dspy.LM("openai/gpt-4o-mini", **options)
        return lm("Hi") if request.param == "sync" else asyncio.run(lm.acall("Hi"))

    return ask


def test_each_request_is_an_attempt(ask, provider):
    provider.script(Failure(500), Answer("Hello"), Drop())
    with everycall.record() as run:
        assert ask(retries=1) == ["Hello"]
        with pytest.raises(Exception, match=r"(?i)closed"):
            ask()
    found = [(attempt.outcome, attempt.status, attempt.text) for attempt in run.attempts]
    assert found == [("error", 500, None), ("ok", 200, "Hello"), ("error", None, None)]
    assert run.attempts[1].usage.input_tokens == 10
    assert "test_dspy.py" in run.attempts[1].caller
    assert run.unrecorded == {}


def test_replay(ask, provider, tmp_path):
    for _ in range(2):
        with replay(tmp_path / "calls.yaml"):
            assert ask() == ["Hello world"]
    assert provider.count == 1


def test_a_fault_is_retried(ask, provider):
    with intercepting(Scripted(FakeReply("fault", failure="refused")), process=False):
        with everycall.record() as run:
            assert ask(retries=1) == ["Hello world"]
    assert [attempt.error_type for attempt in run.attempts] == ["ConnectError", None]


def test_a_refusal_is_neither_retried_nor_wrapped(ask, provider):
    with intercepting(refuser := refusing(), process=False), pytest.raises(Refusal):
        ask(retries=2)
    assert (len(refuser.requests), provider.count) == (1, 0)
