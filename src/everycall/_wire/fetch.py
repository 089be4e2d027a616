"""`Fetch`: a request that calls no model, and brings the replies of calls that were made earlier."""

import re
from collections.abc import Callable
from typing import NamedTuple

from msgspec import Struct

FAILED_STATUS = 400
"""Stands for the status of a failed result that states none. No provider bills such a result."""


class BatchResult(NamedTuple):
    """The outcome of one request of a batch."""

    api: str
    status: int
    body: bytes
    """What the API would have answered to that request alone, with that status."""
    custom_id: str | None = None
    """The user's name for the request."""
    id: str | None = None
    """The provider's name for the result."""
    model: str | None = None
    """For a body that may name none."""


class ResultFormat(Struct, frozen=True):
    """How a provider writes the results of a batch."""

    read: Callable[[bytes], BatchResult | None]
    """Gives `None` for a request that never ran, and for JSON that is no result."""
    split: Callable[[bytes], list[bytes]] | None = None
    """Finds the results in one JSON document. Without it, the body is a file with a result on each line."""


class Fetch(Struct, frozen=True):
    path: re.Pattern[str]
    """How the path ends. Its one group is the id of the response, batch or file."""
    results: ResultFormat | None = None
    """`None` where the body is one reply of the route's API, plain or streamed."""
    method: str = "GET"
