"""What a writer wrote is read back by the real SDKs, and by our own parsers."""

import json
from contextlib import contextmanager
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import structs

from everycall import Usage
from everycall._runtime.interceptors import FakeReply, Stage
from everycall._taps import intercepting
from everycall._wire.answers import Answer, Block
from everycall._wire.apis.registry import APIS
from everycall._wire.replies import read_reply
from everycall._wire.requests import read_request
from everycall._wire.routes import match
from everycall._wire.writing import can_write, write_reply
from tests.support.clients import KEY
from tests.support.provider import unused_url

HI = [{"role": "user", "content": "Hi"}]
SIGNATURE = "c2lnbmVk"
WORKING = Answer(
    blocks=(
        Block("reasoning", "Hmm", signature=SIGNATURE),
        Block("text", "Looking"),
        Block("tool_call", '{"city":\n"Oslo"}', "weather", "call_1"),
        Block("tool_call", "{}", "clock", "call_2"),
    ),
    usage=Usage(30, 7),
)
REFUSING = Answer(blocks=(Block("refusal", "No"),), usage=Usage(30, 1))
CALLS = [("weather", {"city": "Oslo"}), ("clock", {})]

each_form = pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])


@contextmanager
def answering(answer):
    class Answering:
        stage = Stage.REPLIES

        def intercept(self, request):
            return FakeReply("replay", 200, *write_reply(request.parsed, answer))

        def ended(self, *_):
            pass

    with intercepting(Answering(), process=True):
        yield


def both(ask):
    """What an SDK makes of an answer with reasoning, text and two calls, and of a refusal."""
    with answering(WORKING):
        working = ask()
    with answering(REFUSING):
        return working, ask()


@pytest.fixture(scope="module")
def openai_client():
    import openai

    with openai.OpenAI(
        base_url=f"{unused_url()}/v1", api_key=KEY, _strict_response_validation=True
    ) as client:
        yield client


@each_form
def test_chat(openai_client, stream):
    def ask():
        if not stream:
            return openai_client.chat.completions.create(model="m", messages=HI)
        with openai_client.chat.completions.stream(model="m", messages=HI) as events:
            return events.get_final_completion()

    working, refusing = both(ask)
    message = working.choices[0].message
    assert (message.content, message.reasoning_content) == ("Looking", "Hmm")
    assert message.reasoning_details[0]["signature"] == SIGNATURE
    assert [(each.function.name, json.loads(each.function.arguments)) for each in message.tool_calls] == CALLS
    assert (working.choices[0].finish_reason, working.usage.total_tokens) == ("tool_calls", 37)
    assert refusing.choices[0].message.refusal == "No"


@pytest.mark.parametrize("asked", [False, True])
def test_a_chunk_without_choices_comes_only_if_it_was_asked_for(openai_client, asked):
    with answering(WORKING):
        options = {"stream": True, "stream_options": {"include_usage": asked}}
        *_, last = openai_client.chat.completions.create(model="m", messages=HI, **options)
    assert (last.choices == [], last.usage.prompt_tokens) == (asked, 30)


@each_form
def test_responses(openai_client, stream):
    def ask():
        if not stream:
            return openai_client.responses.create(model="m", input="Hi")
        with openai_client.responses.stream(model="m", input="Hi") as events:
            return events.get_final_response()

    working, refusing = both(ask)
    thought, _, *calls = working.output
    assert (thought.summary[0].text, thought.encrypted_content) == ("Hmm", SIGNATURE)
    assert (working.output_text, working.usage.total_tokens) == ("Looking", 37)
    assert [(each.name, json.loads(each.arguments)) for each in calls] == CALLS
    assert refusing.output[0].content[0].refusal == "No"


@each_form
@pytest.mark.parametrize("host", ["Anthropic", "AnthropicBedrock", "AnthropicVertex"])
def test_messages(host, stream):
    import anthropic

    options = {
        "Anthropic": {"api_key": KEY, "_strict_response_validation": True},
        "AnthropicBedrock": {"aws_region": "us-east-1"},
        "AnthropicVertex": {"region": "us-east5", "project_id": "project", "access_token": KEY},
    }[host]

    def ask():
        if not stream:
            return client.messages.create(model="m", messages=HI, max_tokens=9)
        with client.messages.stream(model="m", messages=HI, max_tokens=9) as events:
            return events.get_final_message()

    with getattr(anthropic, host)(base_url=unused_url(), **options) as client:
        working, refusing = both(ask)
    thought, text, *calls = working.content
    assert (thought.thinking, thought.signature, text.text) == ("Hmm", SIGNATURE, "Looking")
    assert [(each.name, each.input) for each in calls] == CALLS
    assert (working.stop_reason, working.usage.input_tokens, working.usage.output_tokens) == (
        "tool_use",
        30,
        7,
    )
    assert (refusing.stop_reason, refusing.stop_details.explanation) == ("refusal", "No")


