import asyncio
import gc
import time


async def eventually(condition):
    """Wait for `condition`, letting the loop and the collector run."""
    deadline, pause = time.monotonic() + 20, 0.001
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        if pause > 0.005:
            # A full collection is slow with every SDK imported, and seldom needed.
            gc.collect(2 if pause > 0.05 else 1)
        await asyncio.sleep(pause)
        pause = min(pause * 2, 0.5)
