"""Moves a model request's URL to a leg's address and model."""

import re
from urllib.parse import quote, unquote

from everycall._fallback.http import httpx
from everycall._records.redaction import credentials_in
from everycall._wire.routes import MESSAGES, Route

_VERSION = r"/v\d+(?:(?:alpha|beta)\d*)?"
# Each splits a path into the base, a root that the SDK adds unless its base has it, and the endpoint.
_GOOGLE = re.compile(
    rf"(?P<base>.*?)(?P<root>(?:{_VERSION})?(?:/projects/[^/]+/locations/[^/]+)?(?:/publishers/[^/]+)?)"
    r"(?P<before>/(?:models|tunedModels|endpoints)/)(?P<model>[^/]+)(?P<after>(?::|%3[Aa])\w+)/?"
)
_BEDROCK = re.compile(r"(?P<base>.*?)(?P<root>)(?P<before>/model/)(?P<model>.+)(?P<after>/[\w-]+)/?")
_AZURE = re.compile(r"(?P<base>.*)/deployments/(?P<model>[^/]+)")


class Address:
    """A request's URL, split where the SDK's `base_url` ends."""

    def __init__(self, url: httpx.URL, route: Route) -> None:
        self._url = url
        path = _path(url)
        self._root = self._before = self._model = ""
        self._is_deployment = False
        pattern = _GOOGLE if route.suffix.startswith(":") else _BEDROCK
        if (pattern is _GOOGLE or "/converse" in route.suffix or "/invoke" in route.suffix) and (
            found := pattern.fullmatch(path)
        ):
            self._base, self._root, self._before, self._model, self._after = found.groups()
            return
        self._base, self._after = path[: -len(route.suffix)], path[-len(route.suffix) :]
        if found := _AZURE.fullmatch(self._base):
            self._base, self._model = found.groups()
            self._before, self._is_deployment = "/deployments/", True
        elif route.api is MESSAGES and self._base.endswith("/v1"):
            self._base, self._root = self._base.removesuffix("/v1"), "/v1"

    @property
    def model(self) -> str:
        """The model that the path names, if it does."""
        return unquote(self._model)

    def is_under(self, base: httpx.URL | None) -> bool:
        """Whether the SDK addressed the request to this very base, so that its credentials belong there."""
        if base is None:
            return True
        same_origin = (base.scheme, base.host, base.port) == (
            self._url.scheme,
            self._url.host,
            self._url.port,
        )
        inner = self._base + self._root + self._before + self._model
        return (
            same_origin and f"{inner}/".startswith(f"{_path(base)}/") and len(_path(base)) >= len(self._base)
        )

    def at(self, base: httpx.URL | None, model: str, keep_credentials: bool) -> httpx.URL:
        """The URL on a leg. `model` is the one that the leg is asked for."""
        is_home = self.is_under(base)
        pairs = [
            (name, value)
            for name, value in self._url.params.multi_items()
            if keep_credentials or not credentials_in(f"?{quote(name)}=x", {})
        ]
        home = self._url if base is None or (is_home and keep_credentials and not base.userinfo) else base
        start = self._base if base is None else _path(base)
        if base is not None:
            pairs = [pair for pair in pairs if pair[0] not in base.params] + base.params.multi_items()
            if self._is_deployment and not is_home and not is_azure(base):
                pairs = [pair for pair in pairs if pair[0] != "api-version"]
        path = start + self._endpoint(start, base, model, "api-version" in dict(pairs))
        unchanged = pairs == self._url.params.multi_items()
        query = self._url.query if unchanged else str(httpx.QueryParams(tuple(pairs))).encode()
        userinfo = home.userinfo if home is base or keep_credentials else b""
        return home.copy_with(raw_path=path.encode() + (b"?" + query if query else b""), userinfo=userinfo)

    def _endpoint(self, start: str, base: httpx.URL | None, model: str, has_api_version: bool) -> str:
        if self._before and not self._is_deployment:
            name = self._model if model == self.model else quote(model.removeprefix("models/"), safe="@:")
            return _rest_of(self._root, start) + self._before + name + self._after
        if self._is_deployment:
            wanted = start == self._base or (
                base is not None and start.endswith("/openai") and is_azure(base)
            )
        else:
            wanted = start == "/openai" != self._base and has_api_version and self._after != "/responses"
        deployment = f"/deployments/{quote(model, safe='')}" if wanted else ""
        return _rest_of(self._root, start) + deployment + self._after


def is_azure(base: httpx.URL) -> bool:
    path = _path(base)
    return (
        path == "/openai" or "/deployments/" in path or "api-version" in base.params or "azure" in base.host
    )


def _path(url: httpx.URL) -> str:
    return url.raw_path.decode("ascii").partition("?")[0].rstrip("/")


def _rest_of(root: str, base: str) -> str:
    """The part of an SDK's root, such as `/v1`, that a leg's base does not give itself."""
    for last in (r"/publishers/[^/]+", r"/locations/[^/]+", _VERSION):
        if re.search(rf"{last}\Z", base):
            return re.sub(rf"\A.*?{last}", "", root)
    return root