@pytest.fixture(scope="module")
def google():
    from google import genai

    with genai.Client(api_key=KEY, http_options={"base_url": unused_url()}) as client:
        yield client


@each_form
def test_gemini(google, stream):
    def ask():
        if stream:
            return list(google.models.generate_content_stream(model="m", contents="Hi"))
        return [google.models.generate_content(model="m", contents="Hi")]

    working, refusing = both(ask)
    thought, text, *_ = (part for chunk in working for part in chunk.parts)
    assert (thought.thought, thought.text, thought.thought_signature) == (True, "Hmm", b"signed")
    assert [(each.name, each.args) for chunk in working for each in chunk.function_calls or ()] == CALLS
    assert (text.text, working[-1].usage_metadata.total_token_count) == ("Looking", 37)
    assert (refusing[0].text, refusing[-1].candidates[0].finish_reason) == ("No", "SAFETY")


def test_interactions(google):
    working, refusing = both(lambda: google.interactions.create(model="m", input="Hi"))
    thought, output, *calls = working.steps
    assert (thought.summary[0].text, thought.signature, output.content[0].text) == (
        "Hmm",
        SIGNATURE,
        "Looking",
    )
    assert [(each.name, each.arguments) for each in calls] == CALLS
    assert (working.status, working.usage.total_tokens) == ("requires_action", 37)
    assert refusing.steps[0].content[0].text == "No"


def test_interactions_streamed(google):
    working, refusing = both(lambda: list(google.interactions.create(model="m", input="Hi", stream=True)))
    summary, signature, text, *arguments = (each.delta for each in working if each.event_type == "step.delta")
    names = [each.step.name for each in working if each.event_type == "step.start" and each.index > 1]
    assert (summary.content.text, signature.signature, text.text) == ("Hmm", SIGNATURE, "Looking")
    assert list(zip(names, (json.loads(each.arguments) for each in arguments), strict=True)) == CALLS
    assert working[-1].interaction.usage.total_tokens == 37
    assert [each.delta.text for each in refusing if each.event_type == "step.delta"] == ["No"]


@cache
def bedrock():
    import boto3

    return boto3.client("bedrock-runtime", endpoint_url=unused_url())


CONVERSE = {"modelId": "m", "messages": [{"role": "user", "content": [{"text": "Hi"}]}]}


def test_converse():
    working, refusing = both(lambda: bedrock().converse(**CONVERSE))
    thought, text, *calls = working["output"]["message"]["content"]
    assert thought["reasoningContent"]["reasoningText"] == {"text": "Hmm", "signature": SIGNATURE}
    assert (text["text"], working["stopReason"], working["usage"]["totalTokens"]) == (
        "Looking",
        "tool_use",
        37,
    )
    assert [(each["toolUse"]["name"], each["toolUse"]["input"]) for each in calls] == CALLS
    assert refusing["stopReason"] == "content_filtered"


def test_converse_streamed():
    working, refusing = both(lambda: list(bedrock().converse_stream(**CONVERSE)["stream"]))
    assert [each["contentBlockDelta"]["delta"] for each in working if "contentBlockDelta" in each] == [
        {"reasoningContent": {"text": "Hmm"}},
        {"reasoningContent": {"signature": SIGNATURE}},
        {"text": "Looking"},
        {"toolUse": {"input": '{"city":\n"Oslo"}'}},
        {"toolUse": {"input": "{}"}},
    ]
    starts = [each["contentBlockStart"]["start"] for each in working if "contentBlockStart" in each]
    assert [each["toolUse"]["name"] for each in starts] == ["weather", "clock"]
    assert refusing[-2] == {"messageStop": {"stopReason": "content_filtered"}}


def test_invoke_model():
    request = {"modelId": "meta.llama3-8b-instruct-v1:0", "body": '{"prompt": "Hi"}'}
    with answering(WORKING):
        reply = bedrock().invoke_model(**request)
        events = list(bedrock().invoke_model_with_response_stream(**request)["body"])
        assert json.load(reply["body"])["generation"] == "Looking"
    first, last = (json.loads(each["chunk"]["bytes"]) for each in events)
    assert reply["ResponseMetadata"]["HTTPHeaders"]["x-amzn-bedrock-input-token-count"] == "30"
    assert (first["generation"], last["amazon-bedrock-invocationMetrics"]["outputTokenCount"]) == (
        "Looking",
        7,
    )


