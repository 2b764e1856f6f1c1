"""Everything that touches files, Kafka, clusters or the terminal."""

import importlib
import sys
import types
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .kafka.consume import consume as consume
    from .kafka.publish import publish as publish
    from .replay import replay as replay

# Each function's module is imported on first use.
_HOMES = {
    "consume": ".kafka.consume",
    "publish": ".kafka.publish",
    "replay": ".replay",
}

__all__ = list(_HOMES)


class _Package(types.ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(_HOMES[name], __name__), name)

    def __setattr__(self, name: str, value: Any) -> None:
        # Importing the module `replay` would otherwise hide the function of that name.
        if not (name in _HOMES and isinstance(value, types.ModuleType)):
            super().__setattr__(name, value)


sys.modules[__name__].__class__ = _Package
