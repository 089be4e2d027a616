"""Bedrock's InvokeModel, through boto3: each family of models, cut streams, fallback and injected faults."""

import json
from contextlib import closing

import boto3
import pytest

import everycall
from everycall import Fallback, Leg
from everycall._records.attempts import Usage
from everycall._wire import eventstream
from everycall.testing import inject
from tests.fallback.test_agreement import check_every_cut
from tests.support.provider import Raw
from tests.wire import samples as s
from tests.wire.api_checks import check_fallback_stream, check_injected_fault, each_fault, recorded, streamed

HOST = "https://bedrock-runtime.us-east-1.amazonaws.com"
HEADERS = {"x-amzn-bedrock-input-token-count": "11", "x-amzn-bedrock-output-token-count": "7"}
METRICS = {"amazon-bedrock-invocationMetrics": {"inputTokenCount": 11, "outputTokenCount": 7}}
PROMPT = {"prompt": "Hi", "max_tokens": 9}
CHAT = {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 9}
THROTTLED = eventstream.encode_event("throttlingException", b'{"message": "Slow down."}', exception=True)

# By the model's id: a request, a plain reply, and a stream's events up to the one with the metrics.
FAMILIES = {
    "us.amazon.nova-pro-v1:0": (
        {
            "messages": [{"role": "user", "content": [{"text": "Hi"}]}],
            "inferenceConfig": {"max_new_tokens": 9},
        },
        {"output": {"message": {"content": [{"text": s.TEXT}]}}, "stopReason": "end_turn"},
        [
            {"messageStart": {"role": "assistant"}},
            {"contentBlockDelta": {"delta": {"text": s.TEXT}, "contentBlockIndex": 0}},
            {"messageStop": {"stopReason": "end_turn"}},
            {"metadata": {"usage": {"inputTokens": 11}}},
        ],
    ),
    "amazon.titan-text-lite-v1": (
        {"inputText": "Hi", "textGenerationConfig": {"maxTokenCount": 9}},
        {"inputTextTokenCount": 11.0, "results": [{"outputText": s.TEXT, "completionReason": "FINISH"}]},
        [{"outputText": s.TEXT, "inputTextTokenCount": 11}, {"outputText": "", "completionReason": "FINISH"}],
    ),
    "meta.llama3-8b-instruct-v1:0": (
        {"prompt": "Hi", "max_gen_len": 9},
        {"generation": s.TEXT, "stop_reason": "stop"},
        [{"generation": s.TEXT, "prompt_token_count": 11}, {"generation": "", "stop_reason": "stop"}],
    ),
    "mistral.mistral-7b-instruct-v0:2": (
        PROMPT,
        {"outputs": [{"text": s.TEXT, "stop_reason": "stop"}]},
        [{"outputs": [{"text": s.TEXT}]}, {"outputs": [{"text": "", "stop_reason": "stop"}]}],
    ),
    "mistral.mistral-large-2407-v1:0": (
        CHAT,
        {"choices": [{"index": 0, "message": {"content": s.TEXT}, "stop_reason": "stop"}]},
        [
            {"choices": [{"message": {"content": s.TEXT}}]},
            {"choices": [{"message": {}, "stop_reason": "stop"}]},
        ],
    ),
    "us.deepseek.r1-v1:0": (
        PROMPT,
        {"choices": [{"text": s.TEXT, "stop_reason": "stop"}]},
        [{"choices": [{"text": s.TEXT}]}, {"choices": [{"text": "", "stop_reason": "stop"}]}],
    ),
    "openai.gpt-oss-20b-1:0": (CHAT, s.completion(), [s.chunk({"content": s.TEXT}), s.chunk(finish="stop")]),
    "cohere.command-text-v14": (
        PROMPT,
        {"generations": [{"text": s.TEXT, "finish_reason": "COMPLETE"}]},
        [{"text": s.TEXT, "is_finished": False}, {"is_finished": True, "finish_reason": "COMPLETE"}],
    ),
    "cohere.command-r-v1:0": (
        {"message": "Hi", "max_tokens": 9},
        {"text": s.TEXT, "finish_reason": "COMPLETE"},
        [
            {"event_type": "text-generation", "text": s.TEXT, "is_finished": False},
            {"event_type": "stream-end", "finish_reason": "COMPLETE", "response": {"text": s.TEXT}},
        ],
    ),
    "anthropic.claude-v2": (
        {"prompt": "Hi", "max_tokens_to_sample": 9},
        {"type": "completion", "completion": s.TEXT, "stop_reason": "stop_sequence"},
        [{"completion": s.TEXT, "stop_reason": None}, {"completion": "", "stop_reason": "stop_sequence"}],
    ),
}
NOVA = next(iter(FAMILIES))
each_family = pytest.mark.parametrize("model", FAMILIES)


