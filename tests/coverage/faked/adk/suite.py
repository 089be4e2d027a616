import asyncio

from app import build, judge
from google.adk.agents.run_config import RunConfig, StreamingMode
from google.adk.models import BaseLlm, LlmResponse
from google.adk.runners import InMemoryRunner
from google.genai import types

VERDICT = '{"intent": "refund", "urgent": false}'


class Canned(BaseLlm):
    async def generate_content_async(self, llm_request, stream=False):
        if llm_request.contents[-1].parts[0].function_response is None:
            call = types.Part.from_function_call(name="lookup", args={"detail": "full"})
            yield LlmResponse(content=types.ModelContent([call]))
            return
        if stream:
            yield LlmResponse(content=types.ModelContent(VERDICT[:9]), partial=True)
        yield LlmResponse(content=types.ModelContent(VERDICT))


def ask(mode):
    runner = InMemoryRunner(build(Canned(model="canned")))
    events = asyncio.run(runner.run_debug("Hi", quiet=True, run_config=RunConfig(streaming_mode=mode)))
    return judge(events[-1])


def test_plain():
    assert ask(StreamingMode.NONE).urgent is False


def test_streamed():
    assert ask(StreamingMode.SSE).urgent is False
