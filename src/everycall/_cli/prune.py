"""`everycall prune`."""

import re
import time

import click

from everycall._cli import terminal
from everycall._cli.options import is_default_store, read_filter, store_option
from everycall._records.formats import counted, format_bytes
from everycall._store import pruning
from everycall._store.filters import parse_age
from everycall._store.location import DEFAULT_STORE

_SMALLEST_LIMIT = 150_000
"""About what an empty SQLite store takes."""


def _age(context: click.Context, option: click.Parameter, text: str | None) -> float | None:
    age = None if text is None else parse_age(text)
    if text is not None and age is None:
        raise click.BadParameter(
            f"{text!r} is not an age. Give a number and a unit (s, m for minutes, h, d or w), such as 30d."
        )
    return age


def _size(context: click.Context, option: click.Parameter, text: str | None) -> int | None:
    if text is None:
        return None
    # A bare number is refused: a guess at its unit could delete what the user meant to keep.
    match = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?(?:([kmgt])(i?)b?|b)", text.strip().lower(), re.ASCII)
    if not match:
        raise click.BadParameter(f"{text!r} is not a size. Give a number and a unit, such as 500MB or 2GiB.")
    size = int(float(match[1]) * (1024 if match[3] else 1000) ** " kmgt".index(match[2] or " "))
    if size < _SMALLEST_LIMIT:
        raise click.BadParameter(f"Even an empty store takes more than {text.strip()}. Give a larger size.")
    return size


@click.command("prune")
@store_option
@click.option("--older-than", "age", metavar="AGE", callback=_age, help="Such as 30d, 12h or 2w.")
@click.option(
    "--where",
    metavar="KEY=VALUE",
    multiple=True,
    help="Forget the records with this value, such as attr:customer=acme. If repeated, all must hold.",
)
@click.option("--max-size", metavar="SIZE", callback=_size, help="Delete the oldest, down to 500MB, say.")
def command(store: str, age: float | None, where: tuple[str, ...], max_size: int | None) -> None:
    """Delete old runs, or one customer's records, and the messages that only they used."""
    if age is None and max_size is None and not where:
        raise click.UsageError("Say what to delete: --older-than AGE, --where KEY=VALUE or --max-size SIZE.")
    if where and max_size is not None:
        raise click.UsageError("--max-size deletes whatever is oldest, so it does not go with --where.")
    chosen = read_filter(None, None, where)
    # An unset shell variable must not stand for every record that has no customer.
    if empty := [key for key, value in chosen.where if not value.strip()]:
        raise click.UsageError(f"--where has no value for {empty[0]}, so nothing was deleted. Give one.")
    if is_default_store() and store != DEFAULT_STORE:
        terminal.write([terminal.paint(f"Pruning {store}")])

    before = None if age is None else time.time() - age
    if where:
        _report(pruning.forget(store, chosen.between(None, before)), "Nothing matches")
    elif max_size is not None:
        gone = pruning.limit_size(store, max_size, before)
        _report(gone, f"The store takes {format_bytes(gone.bytes_after)}")
        if gone.bytes_after > max_size:
            raise click.ClickException(
                f"The store still takes more than {format_bytes(max_size)}. What is left is in use by other "
                "programs, or is the store's own tables. Try again later, or give a larger size."
            )
    elif before is not None:
        _report(pruning.prune(store, before), "Nothing is that old")


def _report(gone: pruning.Pruned, why_nothing: str) -> None:
    counts = {
        "run": gone.runs,
        "attempt": gone.attempts,
        "step": gone.steps,
        "fallback event": gone.fallback_events,
        "message": gone.messages,
    }
    if removed := [counted(count, noun) for noun, count in counts.items() if count]:
        sizes = f"{format_bytes(gone.bytes_before)} to {format_bytes(gone.bytes_after)}"
        click.echo(f"Deleted {', '.join(removed)}. The store went from {sizes}.")
    else:
        click.echo(f"{why_nothing}, so nothing was deleted.")
