"""What is measured, and the result of measuring it."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

Kind = Literal["prompt", "tool", "decision", "recovery", "delegation"]
KINDS: tuple[Kind, ...] = get_args(Kind)
ToolState = Literal["offered", "requested", "ran", "returned", "failed"]
TOOL_STATES: tuple[ToolState, ...] = get_args(ToolState)

Tests = tuple[str, ...]
"""The ids of the tests that a record belongs to."""


class Origin(NamedTuple):
    """Where a record comes from."""

    tests: Tests = ()
    watched: bool = False
    """Whether it was made in pytest's own process, where we see which tools' code is loaded and runs."""


class Spot(NamedTuple):
    """Where something is defined. What only the wire showed has no file."""

    file: str | None = None
    line: int | None = None
    excluded: bool = False

    def excluded_if(self, condition: bool) -> "Spot":
        return self._replace(excluded=self.excluded or condition)


NOWHERE = Spot()


@dataclass(eq=False)
class Item:
    """One thing that tests may exercise."""

    kind: Kind
    name: str
    spot: Spot
    value: str | None = None
    """A decision's value as JSON text, in which `true`, `1` and `"true"` all differ."""
    description: str = ""
    covered: bool = False
    tests: set[str] = field(default_factory=set)
    states: set[ToolState | Literal["replaced"]] = field(default_factory=set)
    """Those that a tool reached, and "replaced" if other code ran under its name."""

    def cover(self, tests: Tests) -> None:
        self.covered = True
        self.tests.update(tests)

    @property
    def label(self) -> str:
        return self.name if self.value is None else f"{self.name} = {self.value}"

    @property
    def where(self) -> str:
        return f"{self.spot.file}:{self.spot.line}" if self.spot.file else "on the wire"

    @property
    def status(self) -> str:
        if self.kind == "prompt":
            return "sent" if self.covered else "never sent"
        if self.kind == "decision":
            return "chosen" if self.covered else "never chosen"
        if self.kind == "recovery":
            return "happened" if self.covered else "never happened"
        if self.kind == "delegation":
            return "taken" if self.covered else "never taken"
        if self.covered:
            done = "ran" if "ran" in self.states else "result sent"
            return f"{done}, failed" if "failed" in self.states else done
        if "replaced" in self.states:
            return "called by name, but its own code never ran"
        if "requested" in self.states:
            return "requested, never ran"
        return "offered, never requested" if "offered" in self.states else "never offered"

    def to_dict(self) -> dict[str, Any]:
        fields = {
            "kind": self.kind,
            "name": self.name,
            "value": None if self.value is None else json.loads(self.value),
            "file": self.spot.file,
            "line": self.spot.line,
            "covered": self.covered,
            "tests": sorted(self.tests),
            "description": self.description,
        }
        if self.kind == "tool":
            fields.update({state: state in self.states for state in TOOL_STATES})
        return fields


class Tally(NamedTuple):
    """How many of some items are covered."""

    covered: int
    total: int

    @classmethod
    def of(cls, items: Sequence[Item]) -> "Tally":
        return cls(sum(item.covered for item in items), len(items))

    @property
    def percent(self) -> float | None:
        return 100 * self.covered / self.total if self.total else None

    @property
    def shown(self) -> str:
        """Rounded down, so that a figure under a threshold never looks as if it met it."""
        return f"{math.floor(1000 * self.covered / self.total) / 10:g}%" if self.total else "-"

    def to_dict(self) -> dict[str, Any]:
        return {"covered": self.covered, "total": self.total, "percent": self.percent}


class Instructions(NamedTuple):
    """A system prompt that was sent, and holds no text of the project."""

    text: str
    """Its start."""
    tests: list[str]


@dataclass
class Report:
    root: Path
    """The folder that the items' files are relative to."""
    items: list[Item]
    warnings: list[str]
    why_empty: str
    unmatched: list[Instructions] = field(default_factory=list)
    counts_delegations: bool = False

    def counts(self, kind: str) -> bool:
        """Whether items of this kind are part of the total."""
        return kind != "delegation" or self.counts_delegations

    @property
    def counted(self) -> list[Item]:
        return [item for item in self.items if self.counts(item.kind)]

    @property
    def tally(self) -> Tally:
        return Tally.of(self.counted)

    @property
    def kinds(self) -> dict[str, Tally]:
        return {kind: Tally.of([item for item in self.items if item.kind == kind]) for kind in KINDS}

    def failure(self, threshold: float | None) -> str | None:
        """Why the report does not meet `threshold`, or `None` if it does."""
        if threshold is None:
            return None
        percent = self.tally.percent
        if percent is None:
            return f"An empty inventory cannot meet the threshold of {threshold:g}%."
        if percent < threshold:
            return f"Agent coverage of {self.tally.shown} is under the threshold of {threshold:g}%."
        return None

    def to_dict(self) -> dict[str, Any]:
        kinds = {kind: tally.to_dict() for kind, tally in self.kinds.items()}
        return {
            "version": 1,
            "totals": self.tally.to_dict() | {"kinds": kinds, "counts_delegations": self.counts_delegations},
            "items": [item.to_dict() for item in self.items],
            "warnings": self.warnings,
            "unmatched_instructions": [each._asdict() for each in self.unmatched],
        }