def frames_of(model):
    *events, last = FAMILIES[model][2]
    return s.invoke_frames(*events, last | METRICS)


def in_frames(pieces):
    return streamed(pieces, eventstream.CONTENT_TYPE)


@pytest.fixture
def server(make_provider):
    return make_provider()


@pytest.fixture(scope="module")
def aws():
    return boto3.Session()


@pytest.fixture
def client(aws, server):
    with closing(aws.client("bedrock-runtime", endpoint_url=server.url)) as client:
        yield client


def invoke(client, model=NOVA, stream=True, body=None):
    method = client.invoke_model_with_response_stream if stream else client.invoke_model
    return method(modelId=model, body=json.dumps(body or FAMILIES[model][0]))["body"]


def answer(reply, request=PROMPT, **options):
    url = f"{HOST}/model/arn%3Aaws%3Abedrock%3Aus-east-1%3A1%3Aimported-model%2Fx/invoke"
    return s.answer(url, reply, request=s.ask(url, request), **options)


@pytest.mark.parametrize("stream", [False, True])
@each_family
def test_each_family_is_recorded(server, client, model, stream):
    server.default = (
        in_frames(frames_of(model)) if stream else Raw(s.encode(FAMILIES[model][1]), headers=HEADERS)
    )
    attempt = recorded(lambda: list(invoke(client, model, stream)))
    assert (attempt.api, attempt.model, attempt.outcome, attempt.incomplete) == (
        "bedrock.invoke",
        model,
        "ok",
        None,
    )
    assert (attempt.text, attempt.finish_reason, attempt.usage) == (s.TEXT, "stop", Usage(11, 7))
    assert (attempt.max_tokens, "Hi" in str(attempt.messages), "Hi" in str(attempt.params)) == (
        9,
        True,
        False,
    )


def test_tools():
    events = [
        {
            "contentBlockStart": {
                "start": {"toolUse": {"name": "find", "toolUseId": "1"}},
                "contentBlockIndex": 1,
            }
        },
        {"contentBlockDelta": {"delta": {"toolUse": {"input": '{"a": 1}'}}, "contentBlockIndex": 1}},
        {"messageStop": {"stopReason": "tool_use"}} | METRICS,
    ]
    message = s.tool('{"a": 1}', "find")
    for reply in (answer(b"".join(s.invoke_frames(*events))), answer(s.completion(message))):
        assert reply.finish_reason == "tool_calls"
        assert [(call.name, call.arguments) for call in reply.tool_calls] == [("find", '{"a": 1}')]


def test_reasoning_and_refusals():
    thought = {"contentBlockDelta": {"delta": {"reasoningContent": {"text": "Hm."}}, "contentBlockIndex": 0}}
    assert answer(*s.invoke_frames(thought | METRICS)).reasoning == "Hm."
    reply = answer(s.completion({"reasoning_content": "Hm.", "refusal": "No."}, id="r-1"))
    assert (reply.reasoning, reply.refusal, reply.response_id) == ("Hm.", "No.", "r-1")


def test_a_placeholder_erases_no_count():
    first = {"generation": "a", "prompt_token_count": 11, "generation_token_count": 1}
    last = {"generation": "", "prompt_token_count": 0, "generation_token_count": 7, "stop_reason": "stop"}
    assert answer(b"".join(s.invoke_frames(first, last))).usage == Usage(11, 7)
    assert answer(last, headers=HEADERS).usage == Usage(11, 7)


def test_a_stream_is_cut_until_every_choice_has_finished():
    texts = [{"index": index, "text": "a", "is_finished": False} for index in (0, 1)]
    ends = [{"index": index, "finish_reason": "COMPLETE", "is_finished": True} for index in (0, 1)]
    assert answer(b"".join(s.invoke_frames(*texts, ends[0]))).error_type == "stream_cut"
    assert answer(b"".join(s.invoke_frames(*texts, *ends))).outcome == "ok"


def test_each_generation_is_a_choice():
    reply = answer({"generations": [{"text": "a"}, {"text": "b", "finish_reason": "MAX_TOKENS"}]})
    assert (reply.text, [(each.text, each.finish_reason) for each in reply.other_choices]) == (
        "a",
        [("b", "length")],
    )


