"""A file that the first release wrote plays as it did then."""

from pathlib import Path

import httpx2
import pytest

from everycall.testing import ReplayMiss, replay
from tests.support.provider import unused_url
from tests.testing.released_requests import REMOVED_THEN, REQUESTS, chat

SAMPLE = Path(__file__).with_name("samples") / "format1.jsonl"


@pytest.fixture
def http():
    with httpx2.Client(base_url=unused_url(), headers={"user-agent": "google-genai"}, verify=False) as client:
        yield client


def test_each_request_gets_its_answer(http):
    """That holds where redaction has changed since, either way, and where an endpoint has become an API."""
    with replay(SAMPLE, "none"):
        answers = [http.post(path, json=body).json()["number"] for path, body in REQUESTS]
    assert answers == list(range(len(REQUESTS)))


def test_removed_text_does_not_match_everything(http):
    """A change beside the text that was removed is still a miss."""
    path, body = chat(REMOVED_THEN[4] + " and push it")
    with pytest.raises(ReplayMiss, match="and push it"), replay(SAMPLE, "none"):
        http.post(path, json=body)
