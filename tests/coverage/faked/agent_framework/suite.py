import asyncio

import agent_framework as af
from app import build


class Client(af.FunctionInvocationLayer, af.BaseChatClient):
    def _inner_get_response(self, *, messages, stream, options, **kwargs):
        if messages[-1].role == "tool":
            contents = [af.Content.from_text('{"intent": "refund", "urgent": false}')]
        else:
            contents = [af.Content.from_function_call("1", "lookup", arguments={"detail": "full"})]

        async def whole():
            return af.ChatResponse(messages=[af.Message("assistant", contents)])

        async def updates():
            yield af.ChatResponseUpdate(contents=contents, role="assistant")

        return af.ResponseStream(updates(), finalizer=af.ChatResponse.from_updates) if stream else whole()


def test_plain():
    async def run():
        return await build(Client()).run("Hi")

    assert "refund" in asyncio.run(run()).text


def test_streamed():
    async def run():
        return "".join([update.text async for update in build(Client()).run("Hi", stream=True)])

    assert "refund" in asyncio.run(run())
