"""Every API that everycall knows. Where two claim one route or one SDK object, the first has it."""

from everycall._wire.api import Api
from everycall._wire.apis import (
    chat,
    cohere_chat,
    cohere_embed,
    converse,
    embeddings,
    gemini,
    interactions,
    invoke,
    live,
    messages,
    ollama,
    ollama_embed,
    other,
    realtime,
    rerank,
    responses,
)

APIS: dict[str, Api] = {
    api.name: api
    for api in (
        chat.API,
        responses.API,
        embeddings.API,
        messages.API,
        converse.API,
        invoke.API,
        gemini.API,
        interactions.API,
        ollama.API,
        ollama_embed.API,
        cohere_chat.API,
        cohere_embed.API,
        rerank.API,
        realtime.API,
        live.API,
        other.API,
    )
}

HISTORY_FIELDS = tuple(dict.fromkeys(api.history_field for api in APIS.values()))


def api_named(name: str) -> Api:
    """The API of an attempt. A name that this version does not know is read as `other`."""
    return APIS.get(name, other.API)
