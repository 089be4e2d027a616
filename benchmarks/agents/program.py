"""How a program of the table is described. Programs import this, so it needs only the standard library."""

import importlib
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from benchmarks.agents import programs
from tests.support.provider import Answer, Failure

KEY = "sk-made-up"


@dataclass(frozen=True, kw_only=True)
class Program:
    """In `command`, `variables` and `home_files`, these are filled in: `{url}` (the provider's, without
    `/v1`) and `{installed}` (the folder of the program's environment).
    """

    title: str
    pip: Sequence[str] = ()
    npm: Sequence[str] = ()
    """The first package gives the version that the table shows."""
    command: Sequence[str] = ()
    """By default, the program's own module is run, in its environment."""
    proxy: bool = False
    """Whether it runs under `everycall run --proxy`."""
    variables: Mapping[str, str] = field(default_factory=dict)
    """Beside the providers' base URLs and made-up keys, which every program gets."""
    home_files: Mapping[str, str] = field(default_factory=dict)
    """The texts of files to put in its empty home folder, by path."""
    script: Sequence[object] = ()
    """The provider's replies to the first model calls."""
    reply: Callable[[object], object] = lambda request: Answer("Done.", always_usage=True)
    """Gives the reply to each model call after those."""
    tree: Sequence[str] = ()
    """The paths of step kinds that the run must have, such as `agent` and `agent/tool`."""
    retries: int = 0
    """How many attempts must be recorded as retries of an earlier one."""
    limit: str = ""
    """Why some of its calls are neither recorded nor warned of, if that is so."""


def node_program(title, packages, source):
    """A module of JavaScript, whose first call fails once. It runs where its packages are."""
    command = ["env", "--chdir", "{installed}", "node", "--input-type=module", "--eval", source]
    return Program(title=title, npm=packages, command=command, proxy=True, script=[Failure(500)], retries=1)


def names():
    return [module.name for module in pkgutil.iter_modules(programs.__path__)]


def load(name):
    return importlib.import_module(f"{programs.__name__}.{name}").PROGRAM
