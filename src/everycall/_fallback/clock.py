"""The clock of cooldowns: real time, plus the ticks of a test that has frozen its own.

A frozen clock cannot be read as it is. It jumps by decades when it freezes and when it thaws, and a
cooldown that began in between would never end.
"""

import time
from types import BuiltinFunctionType

from everycall._runtime import native

_ticked_s = 0.0
_last_frozen: float | None = None


def monotonic() -> float:
    """Seconds from an arbitrary start. Callers hold the fallback's lock."""
    global _ticked_s, _last_frozen
    frozen = None if type(time.monotonic) is BuiltinFunctionType else time.monotonic()
    if frozen is not None and _last_frozen is not None:
        _ticked_s += max(frozen - _last_frozen, 0.0)
    _last_frozen = frozen
    return native.monotonic() + _ticked_s
