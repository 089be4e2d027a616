"""Stops a run whose program has another upstream in a file of its settings.

What we set hides such a setting, and the key that goes with it would then be sent to the wrong host. A file's
URL is never adopted unasked, since a folder's files may be a stranger's.
"""

import io
import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path

from dotenv import dotenv_values

from everycall._proxy.upstreams import Upstream, base_of, parse_url
from everycall._runtime.config import SettingsError, read_config


def check_dotenv(paths: Iterable[Path], upstreams: Mapping[str, Upstream]) -> None:
    for path in filter(Path.is_file, paths):  # A virtual environment may be named `.env` too.
        values = dotenv_values(stream=io.StringIO(read_config(path)))
        for upstream in upstreams.values():
            for variable in upstream.variables:
                check(upstream, values.get(variable), f"{variable} in {path}")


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
