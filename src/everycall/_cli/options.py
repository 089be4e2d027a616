"""Options that several commands share."""

import click

DEFAULT_STORE = ".everycall/runs.db"

store_option = click.option(
    "--store",
    metavar="PATH|URL",
    envvar="EVERYCALL_STORE",
    default=DEFAULT_STORE,
    help=f"A SQLite file or a postgresql:// URL. Default: EVERYCALL_STORE, else {DEFAULT_STORE}.",
)
