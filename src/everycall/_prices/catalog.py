"""Finds a model in the price list, from the host that served it and the names that it went by."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from everycall._prices import price_file
from everycall._prices.price_file import Entry
from everycall._wire.parsed import Request

# Such as `anthropic.claude-…` or `global.amazon.nova-…`.
_BEDROCK_ID = re.compile(r"[a-z][a-z0-9-]*[a-z]\.[a-z]|ai21\.")
_COMPACT_DATE = re.compile(r"-(20\d\d)(\d\d)(\d\d)(?=[-:]|$)")


class ListedModel(NamedTuple):
    provider: str
    """The id of the provider that sends the bill."""
    model: Entry


def find_model(request: Request, names: Sequence[str]) -> ListedModel | None:
    """The first of `names` that has a price on the request's host, or anywhere if that host is unknown."""
    providers = price_file.providers()
    host = _host(providers, request)
    # A Bedrock id says whether the price is global or regional. The reply's plainer name does not.
    for name in sorted(map(_normalised, names), key=lambda name: not _is_bedrock_id(name)):
        sellers = [(host, name)] if host else []
        if host is None or (host.id == "openrouter" and ":" not in name):  # It passes makers' prices on.
            sellers += _likely_makers(providers, name)
        for provider, bare_name in sellers:
            if model := _model_of(provider, bare_name, providers):
                return ListedModel(provider.id, model)
    return None


def models_of_maker(names: Sequence[str]) -> Sequence[Entry]:
    """The listed models of the maker that names its models this way, whether or not it lists this one."""
    for provider in price_file.providers():
        if any(_matches(provider.model_match, _normalised(name)) for name in names):
            models: Sequence[Entry] = provider.models
            return models
    return ()


def _normalised(name: str) -> str:
    name = name.lower().removeprefix("models/")
    return name.rpartition("/")[2] if name.startswith("arn:") else name


def _is_bedrock_id(name: str) -> bool:
    return bool(_BEDROCK_ID.match(name.rpartition("/")[2]))


def _host(providers: Sequence[Entry], request: Request) -> Entry | None:
    by_id = (each for each in providers if each.id == request.provider)
    by_url = (each for each in providers if re.match(each.api_pattern, request.base_url or ""))
    return next(by_id, None) or next(by_url, None)


def _likely_makers(providers: Sequence[Entry], name: str) -> Iterator[tuple[Entry, str]]:
    """An unknown host is a proxy, perhaps one that names models as `maker/model` or as Bedrock does."""
    prefix, _, bare_name = name.rpartition("/")
    named = (prefix, "aws") if _is_bedrock_id(name) else (prefix,)
    yield from ((each, bare_name) for each in providers if each.id in named)
    yield from ((each, bare_name) for each in providers if _matches(each.model_match, bare_name))
    # The makers' own name patterns leave out OpenAI's embedding and audio models.
    yield from ((each, bare_name) for each in providers if each.id == "openai")


def _model_of(provider: Entry, name: str, providers: Sequence[Entry]) -> Entry | None:
    """A provider that resells others' models, as Azure does, is searched first and then they are."""
    resold = [each for id in provider.fallback_model_providers or () for each in providers if each.id == id]
    # Gateways write a model's date without its dashes.
    for spelling in dict.fromkeys((name, _COMPACT_DATE.sub(r"-\1-\2-\3", name))):
        for seller in (provider, *resold):
            for model in seller.models:
                if _matches(model.match, spelling):
                    return model
    return None


def _matches(clause: Entry | None, name: str) -> bool:
    """Whether a lower-case name fits one of the list's name patterns."""
    match vars(clause) if clause else {}:
        case {"equals": str(text)}:
            return name == text.lower()
        case {"or_": clauses}:
            return any(_matches(each, name) for each in clauses)
        case {"and_": clauses}:
            return all(_matches(each, name) for each in clauses)
        case {"starts_with": text}:
            return name.startswith(text.lower())
        case {"ends_with": text}:
            return name.endswith(text.lower())
        case {"contains": text}:
            return text.lower() in name
        case {"regex": pattern}:
            return bool(re.search(pattern, name))
    return False
