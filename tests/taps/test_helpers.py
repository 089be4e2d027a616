"""The SDKs' other ways of reading a reply give the same types with a recording, and are recorded."""

import anthropic
import openai
import pytest

import everycall
from tests.support.provider import Answer, Failure, ToolCall

CHAT = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
STREAM = {"stream": True, "stream_options": {"include_usage": True}}


def raw(client):
    response = client.chat.completions.with_raw_response.create(**CHAT)
    return response, response.http_response, response.http_response.stream, response.parse()


def lines(client):
    with client.chat.completions.with_streaming_response.create(**CHAT, **STREAM) as response:
        return response, response.http_response.stream, *response.iter_lines()


def chat_helper(client):
    with client.chat.completions.stream(**CHAT, stream_options={"include_usage": True}) as stream:
        return stream, *stream, stream.get_final_completion()


def responses_helper(client):
    with client.responses.stream(model="m", input="Hi") as stream:
        return stream, *stream, stream.get_final_response()


def messages_helper(client):
    with client.messages.stream(**CHAT, max_tokens=9) as stream:
        return stream, *stream.text_stream, stream.get_final_message()


def messages_raw(client):
    with client.messages.with_streaming_response.create(**CHAT, max_tokens=9) as response:
        return response, response.parse()


@pytest.mark.parametrize("use", [raw, lines, chat_helper, responses_helper, messages_helper, messages_raw])
def test_types_and_usage(use, provider):
    """Types are unchanged, and usage and tool calls are recorded."""
    provider.default = Answer("Hello world", tool_calls=[ToolCall("add", {"a": 1})])
    sdk, url = (anthropic.Anthropic, "") if "messages" in use.__name__ else (openai.OpenAI, "/v1")
    with sdk(base_url=provider.url + url, api_key="key") as client:
        bare = use(client)
        with everycall.record() as run:
            tapped = use(client)
    assert list(map(type, tapped)) == list(map(type, bare))
    assert [(a.outcome, a.text, a.usage.input_tokens, a.tool_calls[0].name) for a in run.attempts] == [
        ("ok", "Hello world", 10, "add")
    ]


def test_server_that_rejects_stream_options(provider):
    """Nothing is added to a request, so a stream without usage is recorded without it."""
    provider.default = lambda request: Failure(400) if "stream_options" in request.json else Answer()
    with openai.OpenAI(base_url=provider.url, api_key="key") as client, everycall.record() as run:
        list(client.chat.completions.create(**CHAT, stream=True))
    assert [(a.outcome, a.usage) for a in run.attempts] == [("ok", None)]
    assert run.totals.unknown_usage == 1
