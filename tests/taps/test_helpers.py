"""The SDKs' other ways of reading a reply give the same types with a recording, and are recorded."""

import anthropic
import httpx
import openai
import pytest

import everycall
from tests.support.provider import Answer, Failure, Raw, ToolCall
from tests.taps.libraries import FIELDS

STREAM = {"stream": True, "stream_options": {"include_usage": True}}


def raw(client):
    response = client.chat.completions.with_raw_response.create(**FIELDS)
    return response, response.http_response, response.http_response.stream, response.parse()


def lines(client):
    with client.chat.completions.with_streaming_response.create(**FIELDS, **STREAM) as response:
        return response, response.http_response.stream, *response.iter_lines()


def chat_helper(client):
    with client.chat.completions.stream(**FIELDS, stream_options={"include_usage": True}) as stream:
        return stream, *stream, stream.get_final_completion()


def responses_helper(client):
    with client.responses.stream(model="m", input="Hi") as stream:
        return stream, *stream, stream.get_final_response()


def messages_helper(client):
    with client.messages.stream(**FIELDS, max_tokens=9) as stream:
        return stream, *stream.text_stream, stream.get_final_message()


def messages_raw(client):
    with client.messages.with_streaming_response.create(**FIELDS, max_tokens=9) as response:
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
        list(client.chat.completions.create(**FIELDS, stream=True))
    assert [(a.outcome, a.usage) for a in run.attempts] == [("ok", None)]
    assert run.totals.unknown_usage == 1


@pytest.mark.parametrize("is_async", [False, True])
async def test_litellm_reading_an_anthropic_stream_to_its_end(provider, is_async):
    """It stops at the stop reason and never reads `message_stop`. The caller has the whole answer: `ok`."""
    litellm = pytest.importorskip("litellm")
    provider.script(Answer("Hello world", gap=0.01))
    asked = FIELDS | {"model": "anthropic/m", "api_base": provider.url, "api_key": "key", "stream": True}
    with everycall.record() as run:
        if is_async:
            client = litellm.llms.custom_httpx.http_handler.AsyncHTTPHandler()
            chunks = [chunk async for chunk in await litellm.acompletion(**asked, client=client)]
            await client.close()
        else:
            chunks = list(litellm.completion(**asked))
    assert chunks[-1].choices[0].finish_reason == "stop"
    (attempt,) = run.attempts
    assert (attempt.outcome, attempt.text, attempt.usage.output_tokens) == ("ok", "Hello world", 5)


def test_a_connection_that_drops_before_message_stop_is_an_error(provider):
    """Only a reader may stop there."""
    stop = b'event: message_delta\ndata: {"type":"message_delta","delta":{"stop_reason":"end_turn"}}\n\n'
    provider.script(Raw([stop], content_type="text/event-stream", abrupt=True))
    with everycall.record() as run, pytest.raises(httpx.RemoteProtocolError):
        httpx.post(provider.url + "/v1/messages", json=FIELDS | {"max_tokens": 9, "stream": True})
    assert [attempt.outcome for attempt in run.attempts] == ["error"]
