"""The drivers of streamed calls. They are generators, so nothing is sent until the first chunk is asked for.

No `yield` stands inside a block that catches the leg's errors: what the consumer throws in is not the
leg's failure.
"""

from collections.abc import AsyncGenerator, Callable, Generator
from functools import partial
from typing import Any

from everycall._fallback.active_call import ActiveCall
from everycall._fallback.calls import abegin_request, begin_request
from everycall._fallback.gate import Gate
from everycall._fallback.legs import Leg
from everycall._fallback.sources import END, AsyncSource, Source
from everycall._fallback.workers import Worker
from everycall._runtime import loops

Ask = Callable[[Leg[Any]], object]

# Longer waits overflow the clocks of locks, and are as good as none.
_FOR_EVER_S = 1e6


def stream(start: Callable[[], ActiveCall], ask: Ask) -> Generator[Any, None, None]:
    with start() as active:
        while True:
            begin_request(active)
            gate = active.open_gate()
            source = Source(partial(ask, active.leg), active.context)
            worker = Worker(source) if gate.has_deadline else None
            try:
                while True:
                    try:
                        chunk = source.pull() if worker is None else _pull(worker, gate)
                        passing = gate.finish() if chunk is END else gate.take(chunk)
                    except Exception as error:
                        active.fail(error)
                        break
                    if chunk is END:
                        active.succeed()
                        yield from passing
                        return
                    yield from passing
            finally:
                if worker is None:
                    source.close()
                else:
                    worker.stop()


async def astream(start: Callable[[], ActiveCall], ask: Ask) -> AsyncGenerator[Any, None]:
    with start() as active:
        while True:
            await abegin_request(active)
            gate = active.open_gate()
            source = AsyncSource(partial(ask, active.leg), active.context)
            try:
                while True:
                    try:
                        chunk = await (
                            loops.within(gate.patience(), source.pull, gate.timeout)
                            if gate.has_deadline
                            else source.pull()
                        )
                        passing = gate.finish() if chunk is END else gate.take(chunk)
                    except Exception as error:
                        active.fail(error)
                        break
                    if chunk is END:
                        active.succeed()
                    for item in passing:
                        yield item
                    if chunk is END:
                        return
            finally:
                await source.close()


def _pull(worker: Worker, gate: Gate) -> object:
    patience = gate.patience()
    pending = worker.submit()
    try:
        # `result` could not tell our timeout from a TimeoutError of the leg's.
        pending.exception(patience and min(patience, _FOR_EVER_S))
    except TimeoutError:
        raise gate.timeout() from None
    return pending.result()
