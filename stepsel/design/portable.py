"""Pickling for what formulas hold on to: modules, and patsy's transforms and contrasts, all of which refuse it."""

import importlib
from types import ModuleType
from typing import Any

import patsy.builtins


class Portable:
    def __init__(self, value: Any) -> None:
        self.value = value

    def __reduce__(self) -> tuple[Any, ...]:
        if isinstance(self.value, ModuleType):
            return _import, (self.value.__name__,)
        for name in patsy.builtins.__all__:
            if self.value is getattr(patsy.builtins, name):
                return _builtin, (name,)
        if type(self.value).__module__.startswith("patsy."):
            return _rebuild, (type(self.value), vars(self.value))
        return Portable, (self.value,)


def _import(name: str) -> Portable:
    return Portable(importlib.import_module(name))


def _builtin(name: str) -> Portable:
    return Portable(getattr(patsy.builtins, name))


def _rebuild(kind: type, state: dict[str, Any]) -> Portable:
    value: Any = object.__new__(kind)
    vars(value).update(state)
    return Portable(value)
