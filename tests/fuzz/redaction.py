"""Redaction. An input is JSON in which `@` and `#` stand for keys."""

from contextlib import nullcontext

from tests.fuzz import exchanges
from tests.wire import invariants, samples

_SECRETS = {"a": ["@", {"#": "x@y"}], "headers": {"key": "@"}, "b": {"type": "base64", "data": "AAAA"}}


def seeds():
    return [samples.encode(each) for each in (_SECRETS, exchanges.CHAT, exchanges.GEMINI)]


def checking():
    return nullcontext(invariants.check_redaction)
