"""A framework's unit of work (an agent's run, a tool's, a node, a handler) as a step.

- A unit's step is active only while its own work runs, and never across a yield to the unit's consumer.
- One piece of work often passes several hook points, as when `arun` calls `run`. The same subject (the agent
  or tool) at another point is the same unit. At the same point again it is recursion, and a new unit.
- Outside any recording, every wrapper passes straight through.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from everycall._runtime.context import Context, context_var, current_context, restore
from everycall._runtime.endings import OK, WAITING, Ending, ending_of
from everycall._runtime.generators import adrive, drive
from everycall._runtime.patches import Wrapper
from everycall._runtime.snapshots import Snapshot, snapshot
from everycall._runtime.steps import NO_TAGS, ActiveStep, Tags, start_step
from everycall.integrations._frameworks import Framework, HookPoint

_units: "WeakValueDictionary[str, Unit]" = WeakValueDictionary()
"""By the id of each one's step."""


class Unit:
    def __init__(
        self,
        context: Context,
        name: str,
        kind: str,
        subject: object = None,
        point: object = None,
        *,
        tags: Tags = NO_TAGS,
        arguments: Snapshot | None = None,
    ) -> None:
        self.step = start_step(context, name, kind, {}, tags, arguments)
        self.context = context.with_step(self.step)
        self.subject, self.point = subject, point
        self.is_stream = False
        _units[self.step.id] = self

    @property
    def ending(self) -> Ending:
        """How it ends if nothing is raised. An error that the framework swallows is noted here."""
        return self.step.verdict or OK

    @ending.setter
    def ending(self, ending: Ending) -> None:
        self.step.verdict = ending

    def keep_result(self, result: object) -> None:
        if wants_content(self.context):
            self.step.result = snapshot(result)

    def fail(self, error: BaseException | None, message: object = None) -> None:
        """Note a failure that the framework gives as a result, unless one has been noted already."""
        if error is not None:
            self.ending = ending_of(error)
        elif self.ending.outcome != "error":
            self.ending = Ending("error", "ToolError", message if isinstance(message, str) else None)

    @contextmanager
    def resumed(self) -> Iterator[None]:
        """Run a block of the unit's own work. Steps that the block leaves open are there for the next."""
        if self.is_active():
            yield
            return
        token = context_var.set(self.context)
        try:
            yield
        finally:
            context = current_context()
            if restore(token):
                self.context = context

    @contextmanager
    def running(self) -> Iterator[None]:
        """Run all of the unit's work, and end it."""
        try:
            with self.resumed():
                yield
        except BaseException as error:
            self._end(ending_of(error))
            raise
        self._end(self.ending)

    def _end(self, ending: Ending) -> None:
        self.step.end(ending)
        # A stream whose work stops for a person runs out like any other, so only this tells it.
        if ending is WAITING and (outer := _unit_around(self.step.parent)) and outer.is_stream:
            outer.ending = WAITING

    def is_active(self) -> bool:
        step = current_context().step
        while step is not None and step is not self.step:
            step = step.parent
        return step is not None


class Relay:
    """A run that passes from agent to agent. Each one's step lies beside the one before."""

    def __init__(self) -> None:
        self.context = current_context()
        self.agent: ActiveStep | None = None

    def take_over(self, name: str) -> None:
        self.end_agent(OK)
        self.agent = start_step(self.context, name, "agent", {})

    def agents_context(self) -> Context:
        return self.context if self.agent is None else self.context.with_step(self.agent)

    def end_agent(self, ending: Ending) -> None:
        if self.agent is not None:
            self.agent.end(ending)


def _unit_around(step: ActiveStep | None) -> Unit | None:
    while step is not None:
        if (unit := _units.get(step.id)) is not None:
            return unit if step.ending is None else None
        step = step.parent if step.ending is None else None
    return None


def current_unit(kind: str) -> Unit | None:
    """The innermost unit, if it is of this kind and still running."""
    unit = _unit_around(current_context().active_step())
    return unit if unit is not None and unit.step.kind == kind else None


def has_unit(kind: str, subject: object, point: object) -> bool:
    """Whether another hook point has already made a unit of this work."""
    unit = current_unit(kind) if subject is not None else None
    return unit is not None and unit.subject is subject and unit.point is not point


def note_tool_error(error: BaseException) -> None:
    if tool := current_unit("tool"):
        tool.fail(error)


def wants_content(context: Context) -> bool:
    return any(listener.rules.content for listener in context.listeners())


class Work(NamedTuple):
    step_name: object
    subject: object = None
    arguments: Callable[[], object] | None = None
    """Gives a tool's arguments, less those that the framework injects. It is called only if they are kept."""
    session_id: object = None
    """The framework's own name for the conversation, which is the session where none is set."""


