"""The provider's sockets and threads."""

import select
import socket
import threading
import time
from collections import deque
from contextlib import suppress
from http.client import responses

from tests.support.provider.formats import Pause, compressor, plan
from tests.support.provider.replies import Answer, Drop, Request

PATIENCE_S = 60
POLL_S = 0.01


def unused_url():
    """An address on loopback where nothing listens."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"http://127.0.0.1:{listener.getsockname()[1]}"


class Provider:
    def __init__(self, port=0):
        self.default = Answer()
        self.requests = []
        self.keep = True
        self.count = 0
        self._script = deque()
        self._changed = threading.Condition()
        self._released = threading.Event()
        self._stopped = False
        self._open = {}
        self._errors = []
        self._listener = socket.create_server(("127.0.0.1", port), backlog=1024)
        self.port = self._listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self._acceptor = threading.Thread(target=self._accept, name="provider", daemon=True)

    def __enter__(self):
        self._acceptor.start()
        return self

    def __exit__(self, *_):
        if self._stopped:
            return
        self._stopped = True
        # Closing a listener does not wake accept() on every system; a connection does.
        socket.create_connection(("127.0.0.1", self.port)).close()
        self._acceptor.join(PATIENCE_S)
        self._listener.close()
        for connection, thread in self._open.copy().items():
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
            thread.join(1)
        if self._errors:
            raise self._errors[0]

    @property
    def connections(self):
        return len(self._open)

    def script(self, *replies):
        self._script.extend(replies)
        return self

    def release(self):
        self._released.set()

    def wait_for(self, count, timeout=PATIENCE_S):
        with self._changed:
            if not self._changed.wait_for(lambda: self.count >= count, timeout):
                raise TimeoutError(f"The provider got {self.count} requests, not {count}.")
        return self.requests[count - 1] if self.keep else None

    def _accept(self):
        while True:
            connection, _ = self._listener.accept()
            if self._stopped:
                connection.close()
                return
            thread = threading.Thread(target=self._serve, args=(connection,), name="provider", daemon=True)
            self._open[connection] = thread
            thread.start()

    def _serve(self, connection):
        try:
            with connection, connection.makefile("rb") as reader:
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                while (request := _read(reader, connection)) and self._answer(request, connection):
                    pass
        except OSError:
            pass
        except Exception as error:
            self._errors.append(error)
        finally:
            del self._open[connection]

    def _answer(self, request, connection):
        """Returns whether the connection can take another request."""
        with self._changed:
            reply = self._script.popleft() if self._script else self.default
            if self.keep:
                self.requests.append(request)
            self.count += 1
            self._changed.notify_all()
        try:
            reply = reply(request) if callable(reply) else reply
            request.reply = reply = Answer(reply) if isinstance(reply, str) else reply
            self._sleep(connection, reply.delay)
            if reply.hold:
                self._wait(connection, self._released if reply.hold is True else reply.hold)
            return not isinstance(reply, Drop) and self._write(request, reply, connection)
        except OSError:
            request.hung_up = not self._stopped
            return False
        finally:
            request.done.set()

    def _write(self, request, reply, connection):
        planned = plan(reply, request)
        headers = planned.headers | {name.lower(): value for name, value in reply.headers.items()}
        pack, finish = bytes, bytes
        if reply.encoding:
            headers["content-encoding"] = reply.encoding
            pack, finish = compressor(reply.encoding)
        whole = b""
        if chunked := planned.chunked or reply.split:
            headers["transfer-encoding"] = "chunked"
        else:
            whole = pack(planned.parts[0]) + finish()
            headers.setdefault("content-length", len(whole))
        lines = [f"HTTP/1.1 {planned.status} {responses.get(planned.status, 'Scripted')}"]
        lines += [f"{name}: {value}" for name, value in headers.items()]
        request.status = planned.status
        connection.sendall("\r\n".join([*lines, "", ""]).encode("latin-1") + whole)

        def send(data):
            size = reply.split or len(data) or 1
            for piece in (data[at : at + size] for at in range(0, len(data), size)):
                connection.sendall(b"%x\r\n%b\r\n" % (len(piece), piece))
                self._sleep(connection, reply.gap)

        if chunked:
            for part in planned.parts:
                if isinstance(part, Pause):
                    self._wait(connection, self._released, lambda ping=part.ping: ping and send(pack(ping)))
                else:
                    send(pack(part))
            if planned.abrupt:
                return False
            send(finish())
            connection.sendall(b"0\r\n\r\n")
        return "close" not in (request.headers.get("connection", "").lower(), headers.get("connection"))

    def _wait(self, connection, event, meanwhile=lambda: None):
        while not event.is_set() and not self._released.is_set():
            meanwhile()
            self._sleep(connection, POLL_S)

    def _sleep(self, connection, seconds):
        """Raises ConnectionError as soon as either side closes."""
        if seconds:
            until = time.monotonic() + seconds
            poller = select.poll()
            poller.register(connection, select.POLLIN)
            if poller.poll(seconds * 1000) and not connection.recv(1, socket.MSG_PEEK):
                raise ConnectionError
            time.sleep(max(0, until - time.monotonic()))


def _read(reader, connection):
    """The next request, or None if the client left before it had sent one whole."""
    words = reader.readline().decode("latin-1").split()
    if len(words) != 3:
        return None
    headers = {}
    while line := reader.readline().decode("latin-1").strip():
        name, _, value = line.partition(":")
        headers[name.lower()] = value.strip()
    if headers.get("expect", "").lower() == "100-continue":
        connection.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
    if headers.get("transfer-encoding") == "chunked":
        chunks = []
        while (line := reader.readline()).strip() and (size := int(line.split(b";")[0], 16)):
            chunks.append(reader.read(size + 2)[:-2])
        whole, body = bool(reader.readline()), b"".join(chunks)
    else:
        size = int(headers.get("content-length", 0))
        body = reader.read(size)
        whole = len(body) == size
    return Request(words[0], words[1], headers, body) if whole else None
