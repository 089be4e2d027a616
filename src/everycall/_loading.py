"""Importing a part of everycall when it is first needed, in the middle of someone else's program.

Write `with Loading(): from everycall... import ...`, and do nothing else in the block.

- The program's own thread does the importing. A worker of ours would race with the program's imports.
- A fork waits for the block, since a child could never finish a module that another thread had begun.
- `mock.patch.dict(sys.modules)` drops whatever was first imported inside it. A second copy of a module
  would have classes and state that the first does not know, so what a block has imported is put back.
"""

import sys
from _thread import RLock

_PACKAGES = ("everycall", "msgspec", "wrapt", "ahocorasick_rs")
_WAIT_S = 5.0
"""A thread may come here holding one of Python's import locks. No wait is endless, so none is a deadlock."""

_lock = RLock()
_loaded = {name: sys.modules[name] for name in ("everycall", __name__)}


class Loading:
    def __enter__(self) -> None:
        self._held = _lock if _lock.acquire(timeout=_WAIT_S) else None
        if not _loaded.keys() <= sys.modules.keys():
            for name, module in _loaded.copy().items():
                sys.modules.setdefault(name, module)
        self._modules_before = len(sys.modules)

    def __exit__(self, *_: object) -> None:
        try:
            if len(sys.modules) > self._modules_before:
                for name, module in list(sys.modules.copy().items())[self._modules_before :]:
                    if name.partition(".")[0] in _PACKAGES and module is not None:
                        _loaded[name] = module
        finally:
            if self._held is not None:
                self._held.release()


def before_fork() -> None:
    _lock.acquire(timeout=_WAIT_S)


def after_fork_in_parent() -> None:
    try:  # noqa: SIM105 (importing contextlib would make `import everycall` several times slower)
        _lock.release()
    except RuntimeError:
        pass  # The wait ran out.


def after_fork_in_child() -> None:
    global _lock
    _lock = RLock()
