"""`--prices` and `--redact`, from the command line or from `[tool.everycall]`."""

import json
import os
import re
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, NamedTuple

from everycall._recording.user_modules import importable, load_redact
from everycall._runtime.config import RUN_KEYS, Setting, SettingsError, project_root, read_config, read_table

# The rates reach the program in an environment variable, which Linux limits to 128 KiB.
_MAX_RATES_BYTES = 48_000

# A project that only depends on everycall has the name too, but never as a key.
_AS_A_KEY = rb"""everycall["']?\s*(\]|\.|=(?!=))"""


class RunSettings(NamedTuple):
    rates: dict[str, dict[str, float]] | None
    redact_name: str | None
    redact: Callable[[str], str] | None
    folders: list[str]
    """Where the user's own modules are looked for."""


def load(prices: str | None, redact: str | None) -> RunSettings:
    """Check the settings now, rather than in each process of the program. Raises `SettingsError`.

    An option overrides the table.
    """
    root = project_root(Path.cwd())
    folders = list(dict.fromkeys((os.getcwd(), str(root))))
    table = _table(root / "pyproject.toml")
    rates = None
    if prices is not None:
        rates = _rates(Setting("--prices", "prices", prices), Path())
    elif "prices" in table:
        rates = _rates(table["prices"], root)
    named = table.get("redact") if redact is None else Setting("--redact", "redact", redact)
    return RunSettings(rates, named and str(named.value), named and _redact(named, folders), folders)


def _table(path: Path) -> dict[str, Setting]:
    # A fault in a file that has no settings of ours is no reason to stop a program.
    if not (os.access(path, os.R_OK) and re.search(_AS_A_KEY, path.read_bytes().replace(b"\0", b"").lower())):
        return {}
    from everycall._coverage.settings import SPELLINGS

    return {each.name: each for each in read_table(path, SPELLINGS) if each.name in RUN_KEYS}


def _redact(setting: Setting, folders: list[str]) -> Callable[[str], str]:
    try:
        with importable(*folders), redirect_stdout(sys.stderr):
            return load_redact(str(setting.value))
    except ValueError as error:
        raise SettingsError(f"{setting.label}: {error}") from None


def _rates(setting: Setting, base: Path) -> dict[str, dict[str, float]]:
    from everycall._prices import Prices

    label, rates = setting.label, setting.value
    if isinstance(rates, str):
        path = base / os.path.expanduser(rates)
        label, rates = str(path), _parse(path)
    if not (isinstance(rates, dict) and rates):
        raise SettingsError(
            f'{label} holds no rates. Write {{"my-model*": {{"input": 0.5, "output": 1.5}}}}.'
        )
    try:
        Prices(rates)
    except (TypeError, ValueError) as error:
        # Without quotes, TOML reads the name gpt-4.1 as a table inside a table.
        is_nested = any(
            isinstance(each, dict) and dict in map(type, each.values()) for each in rates.values()
        )
        cure = ' In TOML, quote a name with a dot: ["gpt-4.1"].' if is_nested else ""
        raise SettingsError(f"{label}: {error}.{cure}") from None
    if len(json.dumps(rates)) > _MAX_RATES_BYTES:
        raise SettingsError(
            f"{label} holds over {_MAX_RATES_BYTES:,} bytes of rates. Keep those that you use."
        )
    return rates


def _parse(path: Path) -> Any:
    import tomllib

    import yaml

    parsers: dict[str, Callable[[str], Any]] = {
        ".json": json.loads,
        ".toml": tomllib.loads,
        ".yaml": yaml.safe_load,
        ".yml": yaml.safe_load,
    }
    text, parse = read_config(path), parsers.get(path.suffix.lower())
    if parse is None:
        raise SettingsError(f"The format of {path} is unknown. End its name with .json, .toml or .yaml.")
    try:
        return parse(text)
    except (ValueError, RecursionError, yaml.YAMLError) as error:
        raise SettingsError(f"{path} is not valid {path.suffix[1:].upper()}: {error}") from None
