"""Stops a run whose program has another upstream in a file of its settings.

What we set hides such a setting, and the key that goes with it would then be sent to the wrong host. A file's
URL is never adopted unasked, since a folder's files may be a stranger's.
"""

import io
import os
import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path

from dotenv import dotenv_values

from everycall._proxy.upstreams import Upstream, base_of, parse_url, provider_of
from everycall._runtime.config import SettingsError, read_config

_DOTENV_FILES = (".env", ".env.local")


def nearest_dotenv() -> list[Path]:
    """The files of the working folder, or else of the nearest above it, where python-dotenv looks too."""
    for folder in (Path(), *Path.cwd().parents):
        # A virtual environment may be named `.env` as well.
        if found := [folder / name for name in _DOTENV_FILES if os.path.isfile(folder / name)]:
            return found
    return []


def check_dotenv(paths: Iterable[Path], upstreams: Mapping[str, Upstream]) -> list[str]:
    """Check each file's base URLs, and return a note for each that the proxy does not serve at all."""
    notes = []
    served = {variable: upstream for upstream in upstreams.values() for variable in upstream.variables}
    for path in filter(os.path.isfile, paths):
        for variable, value in dotenv_values(stream=io.StringIO(read_config(path))).items():
            if variable in served:
                check(served[variable], value, f"{variable} in {path}")
            elif value and (name := provider_of(variable)):
                notes.append(f"Calls to {variable} in {path} bypass the proxy. Add --upstream {name}=URL.")
    return notes


def check(upstream: Upstream, value: object, source: str) -> None:
    """Raise `SettingsError` if `value`, which `source` holds, is another URL than the upstream's."""
    if not isinstance(value, str) or not value.strip():
        return
    url = parse_url(value, source)
    named, used = base_of(url), upstream.final_base
    if named not in (used, upstream.base):
        option = shlex.quote(f"{upstream.name}={named}")
        secret = ", with its credentials," if url.user or url.query_string else ""
        raise SettingsError(
            f"{source} is {named}, but the proxy would send those calls, and their key, to {used}. "
            f"Add --upstream {option}{secret} or remove that setting."
        )
