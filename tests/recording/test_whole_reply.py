"""The whole reply, from a real SDK to the record."""

import json
import time

import httpx
import openai
import pytest

import everycall
from tests.support.provider import Raw
from tests.wire import samples as s

KEY = "made-up-key-5c1e9b7a42d8"


def reply_saying(text):
    """A reply with `text` in every field that holds content."""
    arguments = json.dumps({"q": text})
    ran = [{"type": "search", "arguments": arguments}]
    first = {"reasoning": text, "refusal": text, "executed_tools": ran}
    second = {"content": text, "reasoning": text, **s.tool(arguments, "find", id="c1")}
    choices = [
        {"index": at, "message": each, "finish_reason": "stop"} for at, each in enumerate((first, second))
    ]
    return Raw(s.encode({"id": "r1", "choices": choices}))


def recorded(provider, text, **options):
    provider.script(reply_saying(text))
    with everycall.record(**options) as run, openai.OpenAI(base_url=provider.url, api_key=KEY) as client:
        client.chat.completions.create(**s.ASK, n=2)
    [attempt] = run.attempts
    return attempt


def test_every_part_is_redacted(provider):
    """Our redaction and the user's reach all six places."""
    attempt = recorded(provider, f"Ann has {KEY}", redact=lambda text: text.replace("Ann", "someone"))
    written = json.dumps(attempt.to_dict())
    assert (written.count("someone has"), written.count("Ann"), written.count(KEY)) == (6, 0, 0)


def test_without_content_a_refusal_is_still_no_empty_answer(provider):
    """The names of tools, the reply's id and how each choice ended are kept."""
    attempt = recorded(provider, "Ann", content=False)
    assert "Ann" not in json.dumps(attempt.to_dict())
    assert (attempt.response_id, attempt.refusal, attempt.finish_reason) == ("r1", None, "content_filter")
    assert attempt.server_tool_calls == (everycall.ToolCall(None, "search", None),)
    assert [choice.finish_reason for choice in attempt.other_choices] == ["tool_calls"]


@pytest.mark.parametrize("split", [None, 1])
@pytest.mark.parametrize(
    "keep_alive",
    [
        b": PROCESSING\n\n",
        b"\n",
        b"event: ping\r\ndata: {}\r\n\r\n",
        *s.named({"type": "ping"}),
        b"data:\n\n",
    ],
)
def test_a_keep_alive_is_not_the_first_chunk(provider, keep_alive, split):
    """The first chunk's time is that of the first event, however the bytes before it are split."""
    events = b"".join(s.data(s.chunk({"content": "Hi"}, "stop"), b"[DONE]"))
    provider.script(Raw([keep_alive, keep_alive, events], content_type="text/event-stream", split=split))
    url, read = provider.url + "/v1/chat/completions", 0
    with everycall.record() as run, httpx.stream("POST", url, json={**s.ASK, "stream": True}) as response:
        opened = time.perf_counter()
        for chunk in response.iter_raw():
            if (read := read + len(chunk)) == 2 * len(keep_alive):
                waited = time.perf_counter() - opened + 0.05
                time.sleep(0.05)
    [attempt] = run.attempts
    assert attempt.text == "Hi"
    assert attempt.first_chunk_s >= waited