def test_a_guardrail_may_end_a_stream_without_a_reason():
    [frame] = s.invoke_frames({"outputText": "Blocked.", "amazon-bedrock-guardrailAction": "INTERVENED"})
    reply = answer(frame)
    assert (reply.outcome, reply.finish_reason, reply.text) == ("ok", "content_filter", "Blocked.")


def test_an_embedding_is_priced_without_an_output_count(server, client):
    server.default = Raw(b'{"embeddings": [[0.5]]}', headers={"x-amzn-bedrock-input-token-count": "4"})
    with everycall.record(prices={"*": {"input": 1e6}}) as run:
        invoke(client, "cohere.embed-v4:0", False, {"texts": ["a", "b"], "input_type": "search_query"}).read()
    [attempt] = run.attempts
    assert (attempt.messages, attempt.usage, attempt.cost_usd, attempt.incomplete) == (
        ["a", "b"],
        Usage(4),
        4,
        None,
    )


def test_replies_without_text():
    """An image or a ranking is whole. A format that nobody knows keeps its counts."""
    assert answer({"images": ["AAAA"], "error": None}).outcome == "ok"
    assert answer({"images": [], "error": "Blocked."}).error == "Blocked."
    assert answer({"results": [{"index": 0, "relevance_score": 0.5}]}).incomplete is None
    unknown = answer({"novel": 1}, headers=HEADERS)
    assert (unknown.outcome, unknown.incomplete, unknown.usage) == ("ok", "unparsed", Usage(11, 7))


def test_an_unknown_request_keeps_its_content_out_of_params():
    request = s.ask(
        f"{HOST}/model/m/invoke", {"taskType": "TEXT_IMAGE", "textToImageParams": {"text": "A cat"}}
    )
    assert (request.params, len(request.messages)) == (b'{"taskType":"TEXT_IMAGE"}', 1)


@each_family
def test_the_record_and_fallback_agree(model):
    """Only the whole stream passes."""
    url, pieces = f"{HOST}/model/{model}/invoke-with-response-stream", frames_of(model)
    ask = s.encode(FAMILIES[model][0])
    assert check_every_cut(url, ask, pieces, 50) == [False] * len(pieces) + [True]
    assert s.answer(url, pieces[0], request=s.ask(url, ask)).error_type == "stream_cut"
    assert s.answer(url, pieces[0] + THROTTLED, request=s.ask(url, ask)).error_type == "ThrottlingException"


@each_family
def test_fallback_over_boto3s_streams(server, client, model):
    pieces = frames_of(model)
    early = [in_frames([THROTTLED]), *([in_frames(pieces[:1])] if model == NOVA else [])]
    whole, cut = in_frames(pieces), in_frames(pieces[:-1])
    check_fallback_stream(server, client, lambda client: invoke(client, model), whole, early, cut)


def test_fallback_over_claudes_stream_from_boto3(server, client):
    def send(client):
        return invoke(client, "anthropic.claude-haiku-4-5", body={**CHAT, "anthropic_version": "v"})

    pieces = s.invoke_frames(*s.MESSAGE_EVENTS)
    check_fallback_stream(
        server, client, send, in_frames(pieces), [in_frames(pieces[:1])], in_frames(pieces[:-2])
    )


@pytest.mark.parametrize(
    "data", [b"Hello", b"\xff", b'{"choices": ["a"]}', b'{"type": "x"}', b'{"results": []}']
)
def test_an_agents_chunks_are_not_taken_for_a_models(data):
    chunks = [{"chunk": {"bytes": data}}]
    assert list(Fallback(Leg(chunks), Leg([])).stream(lambda leg: leg.client)) == chunks


@pytest.mark.parametrize("stream", [False, True])
@each_fault
def test_injected_errors(client, fault, requests, stream):
    check_injected_fault(client, lambda client: invoke(client, stream=stream), fault, requests, stream)


@each_family
def test_an_injected_cut_gives_text_in_the_familys_format(client, model):
    events = []
    with inject("cut_stream"), everycall.record() as run, pytest.raises(Exception, match="ended prematurely"):
        events.extend(json.loads(each["chunk"]["bytes"]) for each in invoke(client, model))
    assert run.attempts[0].text == "This answer is cut sh"
    assert events[0].keys() & FAMILIES[model][2][0].keys()
