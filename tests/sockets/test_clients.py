"""Every websocket client gives one attempt for each response, however its connection ends."""

import inspect
import json
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple

import aiohttp
import pytest
import websockets.asyncio.client
import websockets.sync.client
from websockets.exceptions import ConnectionClosed

import everycall
from everycall.testing import inject
from tests.sockets.server import CREATE, DROP, KEY, RECEIVE, Close, realtime_events, responses_events, serving

pytestmark = pytest.mark.filterwarnings("ignore:websockets.legacy is deprecated")
each_client = pytest.mark.parametrize("library", ["sync", "asyncio", "legacy", "aiohttp"])


class Client(NamedTuple):
    send_text: object
    receive: object

    async def send(self, message):
        await _settle(self.send_text(json.dumps(message)))

    async def read(self, count):
        for _ in range(count):
            with suppress(ConnectionClosed):
                await _settle(self.receive())


async def _settle(value):
    return await value if inspect.isawaitable(value) else value


@asynccontextmanager
async def connect(library, url, protocols=None):
    if library == "sync":
        with websockets.sync.client.connect(url, subprotocols=protocols) as connection:
            yield Client(connection.send, connection.recv)
    elif library == "aiohttp":
        async with (
            aiohttp.ClientSession() as session,
            session.ws_connect(url, protocols=protocols or ()) as connection,
        ):
            yield Client(connection.send_str, connection.receive)
    else:
        module = pytest.importorskip(f"websockets.{library}.client")
        async with module.connect(url, subprotocols=protocols) as connection:
            yield Client(connection.send, connection.recv)


@each_client
async def test_each_response_is_an_attempt_of_the_step_that_asked(library):
    with serving(RECEIVE, *responses_events("One"), RECEIVE, *responses_events("Two", "resp_2")) as address:
        async with everycall.record() as run, connect(library, f"ws://{address}/v1/responses") as client:
            for name in ("first", "second"):
                with everycall.step(name):
                    await client.send(CREATE)
                await client.read(3)
    assert [(each.text, each.outcome, each.step_id) for each in run.attempts] == [
        ("One", "ok", run.steps[0].id),
        ("Two", "ok", run.steps[1].id),
    ]
    first = run.attempts[0]
    assert (first.api, first.base_url, first.messages) == ("openai.responses", f"ws://{address}/v1", ["Hi"])
    assert not run.unrecorded
    assert (run.totals.calls, run.totals.usage.input_tokens, run.dropped) == (2, 22, 0)


@each_client
@pytest.mark.parametrize("events", [0, 2])
@pytest.mark.parametrize("end", [DROP, Close(1011, "Overloaded"), Close(1000), None])
async def test_a_connection_that_ends_in_the_middle(library, events, end):
    with serving(RECEIVE, *responses_events()[:events], *filter(None, [end])) as address:
        async with everycall.record() as run, connect(library, f"ws://{address}/v1/responses") as client:
            await client.send(CREATE)
            await client.read(events + bool(end))
    (attempt,) = run.attempts
    assert (attempt.outcome, attempt.text) == ("error" if end else "abandoned", "Hello" if events else None)
    assert getattr(end, "reason", "") in (attempt.error or "")


@each_client
async def test_credentials_in_the_url_and_subprotocols_are_removed(library):
    other = "other-secret-0192837465"
    error = {
        "type": "error",
        "status": 401,
        "error": {"code": "invalid_api_key", "message": f"{KEY} {other}"},
    }
    with serving(RECEIVE, error) as address:
        url, protocols = f"ws://{address}/v1/responses?api-key={KEY}", [f"openai-insecure-api-key.{other}"]
        async with everycall.record() as run, connect(library, url, protocols) as client:
            await client.send(CREATE)
            await client.read(1)
    (attempt,) = run.attempts
    assert (attempt.status, attempt.error_type, run.totals.unknown_usage) == (401, "invalid_api_key", 0)
    assert KEY not in str(attempt.to_dict())
    assert other not in str(attempt.to_dict())


@each_client
@pytest.mark.parametrize("path", ["/chat", "/realtime"])
async def test_other_websockets_are_not_recorded(library, path):
    with serving(RECEIVE, {"type": "message"}, b"{\xff\0}", "[]") as address:
        async with everycall.record() as run, connect(library, f"ws://{address}{path}") as client:
            await client.send({"type": "subscribe"})
            await client.read(3)
    assert (run.attempts, run.dropped) == ([], 0)


