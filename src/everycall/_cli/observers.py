"""`--observer`."""

import sys
from collections.abc import Sequence
from contextlib import redirect_stdout

import click

from everycall._recording.user_modules import importable
from everycall._runtime import observer_methods

observer_option = click.option(
    "--observer",
    "observers",
    metavar="NAME",
    multiple=True,
    help="An installed observer, such as otel, or module:attribute. May be repeated.",
)


def check_observers(observers: Sequence[str], folders: Sequence[str]) -> None:
    """Refuse a bad observer now, rather than in each process of the program."""
    try:
        with importable(*folders), redirect_stdout(sys.stderr):
            observer_methods.resolve(observers)
    except (TypeError, ValueError) as error:
        raise click.BadParameter(str(error), param_hint="--observer") from None
