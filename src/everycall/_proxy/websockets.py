"""Passes a websocket through, message by message.

The upstream is asked first. If it declines the upgrade, the client gets that very reply, since some go by its
status to fall back to HTTP.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from aiohttp import (
    ClientHandlerType,
    ClientRequest,
    ClientResponse,
    ClientWebSocketResponse,
    WSCloseCode,
    WSMsgType,
    web,
)

from everycall._proxy import errors, headers, relay
from everycall._runtime import proxies
from everycall._runtime.interceptors import Refusal
from everycall._taps.sockets import leave_alone

_Socket = ClientWebSocketResponse | web.WebSocketResponse
_UNLIMITED = 0
_BAD_HANDSHAKE = (
    "the websocket handshake is malformed. Send it with no body, and with Connection: upgrade, "
    "a Sec-WebSocket-Key and Sec-WebSocket-Version: 13."
)


class Declined(Exception):
    def __init__(self, reply: ClientResponse) -> None:
        self.reply = reply


async def keep_declined(request: ClientRequest, send: ClientHandlerType) -> ClientResponse:
    """A middleware of the client. Without it, aiohttp would follow a redirect and drop an error's body."""
    reply = await send(request)
    if "Upgrade" in request.headers and reply.status != 101:
        raise Declined(reply)
    return reply


def is_upgrade(request: web.Request) -> bool:
    return request.method == "GET" and request.headers.get("Upgrade", "").strip().lower() == "websocket"


def _without_protocols(request: web.Request) -> web.Request:
    """aiohttp logs the offered protocols if it accepts none, and some clients put their key among them."""
    others = [
        (name, value) for name, value in request.headers.items() if name.lower() != "sec-websocket-protocol"
    ]
    return request.clone(headers=others)


def _is_handshake(request: web.Request) -> bool:
    """A body would not be passed on, so the upstream would wait for it."""
    try:
        is_valid = web.WebSocketResponse().can_prepare(_without_protocols(request)).ok
    except ValueError:  # aiohttp raises this for a header that is not ASCII.
        return False
    return is_valid and not request.content_length


async def pass_through(
    request: web.Request, onward: relay.Onward, claims_folder: str | None
) -> web.StreamResponse:
    offered = ",".join(request.headers.getall("Sec-WebSocket-Protocol", ())).replace(",", " ").split()
    if not _is_handshake(request):
        return errors.rejected(request, 400, _BAD_HANDSHAKE)
    try:
        upstream = await onward.client.ws_connect(
            onward.url,
            headers=headers.for_upstream(request.headers, onward.upstream),
            protocols=offered,
            max_msg_size=_UNLIMITED,
            autoclose=False,
        )
    except Declined as declined:
        return await relay.pass_back(request, onward, declined.reply)
    async with upstream:
        protocols = [upstream.protocol] if upstream.protocol else []
        client = web.WebSocketResponse(
            protocols=protocols, max_msg_size=_UNLIMITED, compress=False, autoclose=False
        )
        # Codex reads its routing token from the handshake, which aiohttp keeps under a private name.
        if handshake := getattr(upstream, "_response", None):
            client.headers.extend(headers.end_to_end(handshake.headers))
        await client.prepare(request if protocols else _without_protocols(request))

        def check_claim(first_message: object) -> None:
            if claims_folder and proxies.take_socket_claim(claims_folder, first_message):
                leave_alone(upstream)

        async with asyncio.TaskGroup() as pumps:
            pumps.create_task(_pump(client, upstream, check_claim))
            pumps.create_task(_pump(upstream, client))
    return client


async def _pump(source: _Socket, sink: _Socket, at_first: Callable[[object], None] | None = None) -> None:
    with suppress(ConnectionError):
        while (message := await source.receive()).type in (WSMsgType.TEXT, WSMsgType.BINARY):
            if at_first is not None:
                at_first(message.data)
                at_first = None
            try:
                await (sink.send_str if message.type is WSMsgType.TEXT else sink.send_bytes)(message.data)
            except Refusal as refusal:
                await source.send_json(errors.refused_on_socket(refusal))
        if message.type is WSMsgType.CLOSE:
            # The sink first, since the end of the client's connection cancels this task.
            for side in (sink, source):
                await side.close(code=message.data or WSCloseCode.OK, message=(message.extra or "").encode())
        elif message.type is not WSMsgType.CLOSING:
            await sink.close(code=WSCloseCode.INTERNAL_ERROR, message=b"everycall: the other side broke off")
