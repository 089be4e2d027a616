"""An Agent Framework workflow that keeps its own audit table in SQLite, through `around_handlers`.

    pip install agent-framework-core agent-framework-openai
    python examples/audit_workflow.py [audit.db]

An agent drafts a reply to a ticket, a reviewer is asked to approve it, and the reply is sent. No executor
knows of the audit. The hook writes a row before each handler and completes it afterwards, and a ContextVar
that it sets lets chat middleware count the model calls on that row.
"""

import asyncio
import sqlite3
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from contextvars import ContextVar
from typing import Never

from agent_framework import (
    Agent,
    AgentExecutorResponse,
    Executor,
    Message,
    Workflow,
    WorkflowBuilder,
    WorkflowContext,
    chat_middleware,
    executor,
    handler,
    response_handler,
)
from agent_framework.openai import OpenAIChatCompletionClient
from scripted_provider import provider

import everycall
from everycall.integrations.agent_framework import HandlerCall, around_handlers

SUPPORT_PROMPT = "You are the support agent of a small online shop. Answer in two sentences."
SCHEMA = """
    CREATE TABLE IF NOT EXISTS audit (
        id TEXT PRIMARY KEY, executor TEXT, handler TEXT, kind TEXT, answers_request TEXT,
        outcome TEXT, requests TEXT, error TEXT, model_calls INTEGER DEFAULT 0
    )
"""

current_row: ContextVar[str] = ContextVar("current_row")


class Audit:
    def __init__(self, path: str) -> None:
        self.path = path

    async def sql(self, statement: str, *values: object) -> list[tuple]:
        def run() -> list[tuple]:
            with closing(sqlite3.connect(self.path)) as db, db:
                return db.execute(statement, values).fetchall()

        return await asyncio.to_thread(run)

    @asynccontextmanager
    async def hook(self, call: HandlerCall) -> AsyncIterator[None]:
        await self.sql(
            "INSERT INTO audit (id, executor, handler, kind, answers_request, outcome) VALUES (?,?,?,?,?,?)",
            *(call.id, call.executor_id, call.handler_name, call.kind, call.answers_request_id, call.outcome),
        )
        token = current_row.set(call.id)
        try:
            yield
        finally:
            current_row.reset(token)
            await self.sql(
                "UPDATE audit SET outcome = ?, requests = ?, error = ? WHERE id = ?",
                *(call.outcome, " ".join(call.request_ids) or None, call.error and repr(call.error), call.id),
            )


def look_up_order(order_id: str) -> str:
    """Find an order's item and status."""
    return f"The kettle of order {order_id} was delivered on Monday."


@executor
async def intake(ticket: str, ctx: WorkflowContext[Message]) -> None:
    await ctx.send_message(Message("user", [ticket.strip()]))


class Review(Executor):
    @handler
    async def ask(self, draft: AgentExecutorResponse, ctx: WorkflowContext) -> None:
        await ctx.request_info(draft.agent_response.text, bool)

    @response_handler
    async def decide(self, draft: str, approved: bool, ctx: WorkflowContext[Never, str]) -> None:
        await ctx.yield_output(f"Sent: {draft}" if approved else "The reply was withheld.")


def build(client: OpenAIChatCompletionClient, audit: Audit) -> Workflow:
    @chat_middleware
    async def count_call(context, call_next) -> None:
        await audit.sql("UPDATE audit SET model_calls = model_calls + 1 WHERE id = ?", current_row.get())
        await call_next()

    drafter = Agent(
        client=client,
        name="drafter",
        instructions=SUPPORT_PROMPT,
        tools=[look_up_order],
        middleware=[count_call],
    )
    review = Review(id="review")
    builder = WorkflowBuilder(start_executor=intake, output_from=[review])
    return builder.add_edge(intake, drafter).add_edge(drafter, review).build()


async def main(path: str) -> None:
    audit = Audit(path)
    await audit.sql(SCHEMA)
    with provider() as (base_url, api_key, model):
        workflow = build(OpenAIChatCompletionClient(model=model, base_url=base_url, api_key=api_key), audit)
        # The hook needs no recording. This one is here for the summary.
        async with everycall.record() as run, around_handlers(audit.hook, required=True):
            result = await workflow.run("Where is order A-1001?")
            approvals = {request.request_id: True for request in result.get_request_info_events()}
            result = await workflow.run(responses=approvals)

    print(*result.get_outputs(), sep="\n", end="\n\n")
    rows = await audit.sql("SELECT executor, handler, kind, outcome, model_calls FROM audit ORDER BY rowid")
    for row in [("executor", "handler", "kind", "outcome", "model calls"), *rows]:
        print("".join(f"{cell!s:<14}" for cell in row).rstrip())
    print(f"\n{run.summary()}")


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1] if len(sys.argv) > 1 else "audit.db"))
