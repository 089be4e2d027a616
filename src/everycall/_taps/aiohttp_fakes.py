"""A fake reply for aiohttp: a connection with no socket, so that aiohttp's own code parses and raises."""

import asyncio
import errno
import importlib
from typing import Any

from everycall._runtime.interceptors import FakeReply
from everycall._taps.framing import packets

_POLL_S = 0.002


def fake_connection(fake: FakeReply, request: Any) -> Any:
    aiohttp = importlib.import_module("aiohttp")
    if fake.failure == "refused":
        refusal = ConnectionRefusedError(errno.ECONNREFUSED, "Connect call failed")
        raise aiohttp.ClientConnectorError(request.connection_key, refusal)
    if fake.status is None and callable(fake.failure) and not fake.stall_s:
        raise fake.failure()
    loop = asyncio.get_running_loop()
    protocol = aiohttp.client_proto.ResponseHandler(loop)
    protocol.connection_made(_Transport(fake, protocol))
    return aiohttp.connector.Connection(_Connector(), request.connection_key, protocol, loop)


class _Connector:
    """Keeps the connection out of the session's pool."""

    force_close = False

    def _release(self, _: object, protocol: Any, **__: object) -> None:
        protocol.close()


class _Transport(asyncio.Transport):
    def __init__(self, fake: FakeReply, protocol: Any) -> None:
        super().__init__()
        self._fake, self._protocol = fake, protocol
        self._loop = asyncio.get_running_loop()
        self._next: asyncio.Handle | None = None
        self._closed = False

    def write(self, data: Any) -> None:
        if self._next is None:
            self._next = self._loop.call_soon(self._reply)

    def _reply(self) -> None:
        for packet in packets(self._fake):
            self._protocol.data_received(packet)
        if self._fake.failure is not None and not self._closed:
            self._wait_for_reader()

    def _wait_for_reader(self) -> None:
        """aiohttp raises an error ahead of any unread bytes, so it is held back until all are read."""
        reader = self._protocol._payload  # noqa: SLF001
        if reader is None or reader._waiter is not None:  # noqa: SLF001
            self._next = self._loop.call_later(self._fake.stall_s, self._fail, reader)
        else:
            self._next = self._loop.call_later(_POLL_S, self._wait_for_reader)

    def _fail(self, reader: Any) -> None:
        failure = self._fake.failure
        if failure == "disconnect":
            self.close()
        elif failure == "timeout" and self._protocol.read_timeout:
            self._protocol._on_read_timeout()  # noqa: SLF001
        else:
            error = failure() if callable(failure) else TimeoutError()
            (self._protocol if reader is None else reader).set_exception(error)

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            if self._next is not None:
                self._next.cancel()
            if not self._loop.is_closed():
                self._loop.call_soon(self._protocol.connection_lost, None)

    abort = close

    def is_closing(self) -> bool:
        return self._closed

    def get_write_buffer_size(self) -> int:
        return 0

    def pause_reading(self) -> None:
        pass

    resume_reading = pause_reading
