"""Deals the jobs out to threads, tasks and the processes behind the proxy, and notes what the callers got."""

import asyncio
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import cache
from typing import NamedTuple

import everycall
from benchmarks.soak.clients import FAILURES, AsyncBareClient, BareClient, SdkClient
from benchmarks.soak.plan import JOB_CALLS, LEGS, PRICES, Plan, cap_usd, session_of, words_of


class Spend(NamedTuple):
    usd: float
    calls: int


def _result(call, text):
    return "answered" if text in ["".join(words_of(call, model)) for model in LEGS] else "garbled"


def _try(ask, call):
    try:
        return _result(call, ask(call))
    except everycall.BudgetExceeded:
        return "refused"
    except FAILURES:
        return "failed"


async def _try_async(ask, call):
    try:
        return _result(call, await ask(call))
    except everycall.BudgetExceeded:
        return "refused"
    except FAILURES:
        return "failed"


@cache
def _proxy_client(plan: Plan, url):
    return BareClient(plan, url)


def _through_proxy(plan, url, calls):
    """Runs in a process that has no recording."""
    return [_try(_proxy_client(plan, url).ask, call) for call in calls]


class Traffic:
    def __init__(self, plan, calls, store, outsiders, proxy_url, at_each_tenth):
        """`outsiders` is a pool of processes. `at_each_tenth` is told how many calls have ended."""
        self._plan, self._calls, self._store = plan, calls, store
        self._outsiders, self._proxy_url, self._at_each_tenth = outsiders, proxy_url, at_each_tenth
        self._starts, self._lock = iter(range(0, calls, JOB_CALLS)), threading.Lock()
        self._spends, self.results = {}, Counter()

    def _take(self):
        with self._lock:
            start = next(self._starts, self._calls)
        return range(start, min(start + JOB_CALLS, self._calls))

    def stop(self):
        """Let the jobs that have begun end, and begin no more."""
        self._starts = iter(())

    def _note(self, results):
        with self._lock:
            before = self.results.total()
            self.results.update(results)
            if 10 * self.results.total() // self._calls > 10 * before // self._calls:
                self._at_each_tenth(self.results.total())

    def _budget(self, name):
        shared = {"key": name, "store": self._store} if name.startswith("shared") else {}
        return everycall.budget(usd=cap_usd(name), prices=PRICES, **shared)

    @contextmanager
    def _job(self, calls):
        """Give the job's budget, not yet open."""
        name = self._plan.budget_name(calls[0])
        with everycall.turn(session_of(calls[0])):
            yield (budget := self._budget(name) if name else nullcontext())
        if name:
            self._spends[name] = Spend(budget.spent_usd, budget.calls) if name.startswith("local") else None

    def spends(self):
        """What each budget says that it has spent. The shared ones are read from the store."""
        shared = {name: self._budget(name) for name, spend in self._spends.items() if spend is None}
        return self._spends | {name: Spend(each.spent_usd, each.calls) for name, each in shared.items()}

    def _send_out(self, calls):
        self._note(self._outsiders.apply(_through_proxy, (self._plan, self._proxy_url, calls)))

    def _work(self, bare, sdk):
        while calls := self._take():
            if (way := self._plan.kind(calls[0]).way) == "proxy":
                self._send_out(calls)
                continue
            with self._job(calls) as budget, budget:
                self._note([_try(sdk.ask if way.startswith("sdk") else bare.ask, call) for call in calls])

    async def _work_async(self, bare, sdk):
        while calls := self._take():
            if (kind := self._plan.kind(calls[0])).way == "proxy":
                await asyncio.to_thread(self._send_out, calls)
                continue
            ask = sdk.ask_async if kind.way.startswith("sdk") else bare.ask
            with self._job(calls) as budget:
                async with budget:
                    if kind.budget:  # All at once, so that they wait for each other's reserves.
                        self._note(await asyncio.gather(*(_try_async(ask, call) for call in calls)))
                    else:
                        self._note([await _try_async(ask, call) for call in calls])

    async def run(self, url, threads, tasks, most_seconds):
        plan = self._plan
        asyncio.get_running_loop().call_later(most_seconds, self.stop)
        for_threads = BareClient(plan, url), SdkClient(plan, url, is_async=False)
        for_tasks = AsyncBareClient(plan, url), SdkClient(plan, url, is_async=True)
        with ThreadPoolExecutor(threads) as pool:
            working = [asyncio.wrap_future(pool.submit(self._work, *for_threads)) for _ in range(threads)]
            try:
                await asyncio.gather(*working, *(self._work_async(*for_tasks) for _ in range(tasks)))
            finally:
                self.stop()
        # A stream that passed its deadline may still be closing its request.
        for thread in threading.enumerate():
            if thread.name == "everycall-stream":
                await asyncio.to_thread(thread.join, 60)
        for client in (for_threads[0], *for_threads[1].clients.values()):
            client.close()
        for client in (for_tasks[0], *for_tasks[1].clients.values()):
            await client.close()
