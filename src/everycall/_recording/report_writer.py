"""An MCP server's side of `server_reports`, which needs every API's reader of requests."""

import json
import os
from contextlib import suppress
from typing import Any

from everycall._runtime.context import PrivacyRules
from everycall._runtime.headers import by_name, unpack
from everycall._runtime.pending import Exchange
from everycall._runtime.sightings import Sighting
from everycall._wire.hosts import address_of
from everycall._wire.requests import read_request


class ReportWriter:
    """As a listener it hears of work that starts, and takes none of it."""

    run_id, rules, is_open = "", PrivacyRules(), False

    def __init__(self, path: str, server: str) -> None:
        self._path, self._server = path, server

    def start(self, work: Any, size: int, among: object) -> bool:
        if isinstance(work, Exchange) and work.source == "live" and work.route.fetch is None:
            url, body = str(work.url), work.request_body if isinstance(work.request_body, bytes) else None
            if read_request(work.route, url, by_name(unpack(work.request_headers)), body):
                self._write(address_of(url))
        return False

    def update(self, work: Any, size: int = 0) -> None:
        if isinstance(work, Sighting) and work.serves_models:
            self._write(work.connection.address)

    def observes(self, observer: object) -> bool:
        return False

    def flush(self) -> None:
        """Each line is written at once."""

    def _write(self, address: str | None) -> None:
        # The file is gone if the server has outlived the recording, and must not be made again.
        with suppress(OSError), open(os.open(self._path, os.O_WRONLY | os.O_APPEND), "w") as file:
            file.write(json.dumps([address, self._server]) + "\n")
