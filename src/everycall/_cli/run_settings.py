"""`--prices` and `--redact`."""

import click

from everycall._launch import settings
from everycall._runtime.config import SettingsError

prices_option = click.option(
    "--prices", metavar="FILE", help="Your own rates by model pattern, as JSON, TOML or YAML."
)
redact_option = click.option(
    "--redact", metavar="MODULE:FUNCTION", help="Your own function from str to str, run on recorded text."
)


def load(prices: str | None, redact: str | None) -> settings.RunSettings:
    try:
        return settings.load(prices, redact)
    except SettingsError as error:
        raise click.UsageError(str(error)) from None
