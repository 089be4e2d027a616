"""everycall accounts for every model call that an LLM agent makes.

Names load on first use, so importing this package loads no third-party module and changes nothing.
"""

import importlib

from everycall._loading import Loading as _Loading

TYPE_CHECKING = False
if TYPE_CHECKING:
    from everycall._budget.errors import BudgetExceeded
    from everycall._fallback import Fallback, Leg, Restart, Verdict
    from everycall._recording.budget import Budget, budget
    from everycall._recording.recording import Recording, record
    from everycall._records.attempts import Attempt, ToolCall, Usage
    from everycall._records.events import FallbackEvent
    from everycall._records.runs import Run
    from everycall._records.steps import Step
    from everycall._records.totals import Totals
    from everycall._runtime.manual import attempt
    from everycall._runtime.patches import patch
    from everycall._runtime.scopes import aux, step, turn
    from everycall._runtime.steps import current
    from everycall._store.errors import StoreError
    from everycall._store.store import Store, open_store

__all__ = [
    "Attempt",
    "Budget",
    "BudgetExceeded",
    "Fallback",
    "FallbackEvent",
    "Leg",
    "Recording",
    "Restart",
    "Run",
    "Step",
    "Store",
    "StoreError",
    "ToolCall",
    "Totals",
    "Usage",
    "Verdict",
    "attempt",
    "aux",
    "budget",
    "current",
    "open_store",
    "patch",
    "record",
    "step",
    "turn",
]

_HOMES = {
    "_budget.errors": ("BudgetExceeded",),
    "_fallback": ("Fallback", "Leg", "Restart", "Verdict"),
    "_recording.budget": ("Budget", "budget"),
    "_recording.recording": ("Recording", "record"),
    "_records.attempts": ("Attempt", "ToolCall", "Usage"),
    "_records.events": ("FallbackEvent",),
    "_records.runs": ("Run",),
    "_records.steps": ("Step",),
    "_records.totals": ("Totals",),
    "_runtime.manual": ("attempt",),
    "_runtime.patches": ("patch",),
    "_runtime.scopes": ("aux", "step", "turn"),
    "_runtime.steps": ("current",),
    "_store.errors": ("StoreError",),
    "_store.store": ("Store", "open_store"),
}
_SUBMODULES = ("integrations", "otel", "testing")

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in _SUBMODULES:
            return importlib.import_module(f"{__name__}.{name}")
        if name == "__version__":
            return importlib.import_module("importlib.metadata").version(__name__)
        for home, names in _HOMES.items():
            if name in names:
                with _Loading():
                    module = importlib.import_module(f"{__name__}.{home}")
                found = globals()[name] = getattr(module, name)
                return found
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, *_SUBMODULES]
