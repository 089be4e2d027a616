"""A step while it runs. `scopes` holds the ways in which users start one."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from everycall._runtime import native
from everycall._runtime.context import Context, Listener, SpanContext, application_span, current_context
from everycall._runtime.endings import ABANDONED, OK, Ending
from everycall._runtime.guard import fault
from everycall._runtime.ids import new_id

if TYPE_CHECKING:
    from everycall._runtime.snapshots import Snapshot


class Tags(NamedTuple):
    """What a turn or an auxiliary task hands down to everything under it."""

    session_id: str | None = None
    turn_id: str | None = None
    task_id: str | None = None
    platform: str | None = None
    aux_task: str | None = None


NO_TAGS = Tags()


class ActiveStep:
    """A running step. `id`, `name` and `set` are public."""

    __slots__ = (
        "_listeners",
        "arguments",
        "attributes",
        "ended_at",
        "ending",
        "first_attributes",
        "id",
        "kind",
        "name",
        "outer",
        "parent",
        "result",
        "span",
        "started_at",
        "stray",
        "tags",
        "verdict",
    )

    def __init__(
        self, name: str, kind: str, attributes: Mapping[str, Any], parent: "ActiveStep | None", tags: Tags
    ) -> None:
        self.id = new_id()
        self.name = name
        self.kind = kind
        # Replaced, never changed, so that a reference is a snapshot.
        self.attributes = self.first_attributes = attributes
        self.parent = parent
        self.outer = parent
        """The step that is active again when this one ends. It differs only for a new session's turn."""
        self.tags = tags
        self.span: SpanContext | None = None
        self.started_at = self.ended_at = 0.0
        self.ending: Ending | None = None
        self.verdict: Ending | None = None
        """How its own work says that it went. This replaces an ending of `ok` or `abandoned`."""
        self.arguments: Snapshot | None = None
        self.result: Snapshot | None = None
        # It ended in another context than it began in, so that one still names it and must look past it.
        self.stray = False
        self._listeners: list[Listener] = []

    def __repr__(self) -> str:
        return f"<everycall {self.kind} {self.name!r} {self.id}>"

    def set(self, /, **attributes: object) -> None:
        """Add attributes. They reach this step's record and the attempts that start from now on."""
        self.attributes = {**self.attributes, **attributes}

    def announce(self, listeners: tuple[Listener, ...]) -> None:
        try:
            self.started_at = native.time()
            self.span = application_span()
            size = self.arguments.size if self.arguments else 0
            self._listeners = [listener for listener in listeners if listener.start(self, size, listeners)]
        except Exception:
            fault("starting a step")

    def postpone(self, seconds: float) -> None:
        """It really starts this much later than was noted."""
        self.started_at += seconds

    def end(self, ending: Ending, at: float | None = None) -> None:
        """Only the first end counts. `at` is its time, if that was earlier than now."""
        if self.ending is not None:
            return
        self.ended_at = at or native.time()
        self.ending = self.verdict if self.verdict and ending in (OK, ABANDONED) else ending
        listeners, self._listeners = self._listeners, []
        for listener in listeners:
            listener.update(self, self.result.size if self.result else 0)


def start_step(
    context: Context,
    name: str,
    kind: str,
    attributes: Mapping[str, Any],
    tags: Tags = NO_TAGS,
    arguments: "Snapshot | None" = None,
) -> ActiveStep:
    """Start a step under `context`. Its body runs in `context.with_step(step)`; the caller must `end` it."""
    parent = outer = context.active_step()
    if tags.session_id is not None:
        parent = _outside_ended_sessions(outer, tags.session_id)
    if parent is not None:
        if tags is NO_TAGS:
            tags = parent.tags
        else:
            tags = Tags(*(old if new is None else new for new, old in zip(tags, parent.tags, strict=True)))
    step = ActiveStep(name, kind, attributes, parent, tags)
    step.outer, step.arguments = outer, arguments
    if listeners := context.listeners():
        step.announce(listeners)
    return step


def _outside_ended_sessions(active: ActiveStep | None, session_id: str) -> ActiveStep | None:
    """The parent for a turn of this session.

    A worker that was started during one customer's turn holds that turn for life. When it goes on to serve
    another, nothing that ended with the first may be handed down.
    """
    parent = step = active
    while step is not None:
        is_others_turn = step.kind == "turn" and step.tags.session_id != session_id
        if step.ending is not None and (is_others_turn or (step is parent and parent is not active)):
            parent = step.parent
        step = step.parent
    return parent


def current() -> ActiveStep | None:
    """The active step, with `id`, `name` and `set(**attributes)`, or `None` outside any step."""
    return current_context().active_step()
