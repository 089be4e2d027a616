import asyncio
import json

from app import agent
from pydantic_ai.messages import ModelResponse, ToolCallPart
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

LOOKUP = ("lookup", json.dumps({"detail": "full"}))
VERDICT = ("final_result", json.dumps({"intent": "refund", "urgent": False}))


def reply(messages, info):
    return ModelResponse([ToolCallPart(*(VERDICT if messages[1:] else LOOKUP))])


async def stream(messages, info):
    name, arguments = VERDICT if messages[1:] else LOOKUP
    yield {0: DeltaToolCall(name, arguments[:5])}
    yield {0: DeltaToolCall(json_args=arguments[5:])}


def test_plain(everycall_run):
    assert agent.run_sync("Hi", model=FunctionModel(reply)).output.urgent is False
    assert everycall_run.totals.attempts == 0


def test_streamed():
    async def run():
        async with agent.run_stream("Hi", model=FunctionModel(stream_function=stream)) as result:
            return await result.get_output()

    assert asyncio.run(run()).urgent is False
