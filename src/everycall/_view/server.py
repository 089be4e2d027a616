"""Serves the viewer. This is the only module that needs the `view` extra.

- It only reads: any method but GET and HEAD is refused.
- It answers only to a loopback name in the Host header, so a web page cannot reach it by pointing its
  own domain at 127.0.0.1. Any port will do, for the sake of SSH tunnels.
"""

import re
from collections.abc import Mapping
from contextlib import suppress

import uvicorn
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import request_response
from starlette.types import ASGIApp

from everycall._records.jsontext import dumps
from everycall._store.errors import BadQuestion, Missing, StoreError
from everycall._store.location import Where, locate
from everycall._store.queries import Queries, open_queries
from everycall._view.answers import ABOUT_ONE_RUN, ROUTES, NotFound, before_any_run
from everycall._view.page import build_page
from everycall._view.payloads import Json

_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]{1,5})?", re.IGNORECASE)


class ViewedStore:
    """A store that need not exist yet. One that vanishes after it was found is an error."""

    def __init__(self, where: Where) -> None:
        """Raises `StoreError` for a store that is there but cannot be read."""
        self._where = where
        self._queries: Queries | None = None
        self.location = locate(where).location
        self.is_awaited = self._open() is None
        """Whether it was missing at the start."""

    def _open(self) -> Queries | None:
        with suppress(Missing):
            self._queries = self._queries or open_queries(self._where)
        return self._queries

    def answer(self, route: str, query: Mapping[str, str]) -> Json:
        if queries := self._open():
            return ROUTES[route](queries, query)
        if route in ABOUT_ONE_RUN:
            raise NotFound(f"Nothing has been recorded in {self.location} yet.")
        return before_any_run(self.location)


def build_app(store: ViewedStore) -> ASGIApp:
    page = build_page()
    headers = {
        "Content-Security-Policy": f"{page.policy}; frame-ancestors 'none'",
        "Cache-Control": "no-store",
        "Cross-Origin-Resource-Policy": "same-origin",
        "Referrer-Policy": "no-referrer",
        "X-Content-Type-Options": "nosniff",
        "Allow": "GET, HEAD",
    }
    routes = {f"/api/{name}": name for name in ROUTES}

    def json(body: object, status: int = 200) -> Response:
        return Response(dumps(body), status, headers, "application/json")

    def respond(request: Request) -> Response:
        path = request.scope["path"]
        if not _LOOPBACK.fullmatch(",".join(request.headers.getlist("host"))):
            return json({"error": "The viewer answers only at 127.0.0.1 or localhost."}, 400)
        if request.method not in ("GET", "HEAD"):
            return json({"error": "The viewer is read-only."}, 405)
        if path == "/":
            return Response(page.html, 200, headers, "text/html")
        if path not in routes:
            return json({"error": "There is no such page. The viewer is at /."}, 404)
        try:
            return json(store.answer(routes[path], request.query_params))
        except BadQuestion as error:
            return json({"error": str(error)}, 400)
        except NotFound as error:
            return json({"error": str(error)}, 404)
        except StoreError as error:
            return json({"error": str(error)}, 503)

    return request_response(respond)


def build_server(store: ViewedStore) -> uvicorn.Server:
    config = uvicorn.Config(
        build_app(store),
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        # A marker in a URL grows with the number of processes that wrote to the run.
        http="h11",
        h11_max_incomplete_event_size=2 << 20,
        timeout_graceful_shutdown=2,
    )
    return uvicorn.Server(config)
