"""The record of a run."""

from typing import Any

from everycall._records.attempts import Outcome
from everycall._records.base import Record
from everycall._records.totals import Totals
from everycall._records.unrecorded import Unrecorded, by_address


class Run(Record, frozen=True, kw_only=True):
    """One `record()` scope, or one `everycall run` with all its child processes."""

    id: str
    name: str | None = None
    started_at: float
    ended_at: float | None = None
    outcome: Outcome = "running"
    totals: Totals = Totals()
    dropped: int = 0
    """Records known to be lost."""
    unrecorded_by: tuple[Unrecorded, ...] = ()
    """`unrecorded`, by the client that made the connections."""
    likely_cause: str | None = None
    """Why an ended run has neither attempts nor unrecorded connections, in a sentence."""

    @property
    def unrecorded(self) -> dict[str, int]:
        """The connections that no tap saw, by the `host:port` of a host that serves models."""
        return by_address(self.unrecorded_by)

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"unrecorded": self.unrecorded}
