"""How each maker's models cache a prompt. docs/reference/explain.md shows this table, and names its sources.

A rule goes by the model's name, since gateways and clouds pass the maker's cache on. Where sources disagree
about a minimum, the table has the larger one, which cannot make a false finding.
"""

import re
from functools import lru_cache
from math import inf
from typing import NamedTuple

from everycall._analysis.prompts import Prompt

_SECONDS = {"s": 1, "m": 60, "h": 3600}
_DURATION = re.compile(r"(\d{1,6})([smh])")


class CacheRule(NamedTuple):
    min_tokens: int
    """A shorter prefix is not cached."""
    lifetime_s: float
    """How long a prefix can be counted on after its last use, unless the request asks for longer."""
    needs_markers: bool = False
    to_request: str = ""
    """How to ask for caching, as advice."""
    to_keep_longer: str = "Make the calls closer together."
    is_documented: bool = True


_CLAUDE = CacheRule(
    1024,
    300,
    needs_markers=True,
    to_request='Add cache_control={"type": "ephemeral"} to the request or its last message '
    "(in Bedrock's Converse, a cachePoint block).",
    to_keep_longer='For pauses of up to an hour, give the cache markers "ttl": "1h", at a dearer write.',
)
_GPT = CacheRule(
    1024,
    300,
    to_request="Put a prompt_cache_breakpoint on the last message, or leave the explicit cache mode.",
    to_keep_longer='Set prompt_cache_retention="24h" where the model has it, or pause for less.',
)
_GEMINI = CacheRule(
    4096, 300, to_keep_longer="Put the lasting part of the prompt in an explicit cache (cachedContent)."
)
_ANY_OTHER = CacheRule(4096, inf, is_documented=False)

_RULES = {
    r"claude-(opus-4[-.][5-7](?!\d)|haiku-4|mythos-preview)": _CLAUDE._replace(min_tokens=4096),
    r"claude-(3([-.]5)?-haiku|sonnet-4[-.]6)": _CLAUDE._replace(min_tokens=2048),
    r"claude-(opus|fable|mythos)-5": _CLAUDE._replace(min_tokens=512),
    r"claude-(?!2|instant|v2|3-sonnet)": _CLAUDE,
    r"gpt-(5\.([6-9]|\d\d)|[6-9])": _GPT._replace(
        lifetime_s=1800, to_keep_longer="Ask for a longer prompt_cache_options.ttl where the API has one."
    ),
    r"gpt-5\.5": _GPT._replace(
        min_tokens=2048, lifetime_s=86_400, to_keep_longer="Make the calls closer together."
    ),
    r"gpt-(4o(?!-2024-05)|4\.[15]|5)|(^|/)o[134]($|-)": _GPT,
    r"gemini-2\.5": _GEMINI._replace(min_tokens=2048),
    r"gemini-[3-9]": _GEMINI,
}
"""By a pattern that is searched for in the model's name. The first that is found applies."""


def rule_for(model: str, prompt: Prompt) -> CacheRule:
    """The model's rule, with the lifetime and the mode that this prompt asks for."""
    rule, settings = _rule_of_model(model), prompt.settings
    markers = prompt.markers if rule.needs_markers else ()
    # The last marker covers the most, and no marker may outlive an earlier one.
    asked = _DURATION.fullmatch((markers[-1].ttl if markers else settings.cache_ttl) or "")
    return rule._replace(
        lifetime_s=int(asked[1]) * _SECONDS[asked[2]] if asked else rule.lifetime_s,
        needs_markers=rule.needs_markers or settings.caches_only_marked,
    )


@lru_cache(maxsize=256)
def _rule_of_model(model: str) -> CacheRule:
    return next((rule for name, rule in _RULES.items() if re.search(name, model.lower())), _ANY_OTHER)
