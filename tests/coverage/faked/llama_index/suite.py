import asyncio

from app import ask
from llama_index.core.base.llms.types import ChatMessage, ToolCallBlock
from llama_index.core.llms.mock import MockFunctionCallingLLM


def reply(messages, **kwargs):
    if messages[-1].role == "tool":
        return ChatMessage('{"intent": "refund", "urgent": false}', role="assistant")
    call = ToolCallBlock(tool_call_id="1", tool_name="lookup", tool_kwargs={"detail": "full"})
    return ChatMessage(role="assistant", blocks=[call])


def test_plain():
    assert asyncio.run(ask(MockFunctionCallingLLM(response_generator=reply), False)).urgent is False


def test_streamed():
    assert asyncio.run(ask(MockFunctionCallingLLM(response_generator=reply), True)).urgent is False
