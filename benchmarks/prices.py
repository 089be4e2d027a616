"""How close estimates and list prices come to what real replies say, and what the first price costs.

python benchmarks/prices.py [-v]

It reads the recorded traffic that the tests read (see tests/support/corpus.py). `-v` prints every exchange.
"""

import re
import statistics
import sys
import threading
import time
from pathlib import Path

from msgspec.structs import replace

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from everycall._prices import Prices, estimate_input_tokens, estimate_output_tokens
from everycall._records.attempts import Usage
from everycall._wire.parsed import Request
from tests.support import corpus
from tests.wire.samples import ask
from tests.wire.test_corpus import read

VERBOSE = "-v" in sys.argv
NOW = time.time()
# What the model read beside the request's own text: media, its own tools' results, or a stored history.
NOT_TEXT = re.compile(
    rb'"(image\w*|input_(image|file|audio)|document|video|(inline|file)_?[dD]ata|cachedContent|mcp\w*'
    rb"|previous_response_id|web_(search|fetch)\w*|file_?[sS]earch|code_?([eE]xecution|interpreter)\w*"
    rb'|google_?[sS]earch|url_?[cC]ontext|systemTool|advisor\w*)"'
)


def answered(pattern):
    for exchange in corpus.load(pattern):
        request = ask(exchange.url, exchange.request_body, exchange.request_headers)
        if request and (reply := read(exchange)).outcome == "ok" and reply.usage:
            yield exchange, request, reply


def report(title, errors):
    if errors:
        median, close = statistics.median(errors), sum(error <= 0.02 for error in errors)
        worst = statistics.quantiles(errors, n=10)[-1]
        print(f"{title:<52}{len(errors):>5}{median:>9.1%}{worst:>9.0%}{close:>11}")


def estimates(title, pattern):
    """Each text-only reply is priced with its usage, then estimated without it."""
    prices, errors = Prices(), {"cost": [], "cost, no tools or reasoning": [], "input": [], "output": []}
    for exchange, request, reply in answered(pattern):
        if NOT_TEXT.search(exchange.request_body):
            continue
        unstated = replace(reply, billing=reply.billing and replace(reply.billing, stated_usd=None))
        cost = prices.cost(request, unstated, NOW)
        estimate = prices.estimate(request, replace(unstated, usage=None), NOW)
        usage, guess = (
            reply.usage,
            Usage(estimate_input_tokens(request), estimate_output_tokens(request, reply)),
        )
        if cost and cost.usd and estimate is not None:
            errors["cost"].append(abs(estimate / cost.usd - 1))
            if not (request.tools or usage.reasoning_tokens or reply.reasoning):
                errors["cost, no tools or reasoning"].append(errors["cost"][-1])
            if VERBOSE:
                counts = (
                    f"{guess.input_tokens}/{usage.input_tokens} {guess.output_tokens}/{usage.output_tokens}"
                )
                print(f"  {estimate / cost.usd - 1:>+6.0%} {request.model} {counts} {exchange.id}")
        if usage.input_tokens:
            errors["input"].append(abs(guess.input_tokens / usage.input_tokens - 1))
        if usage.output_tokens:
            errors["output"].append(abs(guess.output_tokens / usage.output_tokens - 1))
    for name, each in errors.items():
        report(f"{title}: {name}", each)


def list_prices():
    """Each reply that states its cost is priced as if it did not."""
    prices, errors, unpriced = Prices(), [], 0
    for _, request, reply in (*answered("*.jsonl"), *answered("../wire-more/*.jsonl")):
        if reply.billing and (stated := reply.billing.stated_usd):
            cost = prices.cost(request, replace(reply, billing=replace(reply.billing, stated_usd=None)), NOW)
            unpriced += cost is None
            errors += [abs(cost.usd / stated - 1)] if cost else []
            if VERBOSE:
                print(f"  {request.provider} {request.model} stated {stated}, listed {cost}")
    report(f"list price against stated ({unpriced} more have none)", errors)


def first_price():
    """What the first look-up of a model costs its own thread, and how long it keeps another one waiting."""
    for provider, model in [("openai", "gpt-4o"), ("openrouter", "openai/gpt-4o")]:
        request = Request(api="openai.chat", provider=provider, model=model)
        reader = threading.Thread(target=Prices().rates, args=(request, NOW))
        began = last = time.process_time()
        longest = 0
        reader.start()
        while reader.is_alive():
            time.sleep(0.0005)
            longest, last = max(longest, time.process_time() - last), time.process_time()
        print(
            f"first price on {provider}: {(last - began) * 1e3:.0f} ms of CPU, {longest * 1e3:.0f} at a time"
        )


if __name__ == "__main__":
    first_price()
    if not corpus.load():
        sys.exit(f"There is no recorded traffic in {corpus.FOLDER}.")
    print(f"{'':<52}{'n':>5}{'median':>9}{'90th':>9}{'within 2%':>11}")
    estimates("estimate, wire", "*.jsonl")
    estimates("estimate, wire-more", "../wire-more/*.jsonl")
    list_prices()