@each_client
async def test_a_model_api_that_is_not_read_is_warned_of(library, monkeypatch):
    with serving() as address:
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://{address}/v1")
        async with everycall.record() as run:
            for path in ("/v1/live/sessions", "/v1/responses", "/notifications"):
                async with connect(library, f"ws://{address}{path}") as client:
                    await client.send({"type": "session.start"})
    assert run.unrecorded == {address: 1}


def test_trio():
    trio, client = pytest.importorskip("trio"), pytest.importorskip("websockets.trio.client")

    async def ask(address):
        async with client.connect(f"ws://{address}/v1/responses") as connection:
            await connection.send(json.dumps(CREATE))
            for _ in range(3):
                await connection.recv()

    with serving(RECEIVE, *responses_events()) as address, everycall.record() as run:
        trio.run(ask, address)
    assert [each.text for each in run.attempts] == ["Hello"]


def test_a_connection_may_outlive_recordings_and_a_receive_may_time_out():
    with serving(*[RECEIVE, *responses_events()] * 2, RECEIVE) as address:
        with websockets.sync.client.connect(f"ws://{address}/v1/responses") as connection:
            with everycall.record() as first:
                connection.send(json.dumps(CREATE))
            for _ in range(3):
                connection.recv()
            with everycall.record() as second:
                connection.send(json.dumps(CREATE))
                for _ in range(3):
                    connection.recv()
                connection.send(json.dumps(CREATE))
                with pytest.raises(TimeoutError):
                    connection.recv(timeout=0.01)
                assert [each.outcome for each in second.attempts] == ["ok", "running"]
    assert [each.outcome for each in first.attempts] == ["abandoned"]


def test_the_patches_are_gone_after_the_last_scope():
    clients = [module.client.ClientConnection for module in (websockets.sync, websockets.asyncio)]
    clients.append(aiohttp.ClientWebSocketResponse)

    def methods():
        return [{name: id(value) for name, value in vars(client).items()} for client in clients]

    before = methods()
    with everycall.record():
        assert all(now != was for now, was in zip(methods(), before, strict=True))
    assert methods() == before


@each_client
async def test_a_budget_counts_every_response_and_refuses_those_that_are_asked_for(library):
    with serving(RECEIVE, *realtime_events(), *realtime_events("unasked")) as address:
        async with everycall.record() as run, everycall.budget(calls=1) as budget:
            async with connect(library, f"ws://{address}/v1/realtime?model=gpt-realtime") as client:
                await client.send({"type": "response.create"})
                await client.read(4)
                with pytest.raises(everycall.BudgetExceeded):
                    await client.send({"type": "response.create"})
                await client.read(4)
    assert [each.outcome for each in run.attempts] == ["ok", "refused", "ok"]
    assert (budget.calls, budget.tokens, budget.refused) == (2, 700, 1)
    assert budget.spent_usd == pytest.approx(run.totals.cost_usd)


async def test_a_shared_budget_counts_a_response_that_the_server_starts(tmp_path):
    with serving(*realtime_events()) as address:
        async with everycall.budget(usd=1, key="voice", store=tmp_path / "budgets.db") as budget:
            async with connect("asyncio", f"ws://{address}/v1/realtime?model=gpt-realtime") as client:
                await client.read(4)
    assert (budget.calls, budget.tokens) == (1, 350)


async def test_a_strict_budget_cannot_bound_a_session():
    with serving() as address, everycall.budget(usd=1, strict=True):
        async with connect("sync", f"ws://{address}/v1/realtime?model=gpt-realtime") as client:
            with pytest.raises(everycall.BudgetExceeded, match="history that the provider keeps"):
                await client.send({"type": "response.create", "response": {"max_output_tokens": 9}})


async def test_a_fault_leaves_a_websocket_alone():
    with serving(RECEIVE, *responses_events()) as address, inject("server_error"):
        async with everycall.record() as run, connect("sync", f"ws://{address}/v1/responses") as client:
            await client.send(CREATE)
            await client.read(3)
    assert [(each.source, each.outcome) for each in run.attempts] == [("live", "ok")]
