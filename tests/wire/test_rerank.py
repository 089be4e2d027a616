"""Reranking, at Cohere, at the providers that follow it, and on Bedrock."""

from contextlib import closing

import boto3
import cohere
import pytest

import everycall
from everycall._records.attempts import Usage
from everycall.testing import inject
from tests.support.provider import Raw
from tests.wire import samples as s
from tests.wire.api_checks import check_injected_fault, each_fault, recorded

ASK = {"model": "m", "query": "q", "documents": ["a", "b"]}
RESULTS = [{"index": 1, "relevance_score": 0.5, "document": {"text": "b"}}]
ARN = "arn:aws:bedrock:us-west-2::foundation-model/amazon.rerank-v1:0"


@pytest.fixture
def server(make_provider):
    return make_provider()


@pytest.fixture
def bedrock(server):
    with closing(boto3.Session().client("bedrock-agent-runtime", endpoint_url=server.url)) as client:
        yield client


def rerank_on_bedrock(client):
    source = {"type": "TEXT", "textDocument": {"text": "a"}}
    return client.rerank(
        queries=[{"type": "TEXT", "textQuery": {"text": "q"}}],
        sources=[{"type": "INLINE", "inlineDocumentSource": source}],
        rerankingConfiguration={
            "type": "BEDROCK_RERANKING_MODEL",
            "bedrockRerankingConfiguration": {"modelConfiguration": {"modelArn": ARN}},
        },
    )


def test_cohere_is_priced_on_its_search_units(server):
    server.default = Raw(
        s.encode({"id": "r-1", "results": RESULTS, "meta": {"billed_units": {"search_units": 2}}})
    )
    prices = {"m": {"input": 0, "rerank_search": 1000}}
    with cohere.ClientV2("key", base_url=server.url) as client, everycall.record(prices=prices) as run:
        client.rerank(**ASK, top_n=1)
    [attempt] = run.attempts
    assert (attempt.api, attempt.messages, attempt.params) == ("rerank", ["q", "a", "b"], {"top_n": 1})
    assert (attempt.response_id, attempt.text, attempt.usage, attempt.cost_usd) == ("r-1", None, None, 2)


@pytest.mark.parametrize(
    ("url", "reply"),
    [
        ("https://api.jina.ai/v1/rerank", {"results": RESULTS, "usage": {"total_tokens": 5}}),
        ("https://api.voyageai.com/v1/rerank", {"data": RESULTS, "usage": {"total_tokens": 5}}),
        ("http://h/v1/reranking", {"results": RESULTS, "usage": {"prompt_tokens": 5, "total_tokens": 5}}),
        ("http://h/v1/ranking", {"rankings": RESULTS, "usage": {"prompt_tokens": 5}}),
    ],
)
def test_those_that_count_tokens(url, reply):
    answer = s.answer(url, reply, request=s.ask(url, ASK))
    assert (answer.outcome, answer.incomplete, answer.usage, answer.text) == ("ok", None, Usage(5), None)


def test_a_search_service_is_no_model_call():
    assert s.ask("http://h/rerank", {"query": "q", "documents": ["a"]}) is None


def test_bedrock_names_its_model_deep_in_the_request(server, bedrock):
    server.default = Raw(b'{"results": [{"index": 0, "relevanceScore": 0.5}]}')
    attempt = recorded(lambda: rerank_on_bedrock(bedrock))
    assert (attempt.api, attempt.model, attempt.outcome, len(attempt.messages)) == ("rerank", ARN, "ok", 2)


@each_fault
def test_injected_errors(server, bedrock, fault, requests):
    check_injected_fault(bedrock, rerank_on_bedrock, fault, requests, stream=False)
    with cohere.ClientV2("key", base_url=server.url) as client:
        check_injected_fault(client, lambda client: client.rerank(**ASK), fault, requests, stream=False)


def test_an_injected_error_on_bedrock_is_bedrocks(bedrock):
    with inject("quota"), pytest.raises(bedrock.exceptions.ServiceQuotaExceededException):
        rerank_on_bedrock(bedrock)
