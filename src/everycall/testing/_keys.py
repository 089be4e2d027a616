"""Placeholder keys, since most SDKs refuse to make a client without one, even where nothing will be sent."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

from everycall._wire import routes
from everycall._wire.endpoints import provider_of
from everycall.testing._file import Asked

_PLACEHOLDER = "everycall-placeholder-0"
# By a provider's name, which is also how the names of its APIs begin. The first variable is the one to set,
# unless any of them has a value.
_VARIABLES = {
    "openai": ("OPENAI_API_KEY",),
    "anthropic": ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
    "gemini": ("GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_GENAI_USE_VERTEXAI"),
    "cohere": ("CO_API_KEY",),
    "azure": ("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"),
    "cerebras": ("CEREBRAS_API_KEY",),
    "deepseek": ("DEEPSEEK_API_KEY",),
    "fireworks": ("FIREWORKS_API_KEY",),
    "groq": ("GROQ_API_KEY",),
    "mistral": ("MISTRAL_API_KEY",),
    "openrouter": ("OPENROUTER_API_KEY",),
    "together": ("TOGETHER_API_KEY",),
    "x-ai": ("XAI_API_KEY",),
}
_OF_THE_MAIN_SDKS = ("openai", "anthropic", "gemini", "cohere")


@contextmanager
def placeholder_keys(requests: Iterable[Asked] = ()) -> Iterator[None]:
    """Set the missing keys of the providers that `requests` went to or, with none, of the main SDKs.

    No more are set, since a program may choose its provider by the keys that it finds.
    """
    providers = {provider for asked in requests for provider in _providers(asked)} or _OF_THE_MAIN_SDKS
    wanted = [names for provider, names in _VARIABLES.items() if provider in providers]
    before = {names[0]: os.environ.get(names[0]) for names in wanted if not any(map(os.environ.get, names))}
    os.environ.update(dict.fromkeys(before, _PLACEHOLDER))
    try:
        yield
    finally:
        for name, value in before.items():
            if os.environ.get(name) == _PLACEHOLDER:
                del os.environ[name]
                os.environ.update({} if value is None else {name: value})


def _providers(asked: Asked) -> tuple[str, str]:
    """Whose host it is, and whose API."""
    route = routes.match("POST", asked.url)
    api = asked.api or (route.api if route else "")
    return provider_of(urlsplit(asked.url).hostname or "") or "", api.partition(".")[0]
