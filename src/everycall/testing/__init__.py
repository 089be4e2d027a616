"""For an agent's tests: recorded or scripted replies, and injected faults. All act on the whole process."""

from everycall._loading import Loading as _Loading

with _Loading():
    from everycall.testing._inject import inject
    from everycall.testing._misses import ReplayMiss
    from everycall.testing._replay import replay
    from everycall.testing._script import script

__all__ = ["ReplayMiss", "inject", "replay", "script"]
