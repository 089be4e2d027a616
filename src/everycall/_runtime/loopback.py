"""The port on which the viewer or the proxy serves this machine alone."""

import os
import socket

from everycall._runtime.config import SettingsError


def listen(port: int, backlog: int | None = None) -> socket.socket:
    """Port 0 picks a free one. Raises `SettingsError` if the port cannot be had."""
    try:
        return socket.create_server(("127.0.0.1", port), backlog=backlog)
    except OSError as error:
        raise SettingsError(
            f"Cannot listen on 127.0.0.1:{port}: {os.strerror(error.errno) if error.errno else error}. "
            "Choose another with --port, or any free one with --port 0."
        ) from None


def url_of(listener: socket.socket) -> str:
    return f"http://127.0.0.1:{listener.getsockname()[1]}"
