"""How an MCP server that cannot join a run tells its client of its calls: a line each, in a file."""

import json
import os
from contextlib import suppress

from everycall._records.unrecorded import Unrecorded
from everycall._runtime.sightings import Sighting


class ReportReader:
    """The recording's side. There is no file until a server needs one."""

    def __init__(self) -> None:
        self._path: str | None = None
        self._bytes_read = 0

    def path(self) -> str:
        if self._path is None:
            import tempfile

            descriptor, self._path = tempfile.mkstemp(prefix="everycall-mcp-")
            os.close(descriptor)
        return self._path

    def new_calls(self) -> list[Sighting]:
        found = []
        if self._path is not None:
            with suppress(OSError, ValueError, TypeError), open(self._path, "rb") as file:
                file.seek(self._bytes_read)
                while (line := file.readline()).endswith(b"\n"):
                    self._bytes_read += len(line)
                    address, server = map(str, json.loads(line))
                    found.append(Sighting(Unrecorded(address, server, "mcp_server"), serves_models=True))
        return found

    def close(self) -> None:
        if self._path is not None:
            with suppress(OSError):
                os.unlink(self._path)
