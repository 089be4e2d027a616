"""Each result of a batch is one attempt, at the batch price, however often it is downloaded."""

import gzip
import threading
import time
import tracemalloc
import urllib.request

import httpx
import pytest
from anthropic import Anthropic
from google import genai
from openai import OpenAI

import everycall
from everycall._wire import results
from everycall._wire.routes import match, match_tapped
from tests.late.samples import (
    anthropic_result,
    completion,
    file_of,
    gemini_reply,
    lines,
    openai_result,
    plain,
)
from tests.support.provider import Raw
from tests.taps.libraries import each_library, get

FILE = "/v1/files/file-1/content"


def fetch(provider, path, reply, times=1, **options):
    provider.default = reply
    with everycall.record(**options) as run:
        for _ in range(times):
            httpx.get(provider.url + path, verify=False)
    assert run.dropped == 0
    return run


def half_price(input_usd, output_usd):
    return pytest.approx((1000 * input_usd + 100 * output_usd) / 2e6)


@each_library()
@pytest.mark.parametrize("encoding", [None, "gzip", "deflate"])
async def test_every_tap_sees_each_result_once(library, encoding, provider, listener):
    provider.default = file_of(openai_result(1), openai_result(2), encoding=encoding, split=97)
    async with everycall.record(observers=[listener]) as run:
        for _ in range(2):
            assert await get(library, provider.url + FILE) == lines(openai_result(1), openai_result(2))
    assert [each.params for each in run.attempts] == [{"custom_id": "row-1"}, {"custom_id": "row-2"}]
    assert listener.tokens == (2000, 200)
    assert (run.totals.calls, run.dropped) == (2, 0)


def test_urllib(provider):
    provider.default = file_of(openai_result(1), openai_result(2), split=97)
    with everycall.record() as run, urllib.request.urlopen(provider.url + FILE) as reply:
        assert len(list(reply)) == 2
    assert run.totals.usage.input_tokens == 2000


def test_openai(provider, tmp_path):
    vectors = {
        "object": "list",
        "model": "text-embedding-3-small",
        "data": [],
        "usage": {"prompt_tokens": 1000},
    }
    refused = {"error": {"code": "context_length_exceeded", "message": "Too long"}}
    expired = {
        "id": "batch_req_4",
        "custom_id": "row-4",
        "response": None,
        "error": {"code": "batch_expired"},
    }
    provider.default = file_of(
        openai_result(1), openai_result(2, vectors), openai_result(3, refused, 400), expired
    )
    for _ in range(2):
        with everycall.record(store=tmp_path / "calls.db") as run, everycall.step("collect"):
            with OpenAI(base_url=provider.url + "/v1", api_key="key") as client:
                client.files.content("file-1")
    assert [(each.api, each.outcome, each.error_type, each.cost_usd) for each in run.attempts] == [
        ("openai.chat", "ok", None, half_price(2.5, 10)),
        ("openai.embeddings", "ok", None, half_price(0.02, 0)),
        ("other", "error", "context_length_exceeded", None),
    ]
    assert {(each.step_id, each.base_url) for each in run.attempts} == {
        (run.steps[0].id, provider.url + "/v1")
    }
    with everycall.open_store(tmp_path / "calls.db") as store:
        assert sorted(len(list(store.attempts(each.id))) for each in store.runs()) == [0, 3]


def test_anthropic(provider):
    batch = {"id": "b1", "results_url": f"{provider.url}/v1/messages/batches/b1/results"}
    error = {"type": "error", "error": {"type": "invalid_request_error", "message": "No"}}
    errored = {"custom_id": "row-2", "result": {"type": "errored", "error": error}}
    cancelled = {"custom_id": "row-3", "result": {"type": "canceled"}}
    provider.script(plain(batch), file_of(anthropic_result(1), errored, cancelled))
    with everycall.record() as run, Anthropic(base_url=provider.url, api_key="key") as client:
        assert len(list(client.messages.batches.results("b1"))) == 3
    assert [(each.response_id, each.text, each.error, each.cost_usd) for each in run.attempts] == [
        ("msg_1", "Hi", None, half_price(1, 5)),
        ("b1/row-2", None, "No", None),
    ]
    assert run.totals.unknown_usage == 0


def test_gemini(provider):
    """The two inline replies are alike, and have neither ids nor keys."""
    output = {"inlinedResponses": {"inlinedResponses": [{"response": gemini_reply()}] * 2}}
    metadata = {"model": "models/gemini-2.5-flash", "state": "BATCH_STATE_SUCCEEDED", "output": output}
    job = plain({"name": "batches/b1", "metadata": metadata, "done": True, "response": output})
    in_file = {"response": gemini_reply(), "key": "a"}, {"key": "b", "error": {"code": 3, "message": "No"}}
    provider.script(job, job, file_of(*in_file))
    with (
        everycall.record() as run,
        genai.Client(api_key="key", http_options={"base_url": provider.url}) as client,
    ):
        for _ in range(2):
            client.batches.get(name="batches/b1")
        client.files.download(file="files/out1")
    assert [each.cost_usd for each in run.attempts] == [half_price(0.3, 2.5)] * 3 + [None]
    assert run.totals.failed == 1


