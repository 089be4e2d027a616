"""What the frameworks' tests share: a model that calls tools by its name, and a run drawn as a tree."""

import asyncio
import gc
import json
import sys
import textwrap
import time
from contextlib import contextmanager

import pytest
from openai import AsyncOpenAI, OpenAI

import everycall
from tests.support.provider import Answer, ToolCall

HELLO = [{"role": "user", "content": "Hello"}]
BOSS_WITH_TWO_TOOLS = """
    turn turn
      agent boss
        > boss
        > boss
        tool look_north
          > north
        tool look_south
          > south
"""


def by_model_name(request):
    """The model `boss:a,b` calls the tools a and b, and answers once it has results. Others just answer."""
    tools = request.model.partition(":")[2]
    history = request.json.get("messages") or request.json["input"]
    if not tools or any(
        item.get("role") == "tool" or item.get("type") == "function_call_output" for item in history
    ):
        return Answer("One two three")
    return Answer(tool_calls=[ToolCall(name) for name in tools.split(",")])


class Models:
    """Clients of the scripted provider, for tools and consumers that call a model themselves."""

    def __init__(self, provider):
        provider.default = by_model_name
        self.provider = provider
        self.url = provider.url + "/v1"
        self.client = OpenAI(base_url=self.url, api_key="key", max_retries=0)
        self.async_client = AsyncOpenAI(base_url=self.url, api_key="key", max_retries=0)

    def ask(self, model):
        return self.client.chat.completions.create(model=model, messages=HELLO).choices[0].message.content

    async def aask(self, model):
        reply = await self.async_client.chat.completions.create(model=model, messages=HELLO)
        return reply.choices[0].message.content


def draw(run):
    """Steps as `kind name [outcome] [error type]` and attempts as `> model`; siblings in sorted order."""
    steps, attempts = run.steps, run.attempts
    known = {step.id for step in steps}
    assert len(known) == len(steps)
    assert {step.parent_id for step in steps} | {attempt.step_id for attempt in attempts} <= known | {None}

    def under(parent_id):
        branches = [f"> {each.model.partition(':')[0]}\n" for each in attempts if each.step_id == parent_id]
        for step in steps:
            if step.parent_id == parent_id:
                words = (step.kind, step.name, step.outcome != "ok" and step.outcome, step.error_type)
                branches.append(" ".join(filter(None, words)) + "\n" + textwrap.indent(under(step.id), "  "))
        return "".join(sorted(branches))

    return under(None)


def assert_tree(run, expected):
    assert draw(run) == textwrap.dedent(expected).strip() + "\n"


def calling(tool, **arguments):
    return Answer(tool_calls=[ToolCall(tool, arguments)], always_usage=True)


def content_of(run, tool):
    """The decoded arguments and the result of the one step with this name."""
    (step,) = [step for step in run.steps if step.name == tool]
    return json.loads(step.arguments), step.result


def weather(city: str) -> str:
    """Tells the weather.

    Args:
        city: Where.
    """
    if city == "Atlantis":
        raise LookupError("It has sunk")
    return f"Rain in {city}"


@contextmanager
def stopped_by_budget(provider):
    """Checks that an agent which would call `weather` for ever stops at the first refusal, and says why."""
    provider.default = lambda request: calling("weather", city=f"Town {provider.count}")
    with everycall.record() as run, everycall.budget(calls=2, name="pocket money"):
        with pytest.raises(Exception, match="pocket money"):
            yield
    assert provider.count == 2
    assert [attempt.outcome for attempt in run.attempts] == ["ok", "ok", "refused"]
    assert [(step.outcome, step.error_type) for step in run.steps if step.kind == "agent"] == [
        ("error", "BudgetExceeded")
    ]


def assert_unpatched(*packages):
    """No module of these packages, and no class in one, holds a wrapper of ours."""
    modules = [module for name, module in list(sys.modules.items()) if name.startswith(packages)]
    classes = [each for module in modules for each in vars(module).values() if type in type(each).__mro__]
    held = [(owner, name, value) for owner in modules + classes for name, value in vars(owner).items()]
    assert modules
    assert [(owner, name) for owner, name, value in held if "everycall" in str(type(value))] == []


async def all_ended(run):
    """Wait for work that the collector or a background task finishes."""
    deadline = time.monotonic() + 30
    await asyncio.sleep(0.01)
    while any(step.outcome == "running" for step in run.steps):
        assert time.monotonic() < deadline, draw(run)
        gc.collect()
        await asyncio.sleep(0.05)


def logged(caplog):
    return [record.getMessage() for record in caplog.records if record.name == "everycall"]
