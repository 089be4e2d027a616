"""The record of a named stretch of work."""

from typing import Any

from everycall._records.attempts import Outcome
from everycall._records.base import Record
from everycall._records.jsontext import loads


class Step(Record, frozen=True, kw_only=True):
    """One node of a run's tree. Its parent may lie outside the run."""

    id: str
    run_id: str
    parent_id: str | None = None
    name: str
    kind: str = "step"

    session_id: str | None = None
    turn_id: str | None = None
    task_id: str | None = None
    platform: str | None = None
    aux_task: str | None = None
    trace_id: str | None = None
    parent_span_id: str | None = None
    trace_sampled: bool | None = None

    started_at: float
    ended_at: float | None = None
    outcome: Outcome = "running"
    error_type: str | None = None
    error: str | None = None

    arguments: str | None = None
    result: str | None = None
    """A tool's. Each is a text as it was given, or the JSON of any other value; a long one is cut."""

    encoded_attributes: bytes = b"{}"
    """Internal: read `attributes` instead."""

    @property
    def attributes(self) -> dict[str, Any]:
        """This step's own attributes."""
        return dict(loads(self.encoded_attributes))

    def to_dict(self) -> dict[str, Any]:
        fields = super().to_dict()
        del fields["encoded_attributes"]
        return fields | {"attributes": self.attributes}
