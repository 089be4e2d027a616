"""Which websockets may carry model calls, judged by their URL alone."""

import re
from collections.abc import Callable
from typing import NamedTuple
from urllib.parse import parse_qsl

from everycall._wire.apis import live, realtime, realtime_session, responses, responses_session
from everycall._wire.routes import Route, bare_path
from everycall._wire.session import Session


class ModelSocket(NamedTuple):
    route: Route
    url: str
    """The URL without the API's own part of the path, which is how `read_request` takes it for `route`."""
    session: Session


class _Kind(NamedTuple):
    path: re.Pattern[str]
    route: Route
    open_session: Callable[[dict[str, str]], Session]
    """Is given the URL's query."""


def _kind(path: str, api: str, open_session: Callable[[dict[str, str]], Session]) -> _Kind:
    return _Kind(re.compile(path), Route(api, "", streaming=True), open_session)


_KINDS = (
    _kind(r"/responses$", responses.API.name, lambda _: responses_session.ResponsesSession()),
    _kind(r"/realtime$", realtime.API.name, realtime_session.RealtimeSession),
    _kind(
        r"/+(ws/[^/]+[./])?BidiGenerateContent(Constrained)?$", live.API.name, lambda _: live.LiveSession()
    ),
)
_UNREAD = re.compile(r"/(live|realtime)(/|$)")


def may_be_unread_api(url: str) -> bool:
    """For a URL that has no reader: whether a provider has a model API there, such as OpenAI's `/live`."""
    return _UNREAD.search(bare_path(url)) is not None


def model_socket(url: str) -> ModelSocket | None:
    """A reader for a connection to this URL, or `None` if it cannot be a model's."""
    address, query = bare_path(url), url.partition("?")[2]
    for kind in _KINDS:
        if found := kind.path.search(address):
            base = address[: found.start()]
            return ModelSocket(kind.route, f"{base}?{query}", kind.open_session(dict(parse_qsl(query))))
    return None
