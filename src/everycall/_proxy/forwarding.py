"""Decides what becomes of each request: whether it may pass, where it goes, and who records it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from urllib.parse import unquote

from aiohttp import ClientError, ClientSession, web

from everycall._proxy import errors, relay, websockets
from everycall._proxy.sessions import Sessions
from everycall._proxy.upstreams import Upstream
from everycall._runtime import proxies
from everycall._runtime.context import MUTED, InContext
from everycall._runtime.interceptors import Refusal
from everycall._runtime.tasks import relaying
from everycall._taps.nesting import Sending
from everycall._wire.routes import Route, match


class Forwarder:
    def __init__(
        self,
        port: int,
        upstreams: Mapping[str, Upstream],
        clients: Mapping[str, ClientSession],
        sessions: Sessions,
        claims_folder: str | None,
    ) -> None:
        self._hosts = (f"127.0.0.1:{port}", f"localhost:{port}")
        self._upstreams, self._clients = upstreams, clients
        self._sessions, self._claims_folder = sessions, claims_folder

    async def handle(self, request: web.Request) -> web.StreamResponse:
        name = request.raw_path.partition("?")[0].removeprefix("/").partition("/")[0]
        if rejection := self._rejection(request, name):
            return errors.rejected(request, *rejection)
        upstream = self._upstreams[name]
        onward = relay.Onward(
            self._clients[name], upstream, upstream.target(request.raw_path[len(name) + 1 :])
        )
        try:
            if websockets.is_upgrade(request):
                with self._recording(request.headers):
                    return await websockets.pass_through(request, onward, self._claims_folder)
            return await self._pass_request(request, onward)
        except Refusal as refusal:
            return errors.refused(request, refusal)
        except (ClientError, OSError) as error:
            return errors.unreachable(request, upstream, error)

    def _rejection(self, request: web.Request, name: str) -> tuple[int, str] | None:
        """The status and the reason, for a request that may not pass."""
        headers = request.headers
        if headers.get("Host", "").lower() not in self._hosts:
            return 403, f"the proxy answers only as {' or '.join(self._hosts)}."
        # Some websocket libraries give the server's own address as their origin.
        own_origins = [f"http://{host}" for host in self._hosts] if websockets.is_upgrade(request) else []
        if "Sec-Fetch-Site" in headers or headers.get("Origin") not in (None, *own_origins):
            return 403, "the proxy does not serve web pages. This request has a browser's Origin."
        if name not in self._upstreams:
            served = ", ".join(f"/{each}" for each in self._upstreams)
            return 404, f"the proxy serves {served}. Start the path with one, or add --upstream NAME=URL."
        if ".." in unquote(request.raw_path.partition("?")[0]).split("/"):
            return 400, "the path leads out of the upstream. Write it without '..'."
        if headers.get("Authorization", "").startswith("AWS4-") or "X-Amz-Signature=" in request.raw_path:
            return 400, (
                "a signed Bedrock request cannot pass the proxy, since its signature covers the host. Use a "
                "Bedrock API key (AWS_BEARER_TOKEN_BEDROCK), or record a Python program without --proxy."
            )
        return None

    async def _pass_request(self, request: web.Request, onward: relay.Onward) -> web.StreamResponse:
        route, folder = match(request.method, onward.url.raw_path), self._claims_folder
        # A tap needs a model call's body whole. Any other, such as a file's, is streamed.
        body = await request.content.read() if route else None
        if route and folder and proxies.take_claim(folder, request.raw_path, body):
            scope = _claimed(route, body)
        else:
            scope = self._recording(request.headers if route else {})
        with scope:
            return await relay.pass_back(request, onward, await relay.send(request, onward, body))

    @contextmanager
    def _recording(self, headers: Mapping[str, str]) -> Iterator[None]:
        """Have our taps record what the block sends, in the session that the headers name."""
        with self._sessions.context_of(headers) as context, InContext(context), relaying():
            yield


@contextmanager
def _claimed(route: Route, body: bytes | None) -> Iterator[None]:
    """The client's own tap has recorded this request and asked the interceptors, so ours does neither."""
    with InContext(MUTED), Sending(route, body, has_asked=True):
        yield
