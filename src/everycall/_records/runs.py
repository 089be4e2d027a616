"""The record of a run."""

from typing import Any

from msgspec import Struct, structs

from everycall._records.totals import Totals


class Run(Struct, frozen=True, kw_only=True, gc=False):
    """One `record()` scope, or one `everycall run` with all its child processes."""

    id: str
    name: str | None = None
    started_at: float
    ended_at: float | None = None
    outcome: str = "running"
    totals: Totals = Totals()
    dropped: int = 0
    """Records known to be lost."""

    def to_dict(self) -> dict[str, Any]:
        return structs.asdict(self) | {"totals": self.totals.to_dict()}
