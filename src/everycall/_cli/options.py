"""Options that several commands share."""

import functools
import os
import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from everycall._store.errors import BadQuestion
from everycall._store.location import DEFAULT_STORE, STORE_VARIABLE

if TYPE_CHECKING:
    from everycall._store.filters import Filter


def _nearest_store() -> str:
    """The default store of this folder or the nearest one above it, within the git repository if any."""
    with suppress(OSError):
        here = Path.cwd()
        for folder in (here, *here.parents):
            if (store := folder / DEFAULT_STORE).exists():
                # Anyone can leave a store in a shared folder such as /tmp.
                return (
                    str(store)
                    if folder != here and store.stat().st_uid == here.stat().st_uid
                    else DEFAULT_STORE
                )
            if os.path.exists(folder / ".git"):
                break
    return DEFAULT_STORE


def _store_option(default: Callable[[], str], described: str) -> Callable[[Any], Any]:
    return click.option(
        "--store",
        metavar="PATH|URL",
        envvar=STORE_VARIABLE,
        default=default,
        help=f"A SQLite file or a postgresql:// URL. Default: EVERYCALL_STORE, else {described}.",
    )


store_option = _store_option(_nearest_store, f"{DEFAULT_STORE}, here or in a folder above")
recording_store_option = _store_option(lambda: DEFAULT_STORE, DEFAULT_STORE)
no_content_option = click.option(
    "--no-content", is_flag=True, help="Keep no messages, replies, tool arguments or error text."
)
upstream_option = click.option(
    "--upstream",
    "upstream_options",
    metavar="NAME=URL",
    multiple=True,
    help="Where the proxy sends what it gets under /NAME, such as openai or anthropic. May be repeated.",
)


def port_option(default: int) -> Callable[[Any], Any]:
    return click.option(
        "--port",
        type=click.IntRange(0, 65535),
        default=default,
        show_default=True,
        help="The port on 127.0.0.1. With 0, any free one.",
    )


def limit_option(default: int, described: str) -> Callable[[Any], Any]:
    return click.option(
        "-n",
        "--limit",
        type=click.IntRange(0, 10**15),
        default=default,
        help=f"{described}; 0 for all. Default: {default}.",
    )


def filter_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command `--since`, `--until` and `--where`, which reach it as one `Filter`, `chosen`."""

    @click.option(
        "--since", metavar="TIME", help="From this time on: 7d, a date, or an ISO time. UTC by default."
    )
    @click.option("--until", metavar="TIME", help="Before this time.")
    @click.option(
        "--where",
        metavar="KEY=VALUE",
        multiple=True,
        help="Only with exactly this value, such as session=user-1 or attr:customer=acme. May be repeated.",
    )
    @functools.wraps(command)
    def with_filter(since: str | None, until: str | None, where: tuple[str, ...], **others: object) -> None:
        with usage_errors():
            command(chosen=read_filter(since, until, where), **others)

    return with_filter


def read_filter(since: str | None, until: str | None, where: tuple[str, ...]) -> "Filter":
    from everycall._store.filters import parse_filter  # `run` has no filter, and would wait for msgspec.

    with usage_errors():
        chosen = parse_filter(since, until, where)
    for key, value in chosen.where:
        if value != value.strip():
            doubt = f"The value {value!r} of {key!r} has white space at an end, and is compared as it is."
            click.echo(doubt, err=True)
    return chosen


@contextmanager
def usage_errors() -> Iterator[None]:
    try:
        yield
    except BadQuestion as error:
        raise click.UsageError(str(error)) from None


def is_default_store() -> bool:
    return click.get_current_context().get_parameter_source("store") is ParameterSource.DEFAULT


def store_words(location: str) -> str:
    """What a suggested command needs to find the same store. `location` is its name without a password."""
    context = click.get_current_context(silent=True)
    if context is None or context.get_parameter_source("store") is not ParameterSource.COMMANDLINE:
        return ""
    return f" --store {shlex.quote(location if '://' in location else context.params['store'])}"
