"""Retry, cooldown and fallback across providers.

`machine` decides and does no I/O. An `ActiveCall` takes one call through it and reports each move. The
drivers (`calls`, `streams`, `http`) only send, wait and pass chunks on.
"""

from everycall._fallback.fallback import Fallback
from everycall._fallback.gate import Restart
from everycall._fallback.legs import Leg
from everycall._fallback.machine import Verdict

__all__ = ["Fallback", "Leg", "Restart", "Verdict"]
