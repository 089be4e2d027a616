"""A FastAPI server that streams replies, with a turn for each request.

    pip install fastapi uvicorn openai
    python examples/streaming_server.py [--port 8000] [--store .everycall/runs.db]
    curl -N localhost:8000/chat/alice -H 'content-type: application/json' -d '{"message": "Hello"}'
    everycall costs --by session

The reply is written after the endpoint has returned, so a `with` block there would end too soon: `wrap`
makes the turn last as long as the stream. A session's first turn also writes a title, as an auxiliary call.
"""

import argparse
import os
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import uvicorn
from fastapi import FastAPI
from fastapi.responses import StreamingResponse
from openai import AsyncOpenAI, OpenAIError
from pydantic import BaseModel
from scripted_provider import provider

import everycall

SUPPORT_PROMPT = "You are the support agent of a small online shop. Answer in two sentences."
TITLE_PROMPT = "Give this conversation a title of at most five words."


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    with provider() as (base_url, api_key, app.state.model):
        async with (
            # A request does not inherit the lifespan's context, so the recording must see the whole process.
            everycall.record(app.state.store, process=True, name="streaming_server"),
            AsyncOpenAI(base_url=base_url, api_key=api_key) as app.state.client,
        ):
            yield


app = FastAPI(lifespan=lifespan)
app.state.store = os.environ.get("EVERYCALL_STORE") or ".everycall/runs.db"
titles: dict[str, str | None] = {}


class Question(BaseModel):
    message: str


@app.post("/chat/{session_id}")
async def chat(session_id: str, question: Question) -> StreamingResponse:
    turn_id = uuid.uuid4().hex
    turn = everycall.turn(session_id=session_id, turn_id=turn_id, platform="web")
    return StreamingResponse(
        turn.wrap(reply(session_id, question.message)),
        media_type="text/plain",
        headers={"x-turn-id": turn_id},
    )


@app.get("/titles")
async def list_titles() -> dict[str, str | None]:
    return titles


async def reply(session_id: str, message: str) -> AsyncIterator[str]:
    stream = await app.state.client.chat.completions.create(
        model=app.state.model,
        messages=conversation(SUPPORT_PROMPT, message),
        stream=True,
        stream_options={"include_usage": True},
    )
    async with stream:
        async for chunk in stream:
            if chunk.choices and (text := chunk.choices[0].delta.content):
                yield text
    yield "\n"
    if session_id not in titles:
        with suppress(OpenAIError):  # The reply matters more. The failed attempt is still recorded.
            titles[session_id] = await write_title(message)


@everycall.aux("title")
async def write_title(message: str) -> str | None:
    completion = await app.state.client.chat.completions.create(
        model=app.state.model, messages=conversation(TITLE_PROMPT, message)
    )
    return completion.choices[0].message.content


def conversation(instructions: str, message: str) -> list[dict[str, str]]:
    return [{"role": "system", "content": instructions}, {"role": "user", "content": message}]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--store", default=app.state.store)
    options = parser.parse_args()
    app.state.store = options.store
    uvicorn.run(app, host="127.0.0.1", port=options.port)
