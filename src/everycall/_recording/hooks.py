"""The patches that every recording needs: on from the first scope's start to the last one's end."""

from everycall import _taps
from everycall._recording import mcp_servers, pool_locks, shutdown
from everycall._runtime import callers, threads
from everycall._runtime.imports import SharedHooks
from everycall._taps import connections
from everycall.integrations import _installers as integrations

hooks = SharedHooks(
    threads.INSTALLERS,
    callers.INSTALLERS,
    _taps.INSTALLERS,
    connections.INSTALLERS,
    integrations.INSTALLERS,
    mcp_servers.INSTALLERS | pool_locks.INSTALLERS | shutdown.INSTALLERS,
).held
