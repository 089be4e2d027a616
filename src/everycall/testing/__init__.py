"""For the tests of an agent: recorded replies, and injected faults. Both act on the whole process."""

from everycall.testing._inject import inject
from everycall.testing._misses import ReplayMiss
from everycall.testing._replay import replay

__all__ = ["ReplayMiss", "inject", "replay"]
