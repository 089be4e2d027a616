"""Moves a model request's URL to a leg's address and model."""

import re
from urllib.parse import quote, unquote

from everycall._fallback.http import httpx
from everycall._records.redaction import credentials_in
from everycall._wire.routes import Route

_VERSION = r"/v\d+(?:(?:alpha|beta)\d*)?"
_AZURE = "/deployments/"
# Each splits a path into five: the SDK's base, a root that the SDK adds to it, and the endpoint's parts
# before, at and after the model.
_MODEL_IN_PATH = [
    re.compile(
        rf"(.*?)((?:{_VERSION})?(?:/projects/[^/]+/locations/[^/]+)?(?:/publishers/[^/]+)?)"
        r"(/(?:models|tunedModels|endpoints)/)([^/]+)((?::|%3[Aa])\w+)"
    ),
    re.compile(r"(.*?)()(/model/)(.+)(/(?:converse|invoke)[\w-]*)"),
    re.compile(rf"(.*)()({_AZURE})([^/]+)(/.+)"),
    re.compile(r"(.*)(/v1)()()(/messages)"),
]


class Address:
    """A request's URL, split where the SDK's `base_url` ends."""

    def __init__(self, url: httpx.URL, route: Route) -> None:
        self._url = url
        path = _path(url)
        found = next(filter(None, (pattern.fullmatch(path) for pattern in _MODEL_IN_PATH)), None)
        parts = found.groups() if found else (path.removesuffix(route.suffix), "", "", "", route.suffix)
        self._base, self._root, self._before, self._model, self._after = parts
        self.model = unquote(self._model)
        """The model that the path names, if it does."""

    def is_under(self, base: httpx.URL | None) -> bool:
        """Whether the SDK addressed the request to this very base, so that its credentials belong there."""
        if base is None:
            return True
        if (base.scheme, base.netloc) != (self._url.scheme, self._url.netloc):
            return False
        start = self._start(base)
        return start.startswith(self._base) and _path(self._url).startswith(f"{start}/")

    def is_azure(self, base: httpx.URL | None) -> bool:
        """Whether a leg takes Azure's form of request: a deployment, an `api-version` and an `api-key`."""
        if base is None:
            return self._before == _AZURE
        start = self._start(base)
        return (
            _AZURE in start
            or "api-version" in base.params
            or (self._before == _AZURE and start in (self._base, "/openai"))
        )

    def at(self, base: httpx.URL | None, model: str, keep_credentials: bool) -> httpx.URL:
        """The URL on a leg. `model` is the one that the leg is asked for."""
        home = self._url if base is None else base
        query = self._query(base, keep_credentials)
        path = self._start(base) + self._endpoint(base, model)
        userinfo = (base and base.userinfo) or (self._url.userinfo if keep_credentials else b"")
        return home.copy_with(raw_path=path.encode() + (query and b"?" + query), userinfo=userinfo)

    def _start(self, base: httpx.URL | None) -> str:
        # Azure's users know their endpoint without the "/openai" that the SDK adds.
        if base is None or (self._before == _AZURE and not _path(base)):
            return self._base
        return _path(base)

    def _endpoint(self, base: httpx.URL | None, model: str) -> str:
        start = self._start(base)
        name = self._model if model == self.model else quote(model.removeprefix("models/"), safe="@:")
        if self._before not in ("", _AZURE):
            return _rest_of(self._root, start) + self._before + name + self._after
        takes_deployment = self._before or (start.endswith("/openai") and self._after != "/responses")
        if self.is_azure(base) and takes_deployment and _AZURE not in start:
            return _AZURE + name + self._after
        return _rest_of(self._root, start) + self._after

    def _query(self, base: httpx.URL | None, keep_credentials: bool) -> bytes:
        sent = self._url.params.multi_items()
        own = [] if base is None else base.params.multi_items()
        dropped = set(dict(own))
        if self._before == _AZURE and not self.is_azure(base):
            dropped.add("api-version")
        if not keep_credentials:
            dropped.update(name for name, _ in sent if credentials_in(f"?{quote(name)}=x", {}))
        pairs = [pair for pair in sent if pair[0] not in dropped] + own
        return self._url.query if pairs == sent else str(httpx.QueryParams(tuple(pairs))).encode()


def _path(url: httpx.URL) -> str:
    return url.raw_path.decode("ascii").partition("?")[0].rstrip("/")


def _rest_of(root: str, base: str) -> str:
    """The part of an SDK's root, such as `/v1`, that a leg's base does not give itself."""
    for last in (r"/publishers/[^/]+", r"/locations/[^/]+", _VERSION):
        if re.search(rf"{last}\Z", base):
            return re.sub(rf"\A.*?{last}", "", root)
    return root
