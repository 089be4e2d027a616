"""The providers' own SDKs, over websockets on loopback."""

import ssl
from base64 import b64decode

import pytest
from google import genai
from openai import AsyncOpenAI, OpenAI

import everycall
from everycall._wire import conversation
from tests.sockets.server import AUDIO, KEY, LIVE_ANSWER, RECEIVE, realtime_events, responses_events, serving


def options(address):
    return {"api_key": KEY, "base_url": f"http://{address}/v1", "websocket_base_url": f"ws://{address}/v1"}


def test_responses():
    with serving(RECEIVE, *responses_events()) as address, everycall.record() as run:
        with OpenAI(**options(address)) as client, client.responses.connect() as connection:
            connection.response.create(model="gpt-4o", input="Hi", instructions="Be brief")
            assert next(event for event in connection if event.type == "response.completed")
    (attempt,) = run.attempts
    assert (attempt.model, attempt.system_prompt, attempt.streaming) == ("gpt-4o", "Be brief", True)
    assert attempt.cost_usd == pytest.approx((11 * 2.5 + 7 * 10) / 1e6)
    assert not run.unrecorded


async def test_realtime_prices_audio_and_keeps_none():
    item = {"type": "message", "role": "user", "content": [{"type": "input_audio", "audio": AUDIO}]}
    with serving(*[RECEIVE] * 4, *realtime_events()) as address:
        async with everycall.record() as run, AsyncOpenAI(**options(address)) as client:
            async with client.realtime.connect(model="gpt-realtime") as connection:
                tools = [{"type": "function", "name": "add", "parameters": {"type": "object"}}]
                await connection.session.update(
                    session={"type": "realtime", "instructions": "Sing", "tools": tools}
                )
                await connection.input_audio_buffer.append(audio=AUDIO)
                await connection.conversation.item.create(item=item)
                await connection.response.create()
                while (await connection.recv()).type != "response.done":
                    pass
    (attempt,) = run.attempts
    assert (attempt.api, attempt.model, attempt.system_prompt) == ("openai.realtime", "gpt-realtime", "Sing")
    assert (attempt.text, attempt.finish_reason, attempt.message_count) == ("Hello", "stop", 1)
    assert [tool.name for tool in conversation.read(attempt).tools] == ["add"]
    text, audio, cached, output = 60 * 4, 140 * 32, 100 * 0.4, 10 * 16 + 40 * 64
    assert attempt.cost_usd == pytest.approx((text + audio + cached + output) / 1e6)
    assert AUDIO[:16] not in str(attempt.to_dict())


async def test_gemini_live():
    """The SDK always uses TLS for this."""
    trustme = pytest.importorskip("trustme")
    authority, server_tls, client_tls = (
        trustme.CA(),
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER),
        ssl.create_default_context(),
    )
    authority.issue_cert("127.0.0.1").configure_cert(server_tls)
    authority.configure_trust(client_tls)
    call = {"toolCall": {"functionCalls": [{"id": "1", "name": "add", "args": {"a": 1}}]}}
    call["usageMetadata"] = {"promptTokenCount": 80, "responseTokenCount": 9}
    script = RECEIVE, {"setupComplete": {}}, RECEIVE, RECEIVE, call, RECEIVE, *LIVE_ANSWER
    model = "gemini-live-2.5-flash-preview"
    with serving(*script, ssl=server_tls) as address:
        http = {"base_url": f"https://{address}", "async_client_args": {"ssl": client_tls}}
        async with everycall.record() as run, genai.Client(api_key=KEY, http_options=http).aio as client:
            async with client.live.connect(model=model, config={"system_instruction": "Sing"}) as session:
                await session.send_realtime_input(audio={"data": b64decode(AUDIO), "mime_type": "audio/pcm"})
                await session.send_client_content(turns={"role": "user", "parts": [{"text": "Add"}]})
                async for message in session.receive():
                    if message.tool_call:
                        await session.send_tool_response(
                            function_responses={"id": "1", "name": "add", "response": {}}
                        )
    asked, answered = run.attempts
    assert (asked.api, asked.model, asked.base_url) == ("gemini.live", model, f"wss://{address}")
    assert (asked.finish_reason, asked.tool_calls[0].name, asked.system_prompt) == (
        "tool_calls",
        "add",
        "Sing",
    )
    assert conversation.read(asked).messages[0].text == "Add"
    assert answered.messages[0]["parts"][0]["functionResponse"]["name"] == "add"
    assert (answered.text, answered.outcome, answered.usage.output_tokens) == ("Hello", "ok", 35)
    assert answered.cost_usd == pytest.approx((100 * 0.5 + 5 * 2 + 30 * 12) / 1e6)
