"""Whatever the status, a call moves on when the fault lies with the leg and not with the request."""

import json
from typing import get_args

import pytest
from google import genai
from openai.types.responses import ResponseError

import everycall
from everycall import Fallback, Leg
from everycall._fallback.table import FINAL, TRANSIENT, UNSUITABLE, UNUSABLE
from tests.fallback.rig import KEYS, STREAMED, each_driver
from tests.fallback.test_table import raised_by, status_error, verdict_of
from tests.support.clients import connect
from tests.support.provider import Failure, Raw
from tests.wire import samples as s

GENERIC = "invalid_request_error"
CASES = [
    (400, {"type": GENERIC, "message": "You're out of extra usage. Add more and keep going."}, UNUSABLE),
    (400, {"status": "FAILED_PRECONDITION", "message": "User location is not supported."}, UNUSABLE),
    (400, {"type": GENERIC, "message": "Your request exceeded model token limit: 8192"}, UNSUITABLE),
    (400, {"code": "data_inspection_failed"}, UNSUITABLE),
    (413, {"type": "tokens", "code": "rate_limit_exceeded"}, UNSUITABLE),
    (498, {"code": "capacity_exceeded"}, TRANSIENT),
]
OF_THE_SAME_KINDS = [
    (400, {"type": GENERIC, "message": "This organization has been disabled."}, UNUSABLE),
    (400, {"code": "Arrearage"}, UNUSABLE),
    (400, {"code": "organization_restricted"}, UNUSABLE),
    (400, {"message": "Invocation of model ID x with on-demand throughput isn\u2019t supported."}, UNUSABLE),
    (404, {"code": 404, "message": "No endpoints found for maker/big."}, UNUSABLE),
    (410, {"detail": "It has reached its end of life."}, UNUSABLE),
    (429, {"code": "1113", "message": "欠费"}, UNUSABLE),
    (400, {"code": "1301", "message": "敏感内容"}, UNSUITABLE),
    (
        400,
        {"code": "invalid_parameter_error", "message": "Range of input length should be [1, 9]"},
        UNSUITABLE,
    ),
    (400, {"code": GENERIC, "message": "Content Exists Risk"}, UNSUITABLE),
    (403, {"code": 403, "message": "big requires moderation. Your input was flagged."}, UNSUITABLE),
    (404, {"code": 404, "message": "No endpoints found that support tool use."}, UNSUITABLE),
    (429, {"code": "rate_limit_exceeded", "message": "Request too large for big on TPM."}, UNSUITABLE),
    (499, {"status": "CANCELLED"}, TRANSIENT),
    (424, {"type": "external_connector_error", "code": "http_error"}, FINAL),
    (400, {"status": "FAILED_PRECONDITION", "message": "The File x is not in an ACTIVE state."}, FINAL),
]


def error_reply(status, error, **headers):
    return Raw(json.dumps({"error": error}).encode(), status=status, headers=headers)


@pytest.mark.parametrize(("status", "error", "expected"), CASES + OF_THE_SAME_KINDS)
def test_verdicts(status, error, expected):
    """Each provider's way of saying that this leg cannot answer is known."""
    assert verdict_of(status_error(status, {"error": error})) == expected


@each_driver(["call", "http", "astream"])
@pytest.mark.parametrize(("status", "error", "verdict"), CASES)
async def test_two_calls(make_rig, primary, status, error, verdict):
    """Both are answered. The primary is asked again only for a retry, or if it was not to blame."""
    rig = make_rig()
    primary.default = error_reply(status, error)
    assert [await rig.ask(), await rig.ask()] == ["Hello world"] * 2
    assert primary.count == (1 if verdict == UNUSABLE else 2)
    assert rig.health[0] == ("cooling" if verdict.cooldown else "healthy")


async def test_a_model_error_at_bedrock(provider):
    """Its status is 424, though the request is sound."""
    provider.script(error_reply(424, {}, **{"x-amzn-errortype": "ModelErrorException"}))
    async with connect("boto3", provider.url) as client:
        assert verdict_of(await raised_by(client.ask())) == TRANSIENT


@each_driver(["call", "http", "astream"])
@pytest.mark.parametrize(
    ("status", "code", "advice", "requests"),
    [(500, None, "false", (1, 1)), (400, None, "true", (2, 0)), (429, "insufficient_quota", "true", (1, 1))],
)
async def test_the_servers_word_on_retrying(make_rig, primary, backup, status, code, advice, requests):
    """It is obeyed, except that no retry brings back a spent quota."""
    primary.script(Failure(status, code=code, headers={"x-should-retry": advice}))
    assert await make_rig().ask() == "Hello world"
    assert (primary.count, backup.count) == requests


@each_driver(STREAMED)
async def test_a_stream_that_finishes_with_a_network_error(make_rig, primary):
    """The attempt is an error, and the next leg answers."""
    events = s.data(s.chunk({"role": "assistant"}), s.chunk(finish="network_error"), b"[DONE]")
    primary.default = Raw(b"".join(events), content_type="text/event-stream")
    with everycall.record() as run:
        assert await make_rig(max_attempts=1).ask() == "Hello world"
    assert [attempt.outcome for attempt in run.attempts] == ["error", "ok"]


def test_a_malformed_function_call(primary, backup):
    """The next leg answers, and one bad output does not cool the primary."""
    primary.default = Raw(s.encode({"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]}))
    clients = [
        genai.Client(api_key=KEYS[0], http_options={"base_url": each.url}) for each in (primary, backup)
    ]
    llm = Fallback(*map(Leg, clients))
    with everycall.record() as run:
        reply = llm.call(lambda leg: leg.client.models.generate_content(model="m", contents="Hi"))
    assert (reply.text, llm.state()["primary"]["health"]) == ("Hello world", "healthy")
    assert [attempt.outcome for attempt in run.attempts] == ["error", "ok"]


@pytest.mark.parametrize("events", [1, 2], ids=["before text", "after text"])
@pytest.mark.parametrize("code", get_args(ResponseError.model_fields["code"].annotation))
def test_each_code_of_a_failed_response(code, events):
    """Only the server's own trouble is retried, or cools the leg."""
    failed = {"status": "failed", "error": {"code": code, "message": "It failed."}}
    chunks = [*s.RESPONSE_EVENTS[:events], {"type": "response.failed", "response": failed}]
    asked = []
    llm = Fallback(Leg(), Leg(), backoff_seconds=0)
    with pytest.raises(ConnectionError):
        list(llm.stream(lambda leg: asked.append(leg.name) or chunks))
    is_the_servers = code in ("server_error", "rate_limit_exceeded", "vector_store_timeout")
    assert (llm.state()["primary"]["health"] == "cooling") == is_the_servers
    assert asked.count("primary") == (2 if is_the_servers and events == 1 else 1)
