"""Checks that hold for every API, for the tests of each one to call."""

import pytest

import everycall
from everycall import Fallback, Leg
from everycall.testing import inject
from tests.support.provider import Raw

each_fault = pytest.mark.parametrize(
    ("fault", "requests"), [("rate_limit", 2), ("server_error", 2), ("stream_error", 2), ("quota", 1)]
)


def streamed(pieces, content_type="text/event-stream"):
    return Raw(b"".join(pieces), content_type=content_type)


def recorded(call):
    """The one attempt that `call()` makes."""
    with everycall.record() as run:
        call()
    [attempt] = run.attempts
    return attempt


def check_injected_fault(client, send, fault, requests, stream):
    """Fallback retries all but a spent quota, and the SDK adds no retries of its own."""
    llm = Fallback(Leg(client), Leg(), backoff_seconds=0)
    with inject(fault, times=None) as injection:
        if stream:
            assert list(llm.stream(lambda leg: send(leg.client) if leg.client else ["next"])) == ["next"]
        else:
            assert llm.call(lambda leg: send(leg.client) if leg.client else "next") == "next"
    assert injection.count == requests


def check_fallback_stream(server, client, send, whole, failed_early, cut_late):
    """A stream that fails before its content is retried unseen, and one that is cut after it raises."""
    llm = Fallback(Leg(client, max_attempts=9), Leg(client), backoff_seconds=0)
    server.default = whole
    expected = list(send(client))
    server.script(*failed_early)
    assert list(llm.stream(lambda leg: send(leg.client))) == expected
    assert server.count == len(failed_early) + 2
    server.script(cut_late)
    with pytest.raises(ConnectionError, match="cut short"):
        list(llm.stream(lambda leg: send(leg.client)))
