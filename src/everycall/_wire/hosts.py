"""Which hosts serve models. An address is `host:port`, in lower case, with an IPv6 host in brackets."""

from collections.abc import Mapping
from functools import lru_cache
from urllib.parse import urlsplit

from everycall._records.unrecorded import canonical
from everycall._wire.endpoints import provider_of

_OLLAMA_PORT = 11434
DEFAULT_PORTS = {"http": 80, "ws": 80, "https": 443, "wss": 443}
_BASE_URL_VARIABLES = (
    *("OPENAI_BASE_URL", "OPENAI_API_BASE", "AZURE_OPENAI_ENDPOINT", "AZURE_API_BASE"),
    *("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE", "ANTHROPIC_API_URL"),
    *("ANTHROPIC_BEDROCK_BASE_URL", "ANTHROPIC_VERTEX_BASE_URL", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME"),
    *("GOOGLE_GEMINI_BASE_URL", "GOOGLE_VERTEX_BASE_URL", "GEMINI_API_BASE"),
    *("OLLAMA_HOST", "OLLAMA_API_BASE", "GROQ_BASE_URL", "CO_API_URL", "LITELLM_PROXY_API_BASE"),
)


def address(host: str, port: int) -> str:
    host = host.strip("[]").rstrip(".").lower()
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


@lru_cache(maxsize=256)
def address_of(url: str, bare_port: int = 443) -> str | None:
    """`None` if `url` has no host. `bare_port` is for a host that comes with neither scheme nor port."""
    try:
        parts = urlsplit(url.strip() if "://" in url else f"//{url.strip()}")
        port = parts.port or DEFAULT_PORTS.get(parts.scheme, bare_port)
    except ValueError:
        return None
    return address(parts.hostname, port) if parts.hostname else None


def serves_models(address: str, environment: Mapping[str, str]) -> bool:
    """Whether the address is a provider's, a local Ollama's, or in one of the SDKs' base-URL variables."""
    if _is_well_known(address := canonical(address)):
        return True
    named = (
        address_of(url, _OLLAMA_PORT if name == "OLLAMA_HOST" else 443)
        for name in _BASE_URL_VARIABLES
        if isinstance(url := environment.get(name), str)
    )
    return address in map(canonical, filter(None, named))


@lru_cache(maxsize=256)
def _is_well_known(address: str) -> bool:
    return address == f"localhost:{_OLLAMA_PORT}" or provider_of(address.rpartition(":")[0]) is not None
