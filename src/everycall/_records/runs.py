"""The record of a run."""

from everycall._records.attempts import Outcome
from everycall._records.base import Record
from everycall._records.totals import Totals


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
