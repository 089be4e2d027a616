"""Which of the installed clients the taps cover. Reads package metadata, and imports none of them."""

import platform
from importlib import metadata
from typing import NamedTuple


class Client(NamedTuple):
    name: str
    version: str | None
    """`None` if it is not installed."""
    covered: bool
    note: str


# Distribution, whether it is covered, note.
_CLIENTS = (
    ("httpx2", True, "sync and async, any transport"),
    ("httpx", True, "sync and async, any transport"),
    ("aiohttp", True, "HTTP requests and websockets"),
    ("urllib3", True, "each of its own retries and redirects is an attempt"),
    ("websockets", True, "sync, asyncio, trio and legacy clients"),
    ("requests", True, "through urllib3"),
    ("botocore", True, "through urllib3; not Bedrock's bidirectional streams"),
    ("aiobotocore", True, "through aiohttp"),
    ("openai", True, "through httpx or aiohttp; Responses and Realtime through websockets"),
    ("anthropic", True, "through httpx or aiohttp, also on Vertex and Bedrock"),
    ("google-genai", True, "through httpx, aiohttp or requests; the Live API through websockets"),
    ("litellm", True, "through httpx or aiohttp"),
    ("dspy", True, "through its own engine, or LiteLLM"),
    ("grpcio", False, "gRPC is not seen"),
    ("google-cloud-aiplatform", False, 'uses gRPC unless api_transport="rest"'),
    ("google-generativeai", False, 'uses gRPC unless transport="rest"'),
    ("xai-sdk", False, "uses gRPC"),
    ("websocket-client", False, "is not tapped; the websockets library is"),
    ("curl-cffi", False, "sends through libcurl"),
    ("pycurl", False, "sends through libcurl"),
    ("httplib2", True, "through http.client"),
    ("niquests", False, "sends through its own fork of urllib3"),
)


def survey() -> list[Client]:
    """One row for each client that we know of, installed or not."""
    built_in = Client("http.client", platform.python_version(), True, "also urllib.request")
    return [built_in, *(Client(name, _version(name), covered, note) for name, covered, note in _CLIENTS)]


def _version(name: str) -> str | None:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None
