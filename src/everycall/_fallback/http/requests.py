"""Builds each leg's request from the untouched original.

- A leg's own key, and its client's headers, go to that leg alone.
- The credentials and account headers that the SDK put on the request belong to the address that the SDK
  sent it to. A leg gets them only if it is at that address and on that account.
"""

import re
from collections.abc import Sequence
from typing import Any

from msgspec import structs

from everycall._fallback.clients import credentials, is_stainless, own_headers
from everycall._fallback.http import httpx
from everycall._fallback.http.addresses import Address
from everycall._fallback.legs import Leg, model_label
from everycall._records.redaction import credentials_in, is_credential_header
from everycall._wire.apis.fields import with_model
from everycall._wire.apis.registry import api_named
from everycall._wire.parsed import Request
from everycall._wire.routes import Route

_KEY_HEADERS = ("authorization", "x-api-key", "api-key", "x-goog-api-key")
_ACCOUNT_HEADER = re.compile(r"organi[sz]ation|project|workspace|tenant|account|\Ax-amz-")
_PER_REQUEST_HEADER = re.compile(
    r"x-stainless-|accept\Z|content-type\Z|user-agent\Z|anthropic-(?:version|beta)"
)


class ModelRequest:
    """A request that an SDK sent to a model's endpoint, with its body read."""

    def __init__(
        self, request: httpx.Request, route: Route, parsed: Request, legs: Sequence[Leg[Any]]
    ) -> None:
        self._request, self._legs = request, legs
        self._address = Address(request.url, route)
        self.model = self._address.model or parsed.model or ""
        self.parsed = structs.replace(parsed, model=self.model)

    def to(self, leg: Leg[Any]) -> httpx.Request:
        original = self._request
        base, own = _base(leg), _own_headers(leg)
        model = self.model if leg.model is None else model_label(leg)
        key = None if own else _key(leg)
        own_keys = (
            [key] if key else credentials_in("", {name: own[name] for name in _KEY_HEADERS if name in own})
        )
        sent_keys = credentials_in(str(original.url), original.headers)
        is_home = self._address.is_under(base)
        is_same_key = not own_keys or not set(own_keys).isdisjoint(sent_keys)
        # Where the key differs, the SDK's is a placeholder, and its other headers are for the first leg.
        is_same_account = is_home and (is_same_key or leg is self._legs[0])

        headers = httpx.Headers(original.headers)
        foreign = (
            [] if is_home and is_same_key else self._keys_of_others(own_keys, sent_keys, is_same_account)
        )
        for name, value in original.headers.items():
            is_private = is_credential_header(name) or _ACCOUNT_HEADER.search(name)
            if (
                name in ("host", "content-length", "transfer-encoding")
                or (is_private and not is_same_account)
                or (name in _KEY_HEADERS and not is_same_key)
                or any(each == value or (len(each) >= 8 and each in value) for each in foreign)
            ):
                del headers[name]
        headers.update(own)
        if key and not (is_home and is_same_key):
            headers.update(self._key_headers(key, base, is_home))
        return httpx.Request(
            original.method,
            self._address.at(base, model, keep_credentials=is_home and is_same_key),
            headers=headers,
            content=self._body(model),
            extensions=original.extensions,
        )

    def is_home(self, leg: Leg[Any]) -> bool:
        return self._address.is_under(_base(leg))

    def _keys_of_others(self, own: list[str], sent: list[str], is_same_account: bool) -> set[str]:
        keys = {key for leg in self._legs for key in credentials(leg)}
        return (keys if is_same_account else keys.union(sent)).difference(own, [""])

    def _key_headers(self, key: str, base: httpx.URL | None, is_home: bool) -> dict[str, str]:
        """The key, in the header that the SDK used for its own, or else in the API's usual one."""
        names = [name for name in _KEY_HEADERS if name in self._request.headers]
        if "api-key" in names and not is_home and not self._address.is_azure(base):
            names.append("authorization")
        if not names:
            names = [api_named(self.parsed.api).key_header]
        return {name: f"Bearer {key}" if name == "authorization" else key for name in names}

    def _body(self, model: str) -> bytes:
        content = self._request.content
        return content if model == self.model else with_model(content, model, add=not self._address.model)


def _base(leg: Leg[Any]) -> httpx.URL | None:
    if not is_stainless(leg.client):
        given = leg.base_url or getattr(leg.client, "base_url", None)
        return httpx.URL(str(given)) if given else None
    query = {name: value for name, value in leg.client.default_query.items() if isinstance(value, str)}
    url = httpx.URL(str(leg.client.base_url))
    return url.copy_merge_params(query) if query else url


def _key(leg: Leg[Any]) -> str | None:
    key = leg.api_key or getattr(leg.client, "api_key", None)
    return key if isinstance(key, str) else None


def _own_headers(leg: Leg[Any]) -> dict[str, str]:
    if not is_stainless(leg.client):
        return {}
    return {
        name: value for name, value in own_headers(leg.client).items() if not _PER_REQUEST_HEADER.match(name)
    }


def check_legs(legs: Sequence[Leg[Any]]) -> None:
    for leg in legs:
        if leg.client is not None and _base(leg) is None and _key(leg) is None:
            raise ValueError(
                f"The HTTP clients cannot tell where leg {leg.name!r} is from its "
                f"{type(leg.client).__name__}. Give the leg a `base_url` and an `api_key`."
            )
