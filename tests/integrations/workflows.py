"""Agent Framework workflows, and a hook that keeps a ledger, for the tests of `around_handlers`."""

import asyncio
from contextlib import asynccontextmanager
from typing import Never

from agent_framework import (
    Executor,
    FunctionExecutor,
    WorkflowBuilder,
    WorkflowContext,
    WorkflowExecutor,
    handler,
    response_handler,
)


class Ledger:
    """Its hook really awaits, on both sides."""

    def __init__(self):
        self.started, self.ended = [], []

    @asynccontextmanager
    async def hook(self, call):
        await asyncio.to_thread(self.started.append, call)
        try:
            yield
        finally:
            await asyncio.sleep(0.001)
            await asyncio.to_thread(self.ended.append, call)

    @property
    def outcomes(self):
        assert sorted(call.id for call in self.started) == sorted(call.id for call in self.ended)
        return sorted((call.executor_id, call.outcome) for call in self.ended)


def single(body):
    """A workflow of one executor, `only`, which awaits `body()` and yields what that returns."""

    async def only(text: str, ctx: WorkflowContext[Never, object]) -> None:
        await ctx.yield_output(await body())

    start = FunctionExecutor(only)
    return WorkflowBuilder(start_executor=start, output_from=[start]).build()


class Split(Executor):
    @handler
    async def from_number(self, number: int, ctx: WorkflowContext[str]) -> None:
        await self.from_text(str(number), ctx)

    @handler
    async def from_text(self, text: str, ctx: WorkflowContext[str]) -> None:
        await ctx.send_message(text)


class Review(Executor):
    @handler
    async def ask(self, text: str, ctx: WorkflowContext) -> None:
        await ctx.request_info(f"Publish {text}?", bool)

    @response_handler
    async def decide(self, question: str, approved: bool, ctx: WorkflowContext[Never, str]) -> None:
        await ctx.yield_output(f"{question} {approved}")


def publishing(**options):
    """split -> (double, reverse) -> join -> a sub-workflow that asks for approval."""

    async def twice(text: str, ctx: WorkflowContext[str]) -> None:
        await ctx.send_message(text * 2)

    def backwards(text: str, ctx: WorkflowContext[str]) -> None:
        asyncio.run_coroutine_threadsafe(ctx.send_message(text[::-1]), loop).result()

    async def join(parts: list[str], ctx: WorkflowContext[str]) -> None:
        await ctx.send_message("+".join(sorted(parts)))

    loop = asyncio.get_running_loop()
    split, joiner, review = Split(id="split"), FunctionExecutor(join), Review(id="review")
    branches = [FunctionExecutor(twice, id="double"), FunctionExecutor(backwards, id="reverse")]
    inner = WorkflowBuilder(name="inner", start_executor=review, output_from=[review]).build()
    desk = WorkflowExecutor(inner, id="desk", allow_direct_output=True, propagate_request=True)
    builder = WorkflowBuilder(name="publishing", start_executor=split, output_from=[desk], **options)
    builder.add_fan_out_edges(split, branches).add_fan_in_edges(branches, joiner)
    return builder.add_edge(joiner, desk).build()


async def publish(workflow):
    """Run `publishing` to its end, approving. Returns every event."""
    asked = await workflow.run(12)
    return [*asked, *await workflow.run(responses={asked.get_request_info_events()[0].request_id: True})]
