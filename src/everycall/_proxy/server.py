"""The proxy's socket, thread and event loop."""

import asyncio
import logging
import socket
import sys
import threading
import urllib.request
from collections.abc import AsyncIterator, Iterator, Mapping
from concurrent.futures import Future
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress

from aiohttp import ClientSession, ClientTimeout, DummyCookieJar, HttpVersion11, TCPConnector, web

from everycall._proxy import relay, websockets
from everycall._proxy.forwarding import Forwarder
from everycall._proxy.sessions import Sessions
from everycall._proxy.upstreams import Upstream
from everycall._runtime import loopback
from everycall._runtime.config import SettingsError
from everycall._runtime.context import Context, current_context

_CONNECT_S = 15.0
_LAST_REQUESTS_S = 0.1
_STOP_S = 3.0
_LONGEST_HEADER = 2**16
_BACKLOG = 1024
_LOOPBACK = ("127.0.0.1", "localhost")

# aiohttp logs a malformed request with its text, which may hold a key, and the terminal is the program's.
_unheard = logging.Logger("everycall.proxy", logging.CRITICAL)


def listen(port: int, upstreams: Mapping[str, Upstream]) -> socket.socket:
    """Take a port on loopback. Port 0 picks a free one."""
    for name, upstream in upstreams.items():
        if upstream.url.host in _LOOPBACK and upstream.url.port == port:
            raise SettingsError(
                f"The upstream {name} is this proxy itself. Unset {' and '.join(upstream.variables)} "
                f"for this command, or add --upstream {name}=URL."
            )
    return loopback.listen(port, _BACKLOG)


@contextmanager
def serving(
    listener: socket.socket, upstreams: Mapping[str, Upstream], claims_folder: str | None = None
) -> Iterator[str]:
    """Serve from another thread, and give the proxy's URL. Calls go to the recordings that are open here."""
    context = current_context()
    started: Future[None] = Future()
    stopping: Future[None] = Future()

    async def serve() -> None:
        try:
            async with _site(listener, upstreams, context, claims_folder):
                started.set_result(None)
                await asyncio.wrap_future(stopping)
        except Exception as error:
            started.set_exception(error)

    thread = threading.Thread(target=lambda: asyncio.run(serve()), name="everycall-proxy", daemon=True)
    thread.start()
    try:
        started.result()
        yield loopback.url_of(listener)
    finally:
        stopping.set_result(None)
        thread.join(_STOP_S)


@asynccontextmanager
async def _site(
    listener: socket.socket, upstreams: Mapping[str, Upstream], context: Context, claims_folder: str | None
) -> AsyncIterator[None]:
    async with AsyncExitStack() as stack:
        clients = {name: await stack.enter_async_context(_client(each)) for name, each in upstreams.items()}
        sessions = Sessions(context)
        stack.callback(sessions.end_idle, 0)
        forwarder = Forwarder(listener.getsockname()[1], upstreams, clients, sessions, claims_folder)
        has_served = False

        async def handle(request: web.Request) -> web.StreamResponse:
            nonlocal has_served
            if not has_served:  # Not earlier, or the program would inherit the higher limit.
                has_served = True
                limits.enter_context(_many_open_files())
            return await forwarder.handle(request)

        limits = await stack.enter_async_context(AsyncExitStack())
        application = web.Application()
        application.router.add_route("*", "/{path:(?s:.*)}", handle, expect_handler=_invite_body)
        application.on_response_prepare.append(relay.remove_added_headers)
        runner = web.AppRunner(
            application,
            handler_cancellation=True,  # A client that leaves ends its call upstream.
            shutdown_timeout=_LAST_REQUESTS_S,
            auto_decompress=False,
            access_log=None,
            logger=_unheard,
            max_line_size=_LONGEST_HEADER,
            max_field_size=_LONGEST_HEADER,
        )
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        await web.SockSite(runner, listener, backlog=_BACKLOG).start()
        yield


async def _invite_body(request: web.Request) -> None:
    """Ignores any other expectation, as HTTP allows. aiohttp's handler fails on one that is not UTF-8."""
    if request.version == HttpVersion11 and request.headers["Expect"].lower() == "100-continue":
        await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        request.writer.output_size = 0  # Or aiohttp would take the reply for begun.


def _client(upstream: Upstream) -> ClientSession:
    """A client that adds nothing to a request, and leaves it to the program to give up on a slow reply."""
    url = upstream.url
    # `trust_env` would do this too, but it also sends passwords from ~/.netrc.
    is_direct = url.host in _LOOPBACK or urllib.request.proxy_bypass(url.host_port_subcomponent or "")
    outer = None if is_direct else urllib.request.getproxies().get(url.scheme)
    return ClientSession(
        connector=TCPConnector(limit=0),
        timeout=ClientTimeout(total=None, sock_connect=_CONNECT_S),
        proxy=f"http://{outer}" if outer and "://" not in outer else outer,
        cookie_jar=DummyCookieJar(),
        auto_decompress=False,
        skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
        middlewares=(websockets.keep_declined,),
        max_line_size=_LONGEST_HEADER,
        max_field_size=_LONGEST_HEADER,
    )


@contextmanager
def _many_open_files() -> Iterator[None]:
    """Each stream takes two, and a shell's usual limit is 256 or 1,024."""
    if sys.platform == "win32":
        yield
        return
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(OSError, ValueError):
        wanted = 10_240 if hard == resource.RLIM_INFINITY else hard
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
