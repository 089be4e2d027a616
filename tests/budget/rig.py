"""A provider whose bill is easy to add up: each output token costs a tenth of a cent, and input is free."""

import json

import everycall
from tests.support.provider import Answer, Usage

PRICES = {"*": {"input": 0, "output": 1000}}
CENT = Answer(usage=Usage(input=10, output=10), always_usage=True)


def budget(usd=None, **settings):
    return everycall.budget(usd, **{"prices": PRICES, **settings})


def body(max_tokens=10, **more):
    """The default output limit reserves a cent."""
    fields = {"model": "m", "messages": [{"role": "user", "content": "Hi"}], "max_tokens": max_tokens, **more}
    return {name: value for name, value in fields.items() if value is not None}


def chat_url(provider):
    return f"{provider.url}/v1/chat/completions"


def billed(provider):
    """What the provider's own log says that it charged."""
    answers = [each.reply for each in provider.requests if each.status == 200]
    return round(sum(answer.usage.output for answer in answers) / 1000, 9)


def program(url, settings, lines):
    """The source of a program that runs `lines` under a budget, with `ask()` for a call of a cent."""
    return f"""
import os, sys, time, everycall, urllib3
def ask(**more):
    urllib3.PoolManager().request("POST", {url!r}, json={json.dumps(body())} | more, retries=False)
with everycall.budget(prices={PRICES!r}, **{settings!r}) as budget:
{lines}
"""
