import asyncio
import json

from app import build
from langchain_core.language_models import BaseChatModel, FakeMessagesListChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk

CALLS = [
    {"id": "1", "name": "lookup", "args": {"detail": "full"}},
    {"id": "2", "name": "Verdict", "args": {"intent": "refund", "urgent": False}},
]
QUESTION = {"messages": [("user", "Hi")]}


class Listed(FakeMessagesListChatModel):
    def bind_tools(self, tools, **kwargs):
        return self


class Own(BaseChatModel):
    _llm_type = "own"

    def bind_tools(self, tools, **kwargs):
        return self.bind(tools=tools)

    def _generate(self, *args, **kwargs):
        raise AssertionError("This model only streams.")

    async def _astream(self, history, stop=None, run_manager=None, **kwargs):
        call = CALLS[history[-1].type == "tool"]
        arguments = json.dumps(call["args"])
        for piece in (call | {"args": arguments[:5]}, {"args": arguments[5:]}):
            yield ChatGenerationChunk(message=AIMessageChunk("", tool_call_chunks=[piece | {"index": 0}]))


def test_plain():
    model = Listed(responses=[AIMessage("", tool_calls=[call]) for call in CALLS])
    assert build(model).invoke(QUESTION)["structured_response"].urgent is False


def test_streamed():
    async def run():
        return [each async for each in build(Own()).astream(QUESTION, stream_mode=["messages", "values"])]

    assert asyncio.run(run())[-1][1]["structured_response"].urgent is False
