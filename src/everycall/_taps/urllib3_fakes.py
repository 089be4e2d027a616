"""A fake reply for urllib3: a connection with no socket, so that urllib3's own code parses and raises."""

import errno
import importlib
from typing import Any

from everycall._runtime.interceptors import FakeReply
from everycall._taps.fake_socket import FakeSocket


def fake_connection(fake: FakeReply, pool: Any) -> Any:
    urllib3 = importlib.import_module("urllib3")
    connection = urllib3.connection.HTTPConnection(pool.host, pool.port)
    if fake.failure == "refused":
        raise urllib3.exceptions.NewConnectionError(
            connection,
            f"Failed to establish a new connection: [Errno {errno.ECONNREFUSED}] Connection refused",
        )
    connection.sock = FakeSocket(fake)
    connection.is_verified = True
    return connection
