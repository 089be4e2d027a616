"""`everycall prune`."""

import re
import time

import click

from everycall._cli.options import store_option
from everycall._records.formats import counted, format_bytes
from everycall._store.queries import prune

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400}


def _age(context: click.Context, option: click.Parameter, text: str) -> float:
    # A bare number is refused: a guess at its unit could delete what the user meant to keep.
    if match := re.fullmatch(r"(\d{1,12}(?:\.\d+)?) ?([smhdw])", text.strip(), re.ASCII):
        return float(match[1]) * _SECONDS[match[2]]
    raise click.BadParameter(
        f"{text!r} is not an age. Give a number and a unit (s, m for minutes, h, d or w), such as 30d."
    )


@click.command("prune")
@store_option
@click.option(
    "--older-than", "age", metavar="AGE", required=True, callback=_age, help="Such as 30d, 12h or 2w."
)
def command(store: str, age: float) -> None:
    """Delete the runs that ended longer ago than AGE, and the messages that only they used."""
    gone = prune(store, time.time() - age)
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
        click.echo("Nothing is that old, so nothing was deleted.")
