"""Pickling for what formulas hold on to: modules, and patsy's transforms and contrasts, all of which refuse it."""

import importlib
from types import ModuleType
from typing import Any


class Portable:
    def __init__(self, value: Any) -> None:
        self.value = value

    def __reduce__(self) -> tuple[Any, ...]:
        import patsy.builtins

        if isinstance(self.value, ModuleType):
            return _import, (self.value.__name__,)
        for name in patsy.builtins.__all__:
            if self.value is getattr(patsy.builtins, name):
                return _import, ("patsy.builtins", name)
        if type(self.value).__module__.startswith("patsy."):
            return _rebuild, (type(self.value), vars(self.value))
        return Portable, (self.value,)


def _import(module: str, name: str | None = None) -> Portable:
    imported = importlib.import_module(module)
    return Portable(imported if name is None else getattr(imported, name))


def _rebuild(kind: type, state: dict[str, Any]) -> Portable:
    value: Any = object.__new__(kind)
    vars(value).update(state)
    return Portable(value)
