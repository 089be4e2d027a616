"""The one guard for fail-open code: `except Exception: fault("what we were doing")`.

A fault of ours is logged and the user's call goes on. So that this hides no bug from our own tests,
`strict()` collects faults, and `EVERYCALL_FAULT_LOG` names a file that collects those of child processes.
"""

import logging
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress

log = logging.getLogger("everycall")

_reported: set[str] = set()
_collectors: list[list[str]] = []


def fault(doing: str) -> None:
    """Report the exception being handled, once for each value of `doing`, which must be a constant."""
    kind, _, trace = sys.exc_info()
    # The exception's message and the frames' locals may hold a credential; code locations cannot.
    report = f"{kind.__name__ if kind else 'Fault'} while {doing}\n{''.join(traceback.format_tb(trace))}"
    if _collectors:
        _collectors[-1].append(report + traceback.format_exc())
    elif path := os.environ.get("EVERYCALL_FAULT_LOG"):
        with suppress(OSError), open(path, "a", encoding="utf-8") as file:
            file.write(report)
    if doing not in _reported:
        _reported.add(doing)
        log.error("everycall hit an internal error; your program is not affected. %s", report)


@contextmanager
def strict() -> Iterator[list[str]]:
    """Collect the faults that happen in the block, in any thread. The innermost block gets them."""
    faults: list[str] = []
    _collectors.append(faults)
    try:
        yield faults
    finally:
        _collectors.pop()
