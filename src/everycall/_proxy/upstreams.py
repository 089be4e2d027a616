"""The proxy's upstreams, and the variables that point a program at them."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from yarl import URL

from everycall._runtime import proxies
from everycall._runtime.config import SettingsError


class _Provider(NamedTuple):
    variables: tuple[str, ...]
    """The SDK's own first, then those of LiteLLM, LangChain and LlamaIndex."""
    url: str | None = None
    """`None` where the address depends on the account, so that it is served only if the user names it."""


_PROVIDERS = {
    "openai": _Provider(("OPENAI_BASE_URL", "OPENAI_API_BASE"), "https://api.openai.com/v1"),
    "anthropic": _Provider(
        ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE", "ANTHROPIC_API_URL"), "https://api.anthropic.com"
    ),
    "gemini": _Provider(("GOOGLE_GEMINI_BASE_URL",), "https://generativelanguage.googleapis.com"),
    "azure": _Provider(("AZURE_OPENAI_ENDPOINT", "AZURE_API_BASE")),
    "vertex": _Provider(("GOOGLE_VERTEX_BASE_URL",)),
    "anthropic-vertex": _Provider(("ANTHROPIC_VERTEX_BASE_URL",)),
    "cohere": _Provider(("CO_API_URL",)),
}
_NAME = re.compile(r"[a-z][a-z0-9_-]*")


class Upstream(NamedTuple):
    name: str
    url: URL
    """It may hold credentials, in its user info or its query."""
    variables: tuple[str, ...]
    is_inherited: bool = False
    """The URL is a variable's earlier value, so the program would have used it as it is."""

    def __repr__(self) -> str:
        return f"<Upstream {self.name}>"

    @property
    def base(self) -> str:
        return base_of(self.url)

    @property
    def final_base(self) -> str:
        """Where calls arrive, if the upstream is the proxy of an outer run."""
        return proxies.destination(self.base)

    def target(self, rest: str) -> URL:
        """The URL for what follows `/NAME` in a request, with its spelling kept."""
        # Vercel's SDK, unlike Anthropic's, expects the version to be part of the base URL.
        if self.name == "anthropic" and rest.startswith("/messages"):
            rest = rest if self.is_inherited or self.base.endswith("/v1") else f"/v1{rest}"
        if query := self.url.raw_query_string:
            rest += f"&{query}" if "?" in rest else f"?{query}"
        return URL(self.base + rest, encoded=True)


def base_of(url: URL) -> str:
    """The URL without credentials or a last slash."""
    return str(url.with_user(None).with_query(None).with_fragment(None)).rstrip("/")


def parse_url(text: str, source: str) -> URL:
    """`source` says where the text came from. No message repeats the text, which may hold a credential."""
    try:
        url = URL(text.strip())
    except ValueError:
        url = URL()
    if url.scheme not in ("http", "https") or not url.host or re.search(r"\s", text.strip()):
        raise SettingsError(f"{source} is not a URL. Write it in full, as in https://api.example.com/v1.")
    return url


def provider_of(variable: str) -> str | None:
    return next((name for name, provider in _PROVIDERS.items() if variable in provider.variables), None)


def choose(options: Sequence[str], environment: Mapping[str, str]) -> dict[str, Upstream]:
    """The upstreams by name: from `NAME=URL` options, else the variables, else the providers' own."""
    named = _parse_options(options)
    upstreams: list[Upstream] = []
    for name, provider in _PROVIDERS.items():
        if name in named:
            upstreams.append(Upstream(name, named.pop(name), provider.variables))
        elif inherited := _inherited(name, provider.variables, environment):
            upstreams += inherited
        elif provider.url:
            upstreams.append(Upstream(name, URL(provider.url), provider.variables))
    for name, url in named.items():
        upstreams.append(Upstream(name, url, (f"{name.upper().replace('-', '_')}_BASE_URL",)))
    return {upstream.name: upstream for upstream in upstreams}


def _parse_options(options: Sequence[str]) -> dict[str, URL]:
    named: dict[str, URL] = {}
    for option in options:
        name, has_url, text = option.partition("=")
        name = name.strip().lower()
        if not has_url or not _NAME.fullmatch(name):
            raise SettingsError(
                "--upstream takes NAME=URL, as in openai=https://gateway.example.com/v1. "
                "A name has letters, digits, - and _."
            )
        url = parse_url(text, f"What follows --upstream {name}=")
        if named.setdefault(name, url) != url:
            raise SettingsError(f"--upstream gives two URLs for {name}. Keep one.")
    return named


def _inherited(name: str, variables: tuple[str, ...], environment: Mapping[str, str]) -> list[Upstream]:
    """Variables that disagree each keep their own upstream, since each may have its own key."""
    urls = {
        each: parse_url(environment[each], each) for each in variables if environment.get(each, "").strip()
    }
    if not urls:
        return []
    first = next(iter(urls.values()))
    apart = {each: url for each, url in urls.items() if url != first}
    return [
        Upstream(name, first, tuple(each for each in variables if each not in apart), is_inherited=True),
        *(Upstream(each.lower(), url, (each,), is_inherited=True) for each, url in apart.items()),
    ]


def variables_for(upstreams: Mapping[str, Upstream], proxy_url: str) -> dict[str, str]:
    return {
        variable: f"{proxy_url}/{name}" for name, each in upstreams.items() for variable in each.variables
    }
