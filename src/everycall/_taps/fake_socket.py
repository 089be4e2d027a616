"""A socket from which http.client reads a fake reply."""

import io
from collections import deque
from typing import Any

from everycall._runtime.interceptors import FakeReply
from everycall._taps.framing import packets


class FakeSocket:
    def __init__(self, fake: FakeReply) -> None:
        self._fake = fake

    def makefile(self, *_: object) -> io.BufferedReader:
        return io.BufferedReader(_Incoming(self._fake))

    def _ignore(self, *_: object) -> None:
        pass

    sendall = settimeout = shutdown = close = _ignore


class _Incoming(io.RawIOBase):
    def __init__(self, fake: FakeReply) -> None:
        self._packets = deque(memoryview(packet) for packet in packets(fake))
        self._failure = fake.failure

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if self._packets:
            packet = self._packets.popleft()
            size = min(len(packet), len(buffer))
            buffer[:size] = packet[:size]
            if size < len(packet):
                self._packets.appendleft(packet[size:])
            return size
        if self._failure == "timeout":
            raise TimeoutError("timed out")
        if callable(self._failure):
            raise self._failure()
        return 0
