"""What an inbox puts in its worker's queue."""

from typing import Any

from msgspec import Struct

from everycall._runtime.context import PrivacyRules


class WorkItem(Struct, gc=False):
    work: Any
    """A pending attempt, an active step or a fallback event; or the `Ending` of the recording itself."""
    is_start: bool
    size: int
    """The bytes that it holds until the worker has read it."""
    rules: PrivacyRules | None = None
    """Set where they may be stricter than the recording's own."""
