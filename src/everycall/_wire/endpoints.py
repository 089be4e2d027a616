"""What a URL says about a call: its provider, its base and, for some APIs, its model."""

import re
from functools import lru_cache
from urllib.parse import unquote

from msgspec import Struct

from everycall._wire.routes import Route, fitting, with_colons

# A pattern matches a whole host or any subdomain of it. The names are genai-prices' where it has one.
_HOSTS = {
    "openai": r"api\.openai\.com",
    "anthropic": r"api\.anthropic\.com|claude\.googleapis\.com",
    "google": r"(generativelanguage|([\w-]+-)?aiplatform(\.[\w-]+\.rep)?)(\.mtls)?\.googleapis\.com",
    "aws": r"bedrock-(runtime|agent-runtime|mantle)[\w.-]*\.(amazonaws\.com(\.cn)?|api\.aws)",
    "azure": r"(openai|cognitiveservices|(services|models|inference)\.ai)\.azure\.(com|us|cn)",
    "arcee": r"api\.arcee\.ai",
    "avian": r"api\.avian\.io",
    "baseten": r"inference\.baseten\.co",
    "cerebras": r"api\.cerebras\.ai",
    "cohere": r"api\.cohere\.(ai|com)",
    "databricks": r"(cloud|gcp)\.databricks\.com|azuredatabricks\.net",
    "deepseek": r"api\.deepseek\.com",
    "doubleword": r"api\.doubleword\.ai",
    "fireworks": r"api\.fireworks\.ai",
    "github-copilot": r"githubcopilot\.com",
    "groq": r"api\.groq\.com",
    "huggingface": r"router\.huggingface\.co",
    "meta": r"api\.meta\.ai",
    "minimax": r"api\.minimaxi?\.(com|io)",
    "mistral": r"(api|codestral)\.mistral\.ai",
    "moonshotai": r"api\.moonshot\.(ai|cn)",
    "novita": r"api\.novita\.ai",
    "openrouter": r"openrouter\.ai",
    "ovhcloud": r"ai\.cloud\.ovh\.net",
    "perplexity": r"api\.perplexity\.ai",
    "together": r"api\.together\.(xyz|ai)",
    "voyageai": r"api\.voyageai\.com",
    "x-ai": r"api\.x\.ai",
    "zai": r"api\.z\.ai",
    "zhipuai": r"open\.bigmodel\.cn",
}
_LONGEST_HOST = 253
_URL = re.compile(r"([A-Za-z][\w+.-]*://)?(?:[^/]*@)?([^/]*)(.*)", re.DOTALL)
_GOOGLE_MODEL = re.compile(r"(.*?)/(?:models/|(?=tunedModels/|endpoints/))(.+):\w+", re.DOTALL)


class Endpoint(Struct, frozen=True, gc=False):
    routes: list[Route]
    """Those that the path fits, in the order in which they are asked."""
    provider: str | None
    well_known: bool
    """Whether the host is a model provider's."""
    base_url: str
    model: str | None


@lru_cache(maxsize=512)
def locate(route: Route, url: str) -> Endpoint:
    """Give the URL without its query, which can hold a key and differ on each call."""
    parts = _URL.match(url.partition("#")[0].encode("utf-8", "replace").decode())
    scheme, authority, path = parts.groups("") if parts else ("", "", "")
    host = re.sub(r":\d*$", "", authority).strip("[]").rstrip(".").lower()
    provider = provider_of(host)
    base, model = _split_path(route, path.rstrip("/"))
    routes = fitting(route, path.rstrip("/"))
    return Endpoint(routes, provider or host or None, provider is not None, scheme + authority + base, model)


def provider_of(host: str) -> str | None:
    if len(host) > _LONGEST_HOST:
        return None
    return next((name for name, hosts in _HOSTS.items() if re.search(rf"(^|\.)({hosts})$", host)), None)


def _split_path(route: Route, path: str) -> tuple[str, str | None]:
    """The path before the API's own part, and the model if the path names one."""
    if route.suffix.startswith(":"):
        found = _GOOGLE_MODEL.fullmatch(with_colons(path))
        return (found[1], unquote(found[2])) if found else (path.rpartition("/")[0], None)
    if route.is_followed:
        base, _, rest = path.rpartition(f"{route.suffix}/")
        return base, unquote(rest) if route.names_model else None
    base = path.removesuffix(route.suffix)
    if route.names_model:
        base, _, model = base.partition(route.within)
        return base, unquote(model) or None
    return base, unquote(base.partition("/openai/deployments/")[2]) or None