@each_form
def test_ollama(stream):
    import ollama

    def lines(reply):
        return list(reply) if stream else [reply]

    with ollama.Client(unused_url(), trust_env=False) as client:
        working, refusing = both(lambda: lines(client.chat("m", HI, stream=stream)))
        generated, _ = both(lambda: lines(client.generate("m", "Hi", stream=stream)))
    calls = [each.function for line in working for each in line.message.tool_calls or ()]
    assert [(each.name, each.arguments) for each in calls] == CALLS
    assert (working[0].message.thinking, working[-1].eval_count) == ("Hmm", 7)
    assert "".join(line.message.content for line in working) == "Looking"
    assert "".join(line.response for line in generated) == "Looking"
    assert refusing[0].message.content == "No"


def test_cohere():
    import cohere

    with cohere.ClientV2(KEY, base_url=unused_url()) as client:
        working, refusing = both(lambda: client.chat(model="m", messages=HI))
        events, _ = both(lambda: list(client.chat_stream(model="m", messages=HI)))
    thought, text = working.message.content
    calls = [each.function for each in working.message.tool_calls]
    assert (thought.thinking, text.text, refusing.message.content[0].text) == ("Hmm", "Looking", "No")
    assert [(each.name, json.loads(each.arguments)) for each in calls] == CALLS
    thought, text, *calls = (each.delta.message for each in events if each.type.endswith("-delta"))
    assert (thought.content.thinking, text.content.text) == ("Hmm", "Looking")
    assert [json.loads(each.tool_calls.function.arguments) for each in calls] == [each[1] for each in CALLS]
    assert events[-1].delta.usage.tokens.input_tokens == 30


def test_cohere_v1():
    import cohere

    with cohere.Client(KEY, base_url=unused_url()) as client:
        plain, _ = both(lambda: client.chat(model="m", message="Hi"))
        events, _ = both(lambda: list(client.chat_stream(model="m", message="Hi")))
    assert plain.text == events[1].text == events[-1].response.text == "Looking"
    for holder in (plain, events[2]):
        assert [(each.name, each.parameters) for each in holder.tool_calls] == CALLS


# Our own reader. Each endpoint comes with what its format has a place for, beside text and token counts.

CHAT = {"model": "m", "messages": HI}
ALL = (
    "reasoning refusal calls call_ids response_id model cache_read_tokens cache_write_tokens reasoning_tokens"
)
GOOGLE = "reasoning calls call_ids response_id model cache_read_tokens reasoning_tokens"
COHERE = "calls response_id cache_read_tokens reasoning_tokens"
AWS = "reasoning calls call_ids cache_read_tokens cache_write_tokens"
TEXT_MODELS = (
    *("amazon.titan-text", "meta.llama3", "mistral.mistral-7b", "mistral.mistral-large-2407", "deepseek.r1"),
    *("cohere.command-text", "anthropic.claude-v2", "ai21.j2-mid"),
)


def invoked(model, body, keeps):
    return f"/model/{model}/invoke", f"/model/{model}/invoke-with-response-stream", body, keeps


ENDPOINTS = [
    ("/v1/chat/completions", None, CHAT, ALL),
    ("/v1/responses", None, {"model": "m", "input": "Hi"}, ALL),
    ("/v1/messages", None, CHAT, ALL),
    ("/models/m:generateContent", "/models/m:streamGenerateContent", {"contents": []}, GOOGLE),
    ("/v1beta/interactions", None, {"model": "m", "input": "Hi"}, GOOGLE),
    ("/model/m/converse", "/model/m/converse-stream", {"messages": []}, AWS),
    ("/api/chat", None, CHAT, "reasoning calls call_ids model"),
    ("/api/generate", None, {"model": "m", "prompt": "Hi"}, "reasoning model"),
    ("/v2/chat", None, CHAT, f"{COHERE} reasoning call_ids"),
    ("/v1/chat", None, {"model": "m", "message": "Hi"}, COHERE),
    invoked("anthropic.claude-opus", {"messages": HI}, ALL),
    invoked("openai.gpt-oss", {"messages": HI}, ALL),
    invoked("amazon.nova-pro", {"messages": []}, AWS),
    invoked("cohere.command-r", {"message": "Hi"}, COHERE),
    *(invoked(model, {"prompt": "Hi"}, "") for model in TEXT_MODELS),
]


