"""The patches that every recording needs: on from the first scope's start to the last one's end."""

from everycall import _taps
from everycall._runtime import threads
from everycall._runtime.imports import SharedHooks
from everycall.integrations import _installers as integrations

hooks = SharedHooks(threads.INSTALLERS, _taps.INSTALLERS, integrations.INSTALLERS).held