Describe = Callable[[Any, tuple[Any, ...], dict[str, Any]], Work | None]
"""Is given a call's instance, args and kwargs. It returns `None` if the call is to have no step."""

Settle = Callable[[Unit, Any], None]
"""Is given what a call returned, or each item that it yields. It notes the unit's result and ending."""


def _start(framework: Framework, context: Context, work: Work, kind: str, point: object) -> Unit:
    arguments, tags, outer = None, NO_TAGS, context.active_step()
    if work.arguments is not None and wants_content(context):
        with framework.reading():
            arguments = snapshot(work.arguments())
    if work.session_id is not None and (outer is None or outer.tags.session_id is None):
        tags = Tags(session_id=str(work.session_id))
    return Unit(context, str(work.step_name), kind, work.subject, point, tags=tags, arguments=arguments)


def stepping(
    framework: Framework,
    path: str,
    kind: str,
    describe: Describe,
    *,
    awaited: bool = False,
    reads: tuple[str, ...] = (),
    settle: Settle | None = None,
) -> HookPoint:
    """Hook a function so that each call is a unit. Without `settle`, a tool's result is what it returns."""
    settle = settle or (Unit.keep_result if kind == "tool" else None)

    def start(instance: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Unit | None:
        with framework.reading():
            work = describe(instance, args, kwargs)
            if work is not None and not has_unit(kind, work.subject, start):
                return _start(framework, current_context(), work, kind, start)
        return None

    def settled(unit: Unit, result: object) -> object:
        if settle is not None:
            with framework.reading():
                settle(unit, result)
        return result

    def call(wrapped: Any, instance: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if (unit := start(instance, args, kwargs)) is None:
            return wrapped(*args, **kwargs)
        with unit.running():
            return settled(unit, wrapped(*args, **kwargs))

    async def acall(wrapped: Any, instance: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if (unit := start(instance, args, kwargs)) is None:
            return await wrapped(*args, **kwargs)
        with unit.running():
            return settled(unit, await wrapped(*args, **kwargs))

    return HookPoint(path, when_recording(acall if awaited else call), awaited, reads)


def streaming(
    framework: Framework,
    path: str,
    kind: str,
    describe: Describe,
    *,
    reads: tuple[str, ...] = (),
    settle: Settle | None = None,
) -> HookPoint:
    """Hook a generator function, plain or async, so that each generator that is run is a unit.

    Frameworks close a stream once they have its last item. If `settle` has set an ending by then, the unit
    ends so, and not `abandoned`.
    """

    def wrapper(wrapped: Any, instance: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        body = wrapped(*args, **kwargs)
        with framework.reading():
            if (work := describe(instance, args, kwargs)) is not None:
                stream = _Stream(framework, work, kind, wrapper, settle)
                if hasattr(body, "__anext__"):
                    return adrive(body, current_context(), stream.start, stream.watch)
                if hasattr(body, "__next__"):
                    return drive(body, current_context(), stream.start, stream.watch)
        return body

    return HookPoint(path, when_recording(wrapper), reads=reads)


class _Stream:
    """Makes a generator's unit at its first resume, and keeps it for as long as the generator lives."""

    def __init__(self, framework: Framework, work: Work, kind: str, point: object, settle: Settle | None):
        self._framework, self._work, self._kind = framework, work, kind
        self._point, self._settle = point, settle

    def start(self, context: Context) -> ActiveStep:
        self._unit = _start(self._framework, context, self._work, self._kind, self._point)
        self._unit.is_stream = True
        return self._unit.step

    def watch(self, item: object) -> None:
        if self._settle is not None:
            with self._framework.reading():
                self._settle(self._unit, item)


def when_recording(wrapper: Wrapper) -> Wrapper:
    def gate(wrapped: Any, instance: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if current_context().listeners():
            return wrapper(wrapped, instance, args, kwargs)
        return wrapped(*args, **kwargs)

    return gate


def named_instance(instance: Any, args: object, kwargs: object) -> Work:
    return Work(instance.name, instance)


def as_arguments(args: tuple[Any, ...], kwargs: Mapping[str, Any], *injected: str | None) -> dict[str, Any]:
    """A Python call's arguments as one object, in which the positional ones are under `args`."""
    named = {name: value for name, value in kwargs.items() if name not in injected}
    return {"args": args, **named} if args else named


def unwrapped(blocks: Iterable[Any]) -> object:
    """A result that a framework has put in content blocks: each text without its block, and one alone."""
    texts = (
        (block.get("text") if isinstance(block, dict) else getattr(block, "text", None), block)
        for block in blocks
    )
    parts = [text if isinstance(text, str) else block for text, block in texts]
    return parts[0] if len(parts) == 1 else parts
