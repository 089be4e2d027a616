"""Puts one command behind a proxy of its own, for `everycall run --proxy`."""

import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from everycall._proxy import agents, settings_files
from everycall._proxy.agents import Launch
from everycall._proxy.server import listen, serving
from everycall._proxy.upstreams import Upstream, variables_for
from everycall._runtime import proxies


@contextmanager
def launching(argv: Sequence[str], upstreams: Mapping[str, Upstream], run_id: str) -> Iterator[Launch]:
    """Serve for the length of the block, and give the command and variables that use the proxy."""
    notes = settings_files.check_dotenv(settings_files.nearest_dotenv(), upstreams)
    with tempfile.TemporaryDirectory(prefix="everycall-claims-", ignore_cleanup_errors=True) as claims:
        with listen(0, upstreams) as listener, serving(listener, upstreams, claims) as url:
            bases = {name: upstream.base for name, upstream in upstreams.items()}
            launch = Launch(list(argv), url, upstreams, notes=notes)
            launch.variables |= variables_for(upstreams, url) | _bypass_outer_proxy()
            launch.variables |= proxies.environment(proxies.Proxy(url, bases, run_id, claims))
            agents.adapt(launch)
            with proxies.served_here(url):
                yield launch


def _bypass_outer_proxy() -> dict[str, str]:
    """A company's proxy cannot reach ours, and must not be shown the keys in plain HTTP."""
    if not any(name.lower() in ("http_proxy", "https_proxy", "all_proxy") for name in os.environ):
        return {}
    hosts = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    if hosts == "*":
        return {}
    return dict.fromkeys(("no_proxy", "NO_PROXY"), f"{hosts or ''},127.0.0.1".lstrip(","))