def request_to(path, stream_path, body, stream):
    path, body = (stream_path, body) if stream and stream_path else (path, {**body, "stream": stream})
    return read_request(match("POST", path), f"http://127.0.0.1{path}", {}, json.dumps(body).encode())


texts = st.text(min_size=1, max_size=8)
names = st.text("abc_", min_size=1, max_size=4)
objects = st.dictionaries(texts, st.none() | st.integers() | texts | st.lists(texts, max_size=2), max_size=2)


@st.composite
def answers(draw, keeps):
    blocks = [Block("text", text) for text in draw(st.lists(texts, max_size=2))]
    if "reasoning" in keeps and draw(st.booleans()):
        blocks.insert(0, Block("reasoning", draw(texts), signature=SIGNATURE))
    for at in range(draw(st.integers(0, 3)) if "calls" in keeps else 0):
        arguments = json.dumps(draw(objects), indent=draw(st.sampled_from([None, 1])))
        blocks.append(
            Block("tool_call", arguments, draw(names), f"call_{at}" if "call_ids" in keeps else None)
        )
    finish_reason = "tool_calls" if blocks and blocks[-1].name else draw(st.sampled_from(["stop", "length"]))
    if "refusal" in keeps and not blocks:
        blocks, finish_reason = [Block("refusal", draw(texts))], "content_filter"
    parts = {name: draw(st.integers(1, 9)) for name in keeps if name.endswith("_tokens")}
    usage = Usage(draw(st.integers(20, 10**6)), draw(st.integers(20, 10**6)), **parts)
    return Answer(
        blocks=tuple(blocks),
        finish_reason=finish_reason,
        usage=usage,
        model=draw(names),
        response_id=draw(names),
    )


@each_form
@pytest.mark.parametrize(
    ("path", "stream_path", "body", "keeps"), ENDPOINTS, ids=[row[0] for row in ENDPOINTS]
)
@settings(max_examples=12)
@given(data=st.data())
def test_our_reader_gets_back_what_was_written(path, stream_path, body, keeps, stream, data):
    keeps, request = keeps.split(), request_to(path, stream_path, body, stream)
    answer = data.draw(answers(keeps))
    headers, chunks = write_reply(request, answer)
    reply = read_reply(request, 200, dict(headers), b"".join(chunks), complete=True)

    assert (reply.outcome, reply.incomplete, reply.finish_reason) == ("ok", None, answer.finish_reason)
    for kind in ("text", "reasoning", "refusal"):
        assert (getattr(reply, kind) or "") == answer.joined(kind)
    assert [(call.id, call.name, json.loads(call.arguments)) for call in reply.tool_calls] == [
        (block.call_id, block.name, json.loads(block.text)) for block in answer.of_kind("tool_call")
    ]
    assert reply.usage == answer.usage
    assert reply.response_id == answer.response_id or "response_id" not in keeps
    assert reply.response_model == answer.model or "model" not in keeps


def test_every_writer_is_among_the_endpoints():
    tested = {request_to(*row[:3], stream=False).api for row in ENDPOINTS}
    assert tested == {api.name for api in APIS.values() if api.writer}


@each_form
@pytest.mark.parametrize("endpoint", [ENDPOINTS[0], ENDPOINTS[3]], ids=["chat", "gemini"])
def test_several_choices(endpoint, stream):
    request = request_to(*endpoint[:3], stream)
    answer = structs.replace(WORKING, other_choices=(Answer(blocks=(Block("text", "Or"),)),))
    reply = read_reply(request, 200, {}, b"".join(write_reply(request, answer).chunks), complete=True)
    assert (reply.text, [each.text for each in reply.other_choices]) == ("Looking", ["Or"])


def test_a_lone_surrogate_beside_a_tool_call():
    request = request_to("/v1/messages", None, CHAT, False)
    [body] = write_reply(request, Answer(blocks=(Block("text", "\ud83d"), WORKING.blocks[2]))).chunks
    text, call = json.loads(body)["content"]
    assert (text["text"], call["input"]) == ("\ud83d", {"city": "Oslo"})


@pytest.mark.parametrize("path", ["/v1/embeddings", "/model/amazon.titan-embed-text-v2/invoke"])
def test_embeddings_have_no_writer(path):
    request = request_to(path, None, {"input": "Hi"} | ({"model": "m"} if "v1" in path else {}), False)
    assert not can_write(request)
    with pytest.raises(ValueError, match="No answer can be written"):
        write_reply(request, WORKING)
