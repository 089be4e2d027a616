"""The functions of a framework that we hook, and what happens when a version of it lacks one.

- Each is checked before it is hooked. One that is missing or has another shape is left alone, and the
  framework's other hook points still work.
- A framework is warned about once in a process, whatever else turns out to be wrong with it.
- A module's function is hooked only once its whole package has loaded. Any sooner, and a `from ... import`
  elsewhere in the package would keep our wrapper for good.
"""

import inspect
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial, reduce
from typing import Any, NamedTuple

from everycall._runtime.guard import fault, log
from everycall._runtime.imports import Installer
from everycall._runtime.patches import Wrapper, hook


class HookPoint(NamedTuple):
    path: str
    """The function's dotted name within the hooked module."""
    wrapper: Wrapper
    awaited: bool = False
    """Whether it must be an `async def`, as the wrapper awaits what it returns."""
    reads: tuple[str, ...] = ()
    """The parameters that the wrapper reads."""

    def problem(self, module: object) -> str | None:
        """Say why the function cannot be hooked, or return `None` if it can."""
        target = _find(module, self.path.split("."))
        if not callable(target):
            return f"{self.path} is missing"
        code = getattr(inspect.unwrap(target), "__code__", None)
        if code is None or (code.co_flags & inspect.CO_VARARGS and code.co_flags & inspect.CO_VARKEYWORDS):
            return None  # Another library's wrapper hides the shape.
        if self.awaited != bool(code.co_flags & inspect.CO_COROUTINE):
            return f"{self.path} is {'not' if self.awaited else 'now'} a coroutine function"
        parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        lost = [name for name in self.reads if name not in parameters]
        return f"{self.path} has no parameter {lost[0]!r}" if lost else None


class Framework:
    def __init__(self, distribution: str, tested_with: str) -> None:
        self.distribution = distribution
        self.tested_with = tested_with
        self.warned = False

    def installer(self, *points: HookPoint) -> Installer:
        return partial(self.hooked, points)

    @contextmanager
    def hooked(self, points: Iterable[HookPoint], module: object) -> Iterator[None]:
        with ExitStack() as patches:
            for point in points:
                *parents, name = point.path.split(".")
                owner = _find(module, parents)
                if problem := point.problem(module):
                    self.warn(problem)
                elif inspect.isroutine(getattr(owner, name)):  # Anything else is a test's mock.
                    patches.enter_context(hook(owner, name, point.wrapper))
            yield

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Guard a look at the framework's objects. If it fails, the user's call goes on."""
        try:
            yield
        except (AttributeError, LookupError) as error:
            self.warn(f"its objects have changed: {error}")
        except Exception:
            fault(f"reading an object of {self.distribution}")

    def unsupported(self, problem: str) -> str:
        from importlib import metadata  # Slow to import, and seldom needed.

        try:
            version = metadata.version(self.distribution)
        except metadata.PackageNotFoundError:
            version = "(version unknown)"
        return (
            f"everycall does not support {self.distribution} {version}: {problem}. "
            f"Upgrade everycall, or use {self.distribution} {self.tested_with}."
        )

    def warn(self, problem: str) -> None:
        if not self.warned:
            self.warned = True
            log.warning(
                "%s Until then some of its steps are missing; attempts are still recorded.",
                self.unsupported(problem),
            )


def _find(module: object, names: list[str]) -> object:
    return reduce(lambda owner, name: getattr(owner, name, None), names, module)


def first_argument(args: tuple[Any, ...], kwargs: dict[str, Any], name: str) -> Any:
    return args[0] if args else kwargs[name]
