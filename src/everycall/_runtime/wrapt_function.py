"""The wrapt object that takes a patched function's place. Importing wrapt is slow, so this stands apart."""

import pkgutil
from types import ModuleType
from typing import Any

import wrapt


class WraptFunction(wrapt.FunctionWrapper):  # type: ignore[type-arg]
    """Tells our wrappers from other libraries', and is copied and pickled by reference, as a function is."""

    _self_everycall_layer: Any

    def __copy__(self) -> "WraptFunction":
        return self

    def __deepcopy__(self, memo: object) -> "WraptFunction":
        return self

    def __reduce_ex__(self, protocol: object) -> Any:
        layer = self._self_everycall_layer
        if isinstance(layer.owner, ModuleType):
            return pkgutil.resolve_name, (f"{layer.owner.__name__}:{layer.name}",)
        return getattr, (layer.owner, layer.name)
