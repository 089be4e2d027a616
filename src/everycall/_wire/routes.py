"""Which requests may be model calls, judged by method and path alone.

`match` runs on the calling thread for every HTTP request of the process. A route is only a candidate:
`read_request` sees the body, has the last word, and names the API.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from everycall._loading import Loading

if TYPE_CHECKING:
    from everycall._wire.answers import Writer
    from everycall._wire.api import ErrorFormat
    from everycall._wire.endpoints import Endpoint
    from everycall._wire.fetch import Fetch
    from everycall._wire.framing import Framing


class Candidate(NamedTuple):
    """A request that has matched a route."""

    endpoint: "Endpoint"
    headers: Mapping[str, str]
    fields: Mapping[str, object]
    """The top-level fields of its body."""


@dataclass(frozen=True, slots=True, eq=False)
class Route:
    """One endpoint of an API. APIs may share a suffix; the first in the registry that fits has it."""

    api: str
    suffix: str
    """How the path ends: `/segments`, or Google's `:verb`."""
    prompt_fields: tuple[str, ...] = ()
    """For a suffix that other services use too: a model call's body has one of these fields."""
    _: KW_ONLY
    streaming: bool = False
    """Whether the reply streams when the body does not say."""
    within: str = ""
    unless: str = ""
    """The path must hold `within`, and must not hold `unless`."""
    is_followed: bool = False
    """The path goes on after the suffix, with an id or a model's name."""
    names_model: bool = False
    """The path has the model: after a suffix that is followed, or else between `within` and the suffix."""
    accepts: Callable[[Candidate], bool] | None = None
    errors: "ErrorFormat | None" = None
    framing: "Framing | None" = None
    writer: "Writer | None" = None
    """Where a cloud, or an older version of the API, has errors or replies of its own."""
    fetch: "Fetch | None" = None
    """Set, in place of a suffix, where the request calls no model and only fetches earlier calls' replies."""

    def fits(self, path: str) -> bool:
        has_suffix = f"{self.suffix}/" in path if self.is_followed else path.endswith(self.suffix)
        return has_suffix and self.within in path and not (self.unless and self.unless in path)


_by_last_word: dict[str, list[Route]] = {}
"""The routes by the last word of their suffix, the longest suffix first. The first `match` fills it."""
_followed: list[tuple[str, Route]] = []
"""The routes that a path's last word does not reveal, each after the text that the path must hold."""


def match(method: str, path: str) -> Route | None:
    """The route of a request, if it may be a model call. `path` may still have its query and fragment."""
    if method != "POST" and method != "post":
        return None
    path = bare_path(path)
    last = path.rpartition(":" if ":" in path and ":" in path.rpartition("/")[2] else "/")[2]
    if last in (_by_last_word or _index_routes()):
        for route in _by_last_word[last]:
            if route.fits(path):
                return route
    for text, route in _followed:
        if text in path and route.fits(path):
            return route
    return None


def match_tapped(method: str, path: str) -> Route | None:
    """As `match`, and also the route of a request that may fetch late replies, which only a tap wants."""
    if (route := match(method, path)) is not None:
        return route
    path = bare_path(path)
    for ending, route in _fetch_routes(method.upper()):
        if ending.search(path):
            return route
    return None


def bare_path(path: str) -> str:
    """A path or URL without its query, its fragment and any last slash."""
    if "?" in path:
        path = path.partition("?")[0]
    if "#" in path:
        path = path.partition("#")[0]
    if "%" in path:
        path = with_colons(path)
    return path.rstrip("/")


def with_colons(path: str) -> str:
    return path.replace("%3A", ":").replace("%3a", ":")


def fitting(route: Route, path: str) -> list[Route]:
    """Every route that a path fits, given one of them, in the order in which they are asked."""
    alike = _by_last_word.get(_last_word(route), ())
    return [each for each in alike if each.fits(with_colons(path))] or [route]


def _last_word(route: Route) -> str:
    return route.suffix.replace(":", "/").rpartition("/")[2]


@lru_cache(maxsize=16)
def _fetch_routes(method: str) -> list[tuple[re.Pattern[str], Route]]:
    with Loading():
        from everycall._wire.apis import background, batches

    routes = (*background.ROUTES, *batches.ROUTES)
    return [(route.fetch.path, route) for route in routes if route.fetch and route.fetch.method == method]


def _index_routes() -> dict[str, list[Route]]:
    # The APIs import this module, and they load msgspec, which a tap alone does not need.
    with Loading():
        from everycall._wire.apis.registry import APIS

    index: dict[str, list[Route]] = {}
    routes = [route for api in APIS.values() for route in api.routes]
    for route in sorted(routes, key=lambda route: -len(route.suffix)):
        index.setdefault(_last_word(route), []).append(route)
    _followed[:] = [(f"{route.suffix}/", route) for route in routes if route.is_followed]
    _by_last_word.update(index)
    return index
