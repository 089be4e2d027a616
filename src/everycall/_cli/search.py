"""`everycall search`."""

import json
from collections.abc import Iterator

import click

from everycall._cli import terminal
from everycall._cli.options import filter_options, limit_option, store_option, store_words
from everycall._cli.terminal import paint
from everycall._store.filters import Filter
from everycall._store.queries import open_queries
from everycall._store.search import Hit

DEFAULT_LIMIT = 200


@click.command("search")
@click.argument("text")
@store_option
@filter_options
@limit_option(DEFAULT_LIMIT, "At most this many")
@click.option("--json", "as_json", is_flag=True, help="Write a JSON array.")
def command(text: str, store: str, chosen: Filter, limit: int, as_json: bool) -> None:
    """List the attempts whose messages, reply, tool calls or error hold TEXT, in any case, oldest first.

    A message that is resent counts where it first appears.
    """
    with open_queries(store) as queries:
        found = queries.search(text, chosen, limit + 1 if limit else None)
    hits = found[: limit or None]
    if as_json:
        click.echo(json.dumps([hit._asdict() for hit in hits], indent=2))
    elif not hits:
        click.echo("No attempt holds that text.")
    else:
        hint = (
            f"everycall show {hits[0].run_id} --attempt {hits[0].attempt_id}{store_words(queries.location)}"
        )
        terminal.write([*(line for hit in hits for line in _lines(hit)), paint(f"Read one: {hint}", "faint")])
    if len(found) > len(hits):
        more = f"These are the first {limit:,}. --since finds later ones, and --limit 0 lists all."
        terminal.write([paint(more, "odd")], err=as_json)


def _lines(hit: Hit) -> Iterator[str]:
    about = [terminal.local_time(hit.started_at), hit.model, hit.session_id and f"session {hit.session_id}"]
    facts = terminal.shorten("  ".join(filter(None, about)), 120)
    yield f"{paint(f'{hit.run_id} {hit.attempt_id}', 'strong')}  {paint(facts, 'faint')}"
    place = paint(f"{terminal.shorten(hit.found_in, 20)}:", "side")
    yield f"  {place} {paint(' '.join(hit.excerpt.split()))}"
