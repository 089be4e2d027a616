"""What a test process sees that no record holds: calls of fake models, and tools' own code running.

Each piece is one line of a file, written at once. So a worker that crashes loses nothing, and a forked
child can add to its parent's file.
"""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from everycall._records.conversation import Conversation
from everycall._records.jsontext import dumps, loads
from everycall._records.redaction import Redactor

AGENT_STEPS = ("agent", "node")
"""The kinds of step that may bear an agent's name."""


class FakeCall(Struct, frozen=True, tag=True):
    """A call of a fake model or a mocked SDK. It is no attempt, so no recording ever sees it."""

    number: int
    """Rises as calls start. A stream may end, and be written, after the calls that it led to."""
    conversation: Conversation
    agents: tuple[str, ...]
    """The names of the agents' steps that it was made in, innermost first."""


class UnreadCall(Struct, frozen=True, tag=True):
    """A call of a fake model whose request or reply had a form that we could not read."""

    model: str
    problem: str


class FileLoaded(Struct, frozen=True, tag=True):
    """A file that defines tools was run."""

    path: str
    probed: bool
    """Whether its tools will report when they run."""


class ToolCode(Struct, frozen=True, tag=True):
    """A tool's function, as its code object names it. As evidence, it says that the function started."""

    path: str
    line: int
    """Its `co_firstlineno`."""
    name: str


Evidence = FakeCall | UnreadCall | FileLoaded | ToolCode
Note = Callable[[Evidence], None]


def encode(owner: int, evidence: Evidence) -> bytes:
    """One line. `owner` is the number by which the pytest plugin knows a test or a fixture."""
    data = dumps([owner, msgspec.to_builtins(evidence)])
    return (Redactor().json(data) if isinstance(evidence, FakeCall) else data) + b"\n"


def read_evidence(path: Path) -> list[tuple[int, Evidence]]:
    """Each piece with its owner. The calls come in the order in which they started."""
    found: list[tuple[int, Evidence]] = []
    with path.open("rb") as lines:
        for line in lines:
            with suppress(ValueError):  # A crash may have cut the last line.
                found.append(msgspec.convert(loads(line), tuple[int, Evidence]))
    return sorted(found, key=lambda pair: pair[1].number if isinstance(pair[1], FakeCall) else -1)
