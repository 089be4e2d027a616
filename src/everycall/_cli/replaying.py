"""`--replay`, of `run` and of `export`."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import click

from everycall._cli import terminal
from everycall._records.formats import counted
from everycall._store.filters import Filter
from everycall._store.queries import open_queries
from everycall.testing._export import export
from everycall.testing._resume import Plan, planning, resuming
from everycall.testing._stored import NothingToReplay

_NUMBERS_SHOWN = 8


def write_file(store: str, reference: str | None, chosen: Filter, path: Path) -> None:
    with open_queries(store) as queries:
        run_id = queries.resolve(reference).id
        attempts = list(queries.attempts(run_id, chosen))
    if os.path.realpath(path.expanduser()) == os.path.realpath(os.path.expanduser(store)):
        raise click.UsageError(f"{path} is the store itself. Give --replay the name of a new file.")
    try:
        exported = export(attempts, run_id, path.expanduser())
    except NothingToReplay as error:
        raise click.ClickException(str(error)) from None
    except OSError as error:
        raise click.ClickException(f"{path} could not be written: {error.strerror}.") from None
    lines = [f"Wrote {counted(exported.requests, 'request')} of run {run_id} to {path}."]
    for shortfall, numbers in exported.shortfalls.items():
        shown = ", ".join(map(str, numbers[:_NUMBERS_SHOWN])) + ", ..." * (len(numbers) > _NUMBERS_SHOWN)
        lines.append(f"{'Each of attempts' if numbers[1:] else 'Attempt'} {shown} {shortfall}.")
    _say(*lines)


@contextmanager
def replaying(
    store: str, reference: str, redact: Callable[[str], str] | None, *, with_proxy: bool
) -> Iterator[Plan]:
    """Prepare a stored run's answers for the program that runs inside the block, and for its proxy."""
    with ExitStack() as stack:
        with open_queries(store) as queries:
            run_id = queries.resolve(reference).id
            try:
                plan = stack.enter_context(planning(queries.attempts(run_id), run_id))
            except NothingToReplay as error:
                raise click.ClickException(str(error)) from None
        if with_proxy:
            stack.enter_context(resuming(plan.folder, redact))
        _say(
            f"everycall: replaying up to {counted(plan.answers, 'call')} of run {run_id}. "
            "The program's tools run again, with their side effects."
        )
        yield plan
        # Whatever has become of stderr, the status is the program's.
        with suppress(OSError, AttributeError):
            _say(f"everycall: replayed {plan.taken()} of {counted(plan.answers, 'stored call')}.")


def _say(*lines: str) -> None:
    terminal.write([terminal.paint(line) for line in lines], err=True)
