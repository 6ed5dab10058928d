"""Pickling for what formulas hold on to: modules, and patsy's transforms and contrasts, all of which refuse it."""

import importlib
from types import ModuleType
from typing import Any


class Portable:
    def __init__(self, value: Any) -> None:
        self.value = value

    def __reduce__(self) -> tuple[Any, ...]:
        from patsy import builtins

        if isinstance(self.value, ModuleType):
            return _import, (self.value.__name__,)
        for name in builtins.__all__:
            if self.value is getattr(builtins, name):
                return _import, ("patsy.builtins", name)
        if (kind := type(self.value)).__module__.startswith("patsy."):
            return _rebuild, (kind.__module__, kind.__name__, vars(self.value))
        return Portable, (self.value,)


def _import(module: str, name: str | None = None) -> Portable:
    # The package first: a thread that goes straight to a submodule can break another thread's import of the package.
    importlib.import_module(module.partition(".")[0])
    imported = importlib.import_module(module)
    return Portable(imported if name is None else getattr(imported, name))


def _rebuild(module: str, name: str, state: dict[str, Any]) -> Portable:
    value: Any = object.__new__(_import(module, name).value)
    vars(value).update(state)
    return Portable(value)
