"""Random mixes of threads, tasks, streams, cancellations, failures and nested budgets."""

import asyncio
import random
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

import httpx2
import pytest

from everycall import BudgetExceeded
from everycall._budget import tickets
from tests.budget.rig import body, budget, chat_url
from tests.support.provider import Answer, Failure, Usage

LONGEST = 30
ACTIONS = ("plain", "plain", "stream", "dropped", "failure", "cancelled")


def reply(request):
    """The request says what becomes of it. A reply that is not read whole is billed nothing."""
    action, tokens = request.json["user"]["action"], request.json["user"]["tokens"]
    if action == "failure":
        return Failure(500)
    usage = Usage(input=0, output=0 if action in ("dropped", "cancelled") else tokens)
    return Answer("a", usage=usage, always_usage=True, delay=0.01, hold=action == "cancelled")


@pytest.mark.parametrize("seed", range(12))
async def test_the_promises_hold(seed, provider, http, tmp_path):
    chance, url = random.Random(seed), chat_url(provider)
    strict, provider.default = seed % 3 == 0, reply
    sharing = {"key": "k", "store": tmp_path / "runs.db"} if seed % 2 else {}
    refusals = []

    def requests(group, actions):
        for _ in range(chance.randrange(3, 8)):
            limit, action = chance.randint(1, LONGEST), chance.choice(actions)
            user = {"group": group, "action": action, "tokens": chance.randint(1, limit)}
            yield action, body(limit, stream=action in ("stream", "dropped"), user=user)

    def in_thread(plan):
        for action, fields in plan:
            try:
                with http.stream("POST", url, json=fields) as response:
                    action == "dropped" or response.read()
            except BudgetExceeded as error:
                refusals.append((error, fields))

    async def in_task(plan):
        for action, fields in plan:
            try:
                with suppress(TimeoutError):
                    async with asyncio.timeout(chance.random() / 20 if action == "cancelled" else None):
                        async with client.stream("POST", url, json=fields) as response:
                            action == "dropped" or await response.aread()
            except BudgetExceeded as error:
                refusals.append((error, fields))

    async def in_group(name):
        with ExitStack() as scope:
            if name != "all":
                budgets[name] = scope.enter_context(budget(caps[name], name=name, strict=strict))
            threads = [asyncio.wrap_future(pool.submit(in_thread, plan)) for plan in plans[name][:3]]
            await asyncio.gather(*threads, *map(in_task, plans[name][3:]))

    caps = {"all": chance.uniform(0.1, 0.3), "a": chance.uniform(0.03, 0.15), "b": chance.uniform(0.03, 0.15)}
    plans = {
        name: [list(requests(name, ACTIONS[:-1] if at < 3 else ACTIONS)) for at in range(7)] for name in caps
    }
    budgets = {}
    async with httpx2.AsyncClient(verify=False, timeout=60) as client:
        with (
            budget(caps["all"], name="all", strict=strict, **sharing) as budgets["all"],
            ThreadPoolExecutor(9) as pool,
        ):
            await asyncio.gather(*map(in_group, caps))

    for name, cap in caps.items():
        seen = [each for each in provider.requests if name in ("all", each.json["user"]["group"])]
        billed = sum(each.reply.usage.output for each in seen if isinstance(each.reply, Answer)) / 1000
        assert billed <= budgets[name].spent_usd + 1e-9 <= cap + (0 if strict else LONGEST / 1000) + 2e-9
        assert budgets[name].calls >= len(seen)
    assert refusals and len(refusals) == sum(each.refused for each in budgets.values())
    for error, fields in refusals:
        # No thread or task has two requests open, so only what was really spent may refuse one.
        assert error.spent + (fields["max_tokens"] / 1000 if strict else 0) > error.limit, error
    assert not tickets._tickets and not tickets._waiters  # noqa: SLF001
    if sharing:
        with closing(sqlite3.connect(sharing["store"])) as database:
            assert database.execute("SELECT * FROM stored_reserves").fetchall() == []
