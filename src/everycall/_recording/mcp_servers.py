"""Makes the stdio servers that an MCP client starts join the run, though the client strips their environment.

It strips it because a server is often someone else's code. So a server is never given a store's password.
Where the store needs one, or there is no store, the server only reports its calls, which become a warning.
"""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from everycall._loading import Loading
from everycall._recording import children
from everycall._recording.children import JoinedRun
from everycall._runtime.context import Listener, current_context
from everycall._runtime.guard import fault
from everycall._runtime.imports import Installer
from everycall._runtime.patches import hook_existing


class Invitation(NamedTuple):
    """What an open recording offers to the servers that start in its context."""

    store: str | None
    rates: Mapping[str, Mapping[str, float]] | None
    report_file: Callable[[], str]
    """Gives the file for the calls of servers that cannot join."""


_invitations: dict[Listener, Invitation] = {}


@contextmanager
def inviting(recording: Listener, invitation: Invitation) -> Iterator[None]:
    _invitations[recording] = invitation
    try:
        yield
    finally:
        del _invitations[recording]


def _spawn(wrapped: Any, _: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    try:
        with Loading():
            from everycall._runtime import proxies

        if (own := kwargs.get("env")) is not None and (
            runs := _runs(_name(kwargs["command"], kwargs["args"]))
        ):
            kwargs = {**kwargs, "env": own | children.variables(runs, own) | proxies.inherited_environment()}
    except Exception:
        fault("inviting an MCP server")
    return wrapped(*args, **kwargs)


def _name(command: str, arguments: Sequence[str]) -> str:
    """Its script's name, or else its command's. Other arguments may be secrets."""
    return os.path.basename(next((word for word in arguments[:3] if word.endswith(".py")), command))


def _runs(server: str) -> list[JoinedRun]:
    """What the server joins, for each recording of this context."""
    inherited = {run.run_id: run for run in children.inherited_runs()}
    invited = {
        each: invitation for each in current_context().listeners() if (invitation := _invitations.get(each))
    }
    # A function that the program gave to `record(redact=...)` cannot be run in another process.
    content = all(
        each.rules.content and (each.run_id in inherited or not each.rules.redact) for each in invited
    )
    runs = [run for run in inherited.values() if run.report_file]
    for recording, (store, rates, report_file) in invited.items():
        run_id = recording.run_id
        if store is None or _needs_password(store):
            runs.append(JoinedRun("", run_id, report_file=report_file(), server=server))
        else:
            run = inherited.get(run_id) or JoinedRun(store, run_id, rates=rates)
            # Observers have their settings in the variables that the server does not get.
            runs.append(run._replace(content=content, observers=()))
    return runs


def _needs_password(store: str) -> bool:
    """Whether the URL holds credentials, or PostgreSQL's own variables may."""
    from urllib.parse import unquote

    if "://" not in store:
        return False
    user = store.partition("://")[2].rpartition("@")[0]
    has_variables = any(name in os.environ for name in ("PGPASSWORD", "PGPASSFILE", "PGSERVICE"))
    options = unquote(store.partition("?")[2]).lower()
    return ":" in user or "password" in options or has_variables


INSTALLERS: dict[str, Installer] = {
    "mcp.client.stdio": lambda module: hook_existing(module, {"_create_platform_compatible_process": _spawn})
}
