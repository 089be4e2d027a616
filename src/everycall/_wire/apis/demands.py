"""The settings with which a request asks for more than one ordinary answer, in any API's spelling."""

from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from everycall._records.jsontext import loads
from everycall._wire.apis.reading import object_in

_NESTED = ("generationConfig", "generation_config")
_ANSWER_COUNTS = ("n", "bestof", "candidatecount")
_USUAL_TIERS = ("auto", "default", "flex", "standard", "standard_only", "on_demand", "global", "unspecified")
_TIERS = ("servicetier", "speed", "inferencegeo", "performanceconfig")
_EXTRAS = {
    "prediction": "a predicted output",
    "websearchoptions": "a web search",
    "searchparameters": "a web search",
    "plugins": "a gateway's plugins",
    "mcpservers": "tools that the provider calls",
    "fallbacks": "other models as fallbacks",
    "models": "other models as fallbacks",
    "prompt": "a prompt that the provider keeps",
}


class Demands(NamedTuple):
    answers: int
    """How many answers are made, each up to the request's output limit."""
    extra: str | None
    """Something that is billed beyond the standard rates for text, in words."""


@lru_cache(maxsize=32)
def read_demands(params: bytes) -> Demands:
    """Read a request's `params`."""
    settings: dict[str, object] = {}
    with suppress(ValueError, RecursionError):
        fields = object_in(loads(params))
        for each in (fields, *(object_in(fields, name) for name in _NESTED)):
            settings |= {name.replace("_", "").lower(): value for name, value in each.items()}
    counts = [count for name in _ANSWER_COUNTS if isinstance(count := settings.get(name), int)]
    return Demands(max([1, *counts]), next(_extras(settings), None))


def _extras(settings: dict[str, object]) -> Iterator[str]:
    yield from (words for name, words in _EXTRAS.items() if settings.get(name) not in (None, []))
    for tier in filter(None, map(settings.get, _TIERS)):
        if any(str(each).lower() not in _USUAL_TIERS for each in object_in(tier).values() or [tier]):
            yield "a dearer tier of service"
    for media in map(settings.get, ("modalities", "responsemodalities")):
        if isinstance(media, list) and any(str(each).lower() != "text" for each in media):
            yield "images or sound in its answer"
