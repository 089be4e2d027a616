import asyncio

from agents import RunConfig, Runner
from agents.testing import ScriptedModel, assistant_message, function_call
from app import agent


def config():
    steps = [
        [function_call("lookup", {"detail": "full"}, call_id="1")],
        [assistant_message('{"intent": "refund", "urgent": false}')],
    ]
    return RunConfig(model=ScriptedModel(steps))


def test_plain():
    assert Runner.run_sync(agent, "Hi", run_config=config()).final_output.urgent is False


def test_streamed():
    async def run():
        result = Runner.run_streamed(agent, "Hi", run_config=config())
        assert [event async for event in result.stream_events()]
        return result.final_output

    assert asyncio.run(run()).urgent is False
