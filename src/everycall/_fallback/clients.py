"""What must be known of SDK clients: how to turn their retries off, and where they keep their keys.

No SDK is imported. google-genai, botocore and cohere have no public way to copy a client, so this is
the one module that touches their private names; where those have changed, the client is used as it is.
"""

import logging
import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from inspect import isfunction
from typing import Any

from everycall._fallback.legs import Leg
from everycall._records.redaction import credentials_in

log = logging.getLogger("everycall.fallback")

_KEY_ATTRIBUTES = ("api_key", "auth_token", "access_key", "secret_key", "token", "aws_secret_key", "_token")
_GENAI_INTERACTIONS = ("_interactions", "_nextgen_client_instance")
_NO_AZURE_KEY = "<missing API key>"


def without_retries(leg: Leg[Any]) -> Any:
    """A copy of the leg's client that sends each request once, and shares the original's connections."""
    client = leg.client
    packages = {kind.__module__.partition(".")[0] for kind in type(client).__mro__}
    try:
        if is_stainless(client):
            given = {"base_url": leg.base_url, "api_key": leg.api_key}
            return _stainless(client, max_retries=0, **{name: it for name, it in given.items() if it})
        if "botocore" in packages and "_endpoint" in vars(client):
            return _botocore(client)
        if "google" in packages and "_api_client" in vars(client):
            return _genai(client)
        if "cohere" in packages and "_client_wrapper" in vars(client):
            return _cohere(client)
    except Exception as error:
        log.warning(
            "The retries of this %s could not be turned off (%s), so it may repeat requests. "
            "Turn them off where you make the client.",
            type(client).__name__,
            type(error).__name__,
        )
    return client


def is_stainless(client: object) -> bool:
    """Whether this is a client of openai, anthropic or another SDK from the same generator."""
    return hasattr(type(client), "with_options") and isinstance(getattr(client, "max_retries", None), int)


def own_headers(client: Any) -> dict[str, str]:
    """The headers that such a client adds to each request."""
    headers = {**client.auth_headers, **client.default_headers}
    own = {name.lower(): value for name, value in headers.items() if isinstance(value, str)}
    # In openai 1.x, an Azure client lists its key as a bearer token, and adds the real header as it sends.
    if "_azure_ad_token" in vars(client) and own.get("authorization") == f"Bearer {client.api_key}":
        del own["authorization"]
        if token := vars(client)["_azure_ad_token"]:
            own["authorization"] = f"Bearer {token}"
        elif client.api_key != _NO_AZURE_KEY:
            own["api-key"] = client.api_key
    return own


def credentials(leg: Leg[Any]) -> list[str]:
    """Every credential that the leg or its client is known to hold just now."""
    found = [leg.api_key or "", *credentials_in(leg.base_url or "", {})]
    for path in ((), ("_api_client",), ("_client_wrapper",), ("_request_signer", "_credentials")):
        # A client may be any object, and a property of the user's may raise anything.
        with suppress(Exception):
            holder = leg.client
            for name in path:
                holder = vars(holder)[name]
            # Private holders are read without their properties, which may refresh over the network.
            read = vars(holder).get if path else lambda name: getattr(leg.client, name, None)
            found += [key for name in _KEY_ATTRIBUTES if isinstance(key := read(name), str)]
    with suppress(Exception):
        headers = own_headers(leg.client) if is_stainless(leg.client) else getattr(leg.client, "headers", {})
        url = str(getattr(leg.client, "base_url", ""))
        found += credentials_in(url, headers if isinstance(headers, Mapping) else {})
    return [key for key in found if key]


def _stainless(client: Any, **options: Any) -> Any:
    try:
        return client.with_options(**options)
    except TypeError:  # It calls the constructor, and a subclass's may take other arguments.
        copy = _borrow(client)
    for name in vars(client):
        # The cached resources, such as `chat`, send through the client that made them.
        if isinstance(getattr(type(client), name, None), cached_property):
            del vars(copy)[name]
    for name, value in options.items():
        setattr(copy, name, value)
    return copy


def _botocore(client: Any) -> Any:
    endpoint = _borrow(vars(client)["_endpoint"], _needs_retry=lambda *_, **__: False)
    return _borrow(client, _endpoint=endpoint)


def _genai(client: Any) -> Any:
    api = vars(client)["_api_client"]
    old = vars(api)
    # Having options at all also stops the one retry that the SDK adds by itself over aiohttp.
    once = sys.modules["google.genai.types"].HttpRetryOptions(attempts=1)
    quiet = _borrow(
        api,
        _http_options=old["_http_options"].model_copy(update={"retry_options": once}),
        _retry=old["_retry"].copy(stop=lambda _: True),
        _async_retry=old["_async_retry"].copy(stop=lambda _: True),
    )

    def rebound(holder: Any) -> Any:
        parts = {
            name: rebound(part)
            for name, part in vars(holder).items()
            if getattr(part, "__dict__", {}).get("_api_client") is api
        }
        # These are made on first use, with the retries that the options then give.
        unmade = {name: None for name in _GENAI_INTERACTIONS if name in vars(holder)}
        return _borrow(holder, **(parts | unmade), _api_client=quiet)

    return rebound(client)


def _cohere(client: Any) -> Any:
    wrapper = vars(client)["_client_wrapper"]
    quiet = _borrow(wrapper, httpx_client=_borrow(wrapper.httpx_client, base_max_retries=0))

    def rebound(holder: Any) -> Any:
        parts = {
            name: quiet if part is wrapper else rebound(part)
            for name, part in vars(holder).items()
            if type(part).__module__.startswith("cohere.")
        }
        copy = _borrow(holder, **parts)
        for name in vars(holder):
            # The client wraps some of its methods in checks, which would call the original.
            if isfunction(getattr(type(holder), name, None)):
                del vars(copy)[name]
        return copy

    return rebound(client)


def _borrow(original: Any, **changes: Any) -> Any:
    """A shallow copy that keeps the original alive, and leaves the original to close what they share."""
    kind = type(original)
    for name in changes:
        getattr(original, name)
    if hasattr(kind, "__del__"):
        kind = type(kind.__name__, (kind,), {"__del__": lambda _: None, "__module__": kind.__module__})
    copy = object.__new__(kind)
    vars(copy).update(vars(original), **changes, _everycall_original=original)
    return copy
