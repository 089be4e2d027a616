"""An injected fault is, to each real SDK, the failure that a provider would have served."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

import everycall
from everycall.testing import inject
from tests.support.clients import KINDS, connect, each_client, kinds_of
from tests.support.provider import Answer, Drop, Failure, unused_url

FAULTS = ("rate_limit", "quota", "server_error", "timeout", "disconnect", "cut_stream", "stream_error")


def real_failure(fault, request):
    on_anthropic = request.route.endswith("/messages")
    quota = Failure(429, code="insufficient_quota" if request.api.startswith("openai") else None)
    if request.on_bedrock:
        quota = Failure(400, code="ServiceQuotaExceededException")
    return {
        "rate_limit": Failure(429),
        "quota": Failure(400, message="Your credit balance is too low") if on_anthropic else quota,
        "server_error": Failure(500),
        "timeout": Answer(hold=True),
        "disconnect": Drop(),
        "cut_stream": Answer(cut_after=1, abrupt=True),
        "stream_error": Answer(error_after=0) if request.streaming else Failure(529 if on_anthropic else 503),
    }[fault]


async def failure_of(client, streamed):
    try:
        await (await client.stream()).read() if streamed else await client.ask()
    except Exception as error:
        status = getattr(error, "status_code", None)
        return *kinds_of(error), status
    return None


@each_client(*(kind for kind in KINDS if kind not in ("anthropic-async", "bedrock-async")))
@pytest.mark.parametrize("streamed", [False, True], ids=["plain", "streamed"])
async def test_same_exception_as_the_real_failure(kind, streamed, provider):
    """Each fault raises what the served failure raises, sends nothing, and is recorded as injected."""
    async with connect(kind, provider.url) as patient, connect(kind, provider.url, timeout=0.1) as hasty:
        for fault in FAULTS:
            provider.default = lambda request, fault=fault: real_failure(fault, request)
            before = provider.count
            # On a busy machine the hasty client can time out before it has connected.
            while provider.count == before:
                with everycall.record() as served:
                    real = await failure_of(hasty if fault == "timeout" else patient, streamed)
            provider.default = Answer()
            with everycall.record() as run, inject(fault) as injection:
                injected = await failure_of(patient, streamed)
            assert (fault, injected) == (fault, real)
            assert real is not None
            assert injection.count == 1
            assert [(a.source, a.outcome, a.status) for a in run.attempts] == [
                ("injected", "error", served.attempts[0].status)
            ]
            assert run.totals.cost_usd in (0, None)


@each_client("openai", "responses", "anthropic", "bedrock", "gemini-aiohttp-async", "boto3")
async def test_cut_stream_gives_text_first(kind):
    """The caller has had some text when the stream breaks, and no address is contacted."""
    async with connect(kind, unused_url().replace("http:", "https:")) as client:
        with inject("cut_stream"):
            stream = await client.stream()
            assert await stream.read(1) == "This answer is cut sh"
            with pytest.raises(Exception, match=r"(?i)connect|prematurely|not completed"):
                await stream.read()


@each_client("openai", "anthropic-async", "boto3")
async def test_sdk_retries_past_the_fault(kind, provider):
    """After `times` attempts the provider answers, and all are one call, in either nesting order."""
    async with connect(kind, provider.url, retries=2) as client:
        async with inject("rate_limit", times=2), everycall.record() as run:
            assert await client.ask() == "Hello world"
    assert [(a.source, a.status, a.retry_count) for a in run.attempts] == [
        ("injected", 429, 0),
        ("injected", 429, 1),
        ("live", 200, 2),
    ]
    assert provider.count == 1


async def test_model_pattern(provider):
    """Only attempts for a matching model fail; with `times=None`, all of them."""
    async with connect("gemini", provider.url) as client:
        with inject("server_error", times=None, model="big*") as injection:
            for _ in range(3):
                assert await client.ask(model="small") == "Hello world"
                with pytest.raises(Exception, match="500"):
                    await client.ask(model="big-1")
        assert await client.ask(model="big-1") == "Hello world"
    assert (injection.count, provider.count) == (3, 4)


def test_other_traffic_passes(provider):
    """Requests that are not model calls neither fail nor use up the fault."""
    with inject("server_error") as injection, httpx2.Client(base_url=provider.url) as client:
        assert client.get("/v1/models").status_code == 200
        assert client.post("/rooms/1/messages", json={"text": "Lunch?"}).status_code == 200
    assert injection.count == 0


def test_count_is_exact_across_threads(provider):
    """Exactly `times` attempts fail, in whichever threads they are made."""
    with httpx2.Client(base_url=provider.url) as client, ThreadPoolExecutor(8) as pool:
        with inject("server_error", times=7):
            replies = list(
                pool.map(lambda _: client.post("/chat/completions", json={"model": "m"}), range(30))
            )
    assert sorted(reply.status_code for reply in replies) == [200] * 23 + [500] * 7


def test_nested_blocks(provider):
    """The innermost block fails its attempts first."""
    with httpx2.Client(base_url=provider.url) as client, inject("server_error"), inject("rate_limit"):
        statuses = [client.post("/chat/completions", json={"model": "m"}).status_code for _ in range(3)]
    assert statuses == [429, 500, 200]


@pytest.mark.parametrize("kind", ["openai", "anthropic", "vertex", "gemini", "boto3"])
@pytest.mark.parametrize(("fault", "attempts"), [("rate_limit", 2), ("quota", 1)])
async def test_fallback_tells_quota_from_rate_limit(kind, fault, attempts, provider):
    """A `Fallback` retries an injected rate limit, and moves on at once from an injected quota error."""
    llm = everycall.Fallback(
        everycall.Leg(model="big"), everycall.Leg(model="small"), max_attempts=2, backoff_seconds=0
    )
    async with connect(kind, provider.url) as client:
        with inject(fault, times=None, model="big") as injection:
            assert (
                await asyncio.wait_for(llm.acall(lambda leg: client.ask(model=leg.model)), 30)
                == "Hello world"
            )
    assert injection.count == attempts


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"fault": "ratelimit"}, ValueError, "rate_limit, quota"),
        ({"fault": "quota", "times": -1}, ValueError, "0 or more"),
        ({"fault": "quota", "times": 1.5}, TypeError, "whole number"),
        ({"fault": "quota", "model": ["big"]}, TypeError, "pattern"),
    ],
)
def test_bad_arguments(arguments, error, words):
    """A bad argument is refused at once, with its cure."""
    with pytest.raises(error, match=words):
        inject(**arguments)
