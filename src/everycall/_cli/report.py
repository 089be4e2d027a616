"""`everycall report`: write a run as one offline HTML file."""

import os
from pathlib import Path

import click

from everycall._cli.options import store_option
from everycall._records.formats import format_bytes
from everycall._store.queries import open_queries
from everycall._view.report import build_report


@click.command("report")
@click.argument("run", required=False)
@click.option(
    "-o",
    "--output",
    required=True,
    metavar="FILE.html",
    type=click.Path(dir_okay=False, readable=False, path_type=Path),
    help="The file to write, or - for standard output.",
)
@store_option
def command(run: str | None, output: Path, store: str) -> None:
    """Write a run as one HTML file that needs no server and no network.

    RUN is a run's id, or its start; the default is the newest run. The file holds the run's prompts and
    replies, unless it was recorded without content.
    """
    with open_queries(store) as queries:
        if os.path.exists(output) and os.path.exists(queries.location) and output.samefile(queries.location):
            raise click.ClickException(f"{output} is the store itself. Name another file, such as run.html.")
        html = build_report(queries, queries.resolve(run))
    if str(output) == "-":
        click.echo(html, nl=False)
        return
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_bytes(html)
    except OSError as error:
        raise click.ClickException(f"Cannot write {output}: {error.strerror}. Name another file.") from None
    click.echo(f"Wrote {click.format_filename(output)} ({format_bytes(len(html))})", err=True)
