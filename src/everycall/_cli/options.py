"""Options that several commands share."""

import shlex

import click
from click.core import ParameterSource

DEFAULT_STORE = ".everycall/runs.db"

store_option = click.option(
    "--store",
    metavar="PATH|URL",
    envvar="EVERYCALL_STORE",
    default=DEFAULT_STORE,
    help=f"A SQLite file or a postgresql:// URL. Default: EVERYCALL_STORE, else {DEFAULT_STORE}.",
)
no_content_option = click.option(
    "--no-content", is_flag=True, help="Keep no messages, replies, tool arguments or error text."
)


def store_words(location: str) -> str:
    """What a suggested command needs to find the same store. `location` is its name without a password."""
    context = click.get_current_context()
    if context.get_parameter_source("store") is not ParameterSource.COMMANDLINE:
        return ""
    return f" --store {shlex.quote(location if '://' in location else context.params['store'])}"