def test_mistral_inline_and_by_file_are_the_same_results(provider):
    result = openai_result(1, completion(1, "mistral-large-latest"))
    provider.script(plain({"id": "j1", "status": "SUCCESS", "outputs": [result]}), file_of(result))
    with everycall.record() as run, httpx.Client(base_url=provider.url, verify=False) as client:
        client.get("/v1/batch/jobs/j1?inline=true")
        assert run.totals.attempts == 1
        client.get(FILE)
    assert [each.response_model for each in run.attempts] == ["mistral-large-latest"]


def test_xai_states_its_cost(provider):
    body = completion(1, "grok-4")
    body["usage"]["cost_in_usd_ticks"] = 2_000_000
    done = {"batch_request_id": "a", "batch_result": {"response": {"chat_get_completion": body}}}
    failed = {"batch_request_id": "b", "batch_result": {"error": "No such model"}}
    run = fetch(provider, "/v1/batches/b1/results?limit=9", plain({"results": [done, failed]}), times=2)
    assert [(each.cost_usd, each.error) for each in run.attempts] == [(0.0002, None), (None, "No such model")]


def test_a_file_as_an_editor_saves_it(provider):
    body = (
        b"\xef\xbb\xbf"
        + lines(openai_result(1)).replace(b"\n", b"\r\n\r\n")
        + lines(openai_result(2)).strip()
    )
    assert fetch(provider, FILE, Raw(body, split=2)).totals.attempts == 2


@pytest.mark.parametrize(
    "body",
    [
        lines({"custom_id": "1", "method": "POST", "url": "/v1/responses", "body": {"model": "gpt-4o"}}),
        lines({"custom_id": "1", "response": "Paris", "error": "none"}),
        lines({"messages": []}),
        b"%PDF-1.7\n" + lines(openai_result(1)),
        b"",
    ],
)
def test_other_files_are_not_recorded(provider, body):
    assert fetch(provider, FILE, Raw(body)).attempts == []


def test_only_taps_match_a_fetch():
    assert match("GET", FILE) is match("POST", "/v1/responses/resp_1/cancel") is None
    assert match_tapped("GET", "/v1/models") is match_tapped("DELETE", "/v1/responses/resp_1") is None
    assert match_tapped("GET", "/v1/responses/resp_1/input_items") is None


@pytest.mark.parametrize("line", [b"x" * 2**16, lines(openai_result(1, completion(1, text="x" * 2**16)))])
@pytest.mark.parametrize("encoding", ["", "gzip"])
def test_a_download_is_not_held(line, encoding):
    chunk = gzip.compress(line * 4) if encoding else line * 4
    splitter = results.ResultSplitter(match_tapped("GET", FILE).fetch.results, encoding)
    tracemalloc.start()
    found = sum(1 for _ in range(100) for _ in splitter.feed(chunk))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found == (400 if line.startswith(b"{") else 0)
    assert peak < 4 * 2**20


def test_a_result_that_is_too_large_has_unknown_usage(provider, monkeypatch):
    monkeypatch.setattr(results, "MAX_BODY", 5000)
    monkeypatch.setattr(results, "_STEP", 1000)
    run = fetch(provider, FILE, file_of(openai_result(1, completion(1, text="x" * 20_000)), openai_result(2)))
    assert [each.incomplete for each in run.attempts] == ["too_large", None]
    assert run.totals.unknown_usage == 1


def test_results_that_a_slow_worker_loses_are_counted(provider, monkeypatch):
    monkeypatch.setattr("everycall._recording.inbox._HURRY_BYTES", 0)
    monkeypatch.setattr("everycall._recording.inbox.MAX_BACKLOG_BYTES", 50_000)
    provider.default = file_of(*map(openai_result, range(200)))
    downloaded = threading.Event()
    with everycall.record(redact=lambda text: text if downloaded.wait(30) else "") as run:
        httpx.get(provider.url + FILE, verify=False)
        downloaded.set()
    assert 0 < run.dropped == 200 - run.totals.attempts


def test_leaving_waits_while_results_are_read_steadily(provider, monkeypatch):
    monkeypatch.setattr("everycall._recording.pipeline.STORE_WAIT_S", 1.0)
    monkeypatch.setattr("everycall._recording.pipeline._STEADY_RESULTS", 1)
    rows = [openai_result(number, completion(number, text=f"slow {number}")) for number in range(60)]
    run = fetch(
        provider, FILE, file_of(*rows), redact=lambda text: time.sleep(0.02 * ("slow" in text)) or text
    )
    assert run.totals.attempts == 60
