"""Databricks, SageMaker, Cloudflare, and Mistral's conversations and OCR."""

from contextlib import closing

import boto3
import pytest

from everycall._records.attempts import Usage
from everycall._wire import eventstream
from tests.wire import samples as s
from tests.wire.api_checks import check_injected_fault, each_fault, recorded, streamed

DATABRICKS = "https://a.cloud.databricks.com/serving-endpoints/mine/invocations"
SAGEMAKER = "https://runtime.sagemaker.us-east-1.amazonaws.com/endpoints/mine/invocations"
CLOUDFLARE = "https://api.cloudflare.com/client/v4/accounts/1"
LLAMA = "@cf/meta/llama-3.1-8b-instruct"
MISTRAL = "https://api.mistral.ai/v1"
CHAT = {"messages": s.ASK["messages"]}
COUNTED = {"usage": {"prompt_tokens": 11, "completion_tokens": 7}}
WRAPPED = {"success": True, "errors": [], "result": {"response": "Hi", **COUNTED}}
TURN = {
    "outputs": [{"model": "m-1"}],
    "usage": {"prompt_tokens": 5, "connector_tokens": 6, "completion_tokens": 7},
}


@pytest.mark.parametrize(
    ("url", "ask", "reply", "api", "model"),
    [
        (DATABRICKS, CHAT, s.completion(**COUNTED), "openai.chat", "mine"),
        (DATABRICKS, {"prompt": "Hi"}, COUNTED, "other", "mine"),
        (DATABRICKS, {"input": ["Hi"]}, COUNTED, "other", "mine"),
        (DATABRICKS, {"input": CHAT["messages"]}, COUNTED, "other", "mine"),
        (SAGEMAKER, CHAT, s.completion(**COUNTED), "openai.chat", "mine"),
        (SAGEMAKER, {"inputs": "Hi", "parameters": {}}, COUNTED, "other", "mine"),
        (f"{CLOUDFLARE}/ai/run/{LLAMA}", CHAT, WRAPPED, "other", LLAMA),
        (f"{CLOUDFLARE}/ai/run/%40cf%2Fm", CHAT, b"".join(s.data(COUNTED, b"[DONE]")), "other", "@cf/m"),
        (f"{CLOUDFLARE}/ai/run", {"model": LLAMA, "input": CHAT}, WRAPPED, "other", LLAMA),
        (f"https://gateway.ai.cloudflare.com/v1/1/g/workers-ai/{LLAMA}", CHAT, WRAPPED, "other", LLAMA),
        (f"{MISTRAL}/conversations", {"model": "m", "inputs": "Hi"}, TURN, "other", "m"),
        (f"{MISTRAL}/conversations/conv_1#stream", {"inputs": "Hi"}, TURN, "other", None),
        (f"{MISTRAL}/conversations/conv_1/restart", {"inputs": "Hi"}, TURN, "other", None),
        ("https://api.writer.com/v1/chat", s.ASK, s.completion(**COUNTED), "openai.chat", "m"),
    ],
)
def test_model_calls(url, ask, reply, api, model):
    request = s.ask(url, ask)
    assert (request.api, request.model, b"Hi" in request.params) == (api, model, False)
    answer = s.answer(url, reply, request=request)
    assert (answer.outcome, answer.usage) == ("ok", Usage(11, 7))


@pytest.mark.parametrize(
    ("url", "ask"),
    [
        (DATABRICKS, {"dataframe_records": [{"age": 3}]}),
        (DATABRICKS, {"inputs": [[0.5, 1.5]]}),
        (SAGEMAKER, b"0.5,1.5"),
        (SAGEMAKER, {"instances": [[0.5]]}),
        ("https://h/2015-03-31/functions/f/invocations", CHAT),
        ("https://h/runtimes/agent/invocations", {"prompt": "Hi"}),
        ("https://h/ai/run/nightly", {"prompt": "Hi"}),
        (f"{CLOUDFLARE}/workflows/run/1", CHAT),
        ("https://api.openai.com/v1/conversations", {"items": []}),
        ("https://api.openai.com/v1/conversations/conv_1/items", {"items": []}),
        ("https://h/v1/conversations/1", {"inputs": "Hi"}),
        ("https://h/v1/ocr", {"document": "scan.pdf"}),
        ("https://h/v1/chat", {"message": "Hi"}),
        ("https://h/v1/embed", {"url": "https://example.com"}),
    ],
)
def test_what_is_no_model_call(url, ask):
    assert s.ask(url, ask) is None


def test_ocr_is_billed_by_the_page():
    request = s.ask(f"{MISTRAL}/ocr", {"model": "m", "document": {"document_url": "https://h/a.pdf"}})
    answer = s.answer(
        None, {"model": "m-1", "pages": [], "usage_info": {"pages_processed": 3}}, request=request
    )
    assert (answer.response_model, dict(answer.billing.units)) == ("m-1", {"input_document_pages": 3})


def test_a_conversations_stream():
    """A tool's end is not the reply's."""
    request = s.ask(f"{MISTRAL}/conversations", {"agent_id": "a", "inputs": "Hi", "stream": True})

    def after_a_tool(*events):
        body = b"".join(s.named({"type": "tool.execution.done"}, *events))
        return s.answer(None, body, request=request, complete=False)

    assert after_a_tool().outcome == "abandoned"
    assert after_a_tool({"type": "conversation.response.done", **COUNTED}).usage == Usage(11, 7)
    assert (
        after_a_tool({"type": "conversation.response.error", "message": "No.", "code": 3000}).error == "No."
    )


@pytest.fixture
def server(make_provider):
    return make_provider()


@pytest.fixture
def sagemaker(server):
    with closing(boto3.Session().client("sagemaker-runtime", endpoint_url=server.url)) as client:
        yield client


def invoke(client, stream=True):
    method = client.invoke_endpoint_with_response_stream if stream else client.invoke_endpoint
    return list(method(EndpointName="mine", Body=s.encode(CHAT))["Body"])


@pytest.mark.parametrize("line", [lambda event: s.data(event)[0], lambda event: s.encode(event) + b"\n"])
def test_sagemakers_stream_is_split_anywhere(server, sagemaker, line):
    body = line(s.chunk({"content": s.TEXT})) + line(s.chunk(finish="stop", **COUNTED)).rstrip()
    parts = s.frames(*(("PayloadPart", body[at : at + 7]) for at in range(0, len(body), 7)))
    server.script(streamed(parts, eventstream.CONTENT_TYPE), streamed(parts[:-9], eventstream.CONTENT_TYPE))
    attempt = recorded(lambda: invoke(sagemaker))
    assert (attempt.outcome, attempt.streaming, attempt.text, attempt.usage) == (
        "ok",
        True,
        s.TEXT,
        Usage(11, 7),
    )
    assert recorded(lambda: invoke(sagemaker)).error_type == "stream_cut"


@pytest.mark.parametrize("stream", [False, True])
@each_fault
def test_injected_errors_on_sagemaker(sagemaker, fault, requests, stream):
    check_injected_fault(sagemaker, lambda client: invoke(client, stream), fault, requests, stream)
