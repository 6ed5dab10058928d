"""Evaluates one variable of a formula, and remembers what is needed to do so again on new rows."""

import builtins
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd

from stepsel.arrays import Floats
from stepsel.design import logic
from stepsel.design.columns import Factor, Values, interpret
from stepsel.design.frame import Frame, aligned
from stepsel.design.functions import CONSTANTS, CONTRASTS, ELEMENTWISE, FUNCTIONS, ROW_BY_ROW
from stepsel.design.portable import Portable
from stepsel.design.translation import compile_translation, translate
from stepsel.errors import DataError, FormulaError, StepselError, caller_frame

# A star import from one of these must not replace R's `log`, `poly` or `scale` with a namesake.
_LIBRARIES = frozenset({"builtins", "math", "numpy", "patsy", "scipy", "sklearn", "sympy"})
_LOGIC = {f"_{name}": getattr(logic, name) for name in ("compare", "both", "either", "negate", "numeric")}


def caller_namespace() -> Mapping[str, Any]:
    frame, _ = caller_frame()
    return ChainMap(frame.f_locals, frame.f_globals)


class Expression:
    """A variable that is not a plain column. It keeps only those of the caller's names that it uses."""

    def __init__(self, text: str, frame: Frame, namespace: Mapping[str, Any]) -> None:
        self.text = text
        self._translation = translate(text, frame.positions)
        functions = {slot: self._find_function(name, namespace) for slot, name in self._translation.functions.items()}
        names = {}
        for head, word in self._translation.names.items():
            for place in (namespace, CONSTANTS, CONTRASTS, FUNCTIONS):
                if head in place:
                    names[head] = _snapshot(place[head])
                    break
            else:
                if " for " not in text and "lambda" not in text and not hasattr(builtins, head):
                    raise frame.unknown(word, within=text)
        if not functions and not self._translation.columns and not any(map(np.ndim, names.values())):
            raise frame.unknown(text)
        self._bound = {slot: Portable(value) for slot, value in (functions | names).items()}
        self._transforms: dict[str, Portable] = {}
        self._shapes: dict[str, tuple[int, ...]] = {}
        self._names = names.keys() | set()
        is_simple = not self._translation.has_attributes and not any(map(np.ndim, names.values()))
        self._is_elementwise = is_simple and all(_is_among(f, ELEMENTWISE) for f in functions.values())
        # Without levels, factor()'s labels go to whichever values happen to be present.
        is_simple = is_simple and ("labels" not in text or "levels" in text)
        self.is_row_by_row = is_simple and all(f is np.where or _is_among(f, ROW_BY_ROW) for f in functions.values())

    @property
    def columns(self) -> list[str]:
        return [name for name, _ in self._translation.columns.values()]

    @property
    def captured(self) -> dict[str, Any]:
        return {self._translation.functions.get(slot, slot): bound.value for slot, bound in self._bound.items()}

    def evaluate(self, frame: Frame) -> Values:
        """The first call teaches the stateful transforms; later ones reuse what they learnt."""
        unknown = np.zeros(len(frame), bool)
        inputs = {slot: self._input(frame, name, raw) for slot, (name, raw) in self._translation.columns.items()}
        scope = {**_LOGIC, **inputs, "_settle": partial(_settle, unknown)}
        for slot, bound in self._bound.items():
            scope[slot] = bound.value
            if hasattr(bound.value, "__patsy_stateful_transform__") and slot not in self._names:
                scope[slot] = partial(self._transform, slot)
            elif slot in self._names and slot in frame.positions and np.ndim(bound.value):
                scope[slot] = self._input(frame, slot, raw=False)
            elif slot in self._names and isinstance(bound.value, pd.Series) and len(bound.value) == len(frame):
                scope[slot] = aligned(bound.value, frame.table.index, slot)
        try:
            with np.errstate(all="ignore"):
                values = interpret(eval(compile_translation(self._translation), scope), self.text)
        except StepselError:
            raise
        except Exception as error:
            for name in self.columns:
                frame.check_not_numbers(name)
            raise FormulaError(f"Cannot evaluate {self.text}: {type(error).__name__}: {error}") from error
        if not isinstance(values, Factor) and values.ndim not in (1, 2):
            raise DataError(f"{self.text} must give one value for each row.")
        if len(values) != len(frame):
            raise DataError(f"{self.text} has {len(values)} values, but the data have {len(frame)} rows.")
        if isinstance(values, Factor):
            return replace(values, codes=np.where(unknown, -1, values.codes)) if unknown.any() else values
        if self._is_elementwise and values.ndim == 1 and np.isnan(values).any():
            # The log of a negative number is a fault to report, like that of zero, and not a missing value.
            had_input = ~np.any([pd.isna(column) for column in inputs.values()], axis=0)
            values = np.where(np.isnan(values) & had_input, np.inf, values)
        return np.where(unknown, np.nan, values.T).T if unknown.any() else values

    def _input(self, frame: Frame, name: str, raw: bool) -> Any:
        if not raw and self._is_elementwise and frame.is_plain_number(name):
            return frame.read([name])[0]
        column = frame.series(name).reset_index(drop=True)
        if raw or column.dtype.kind in "mM" or column.dtype == bool:
            return column
        values = interpret(column, name)
        if not isinstance(values, Factor):
            return pd.Series(values)
        return pd.Series(values.as_numbers()) if values.is_logical else column

    def _transform(self, slot: str, *arguments: Any, **options: Any) -> Floats:
        """Run a patsy stateful transform on the complete rows; one NaN would spoil a mean or a set of knots."""
        rows = len(arguments[0])
        is_column = [np.ndim(item) > 0 and len(item) == rows and not isinstance(item, list) for item in arguments]
        columns = [np.asarray(item, float) if flag else item for item, flag in zip(arguments, is_column)]
        finite = [
            np.isfinite(item).all(axis=tuple(range(1, item.ndim))) for item, flag in zip(columns, is_column) if flag
        ]
        complete = np.all(finite, axis=0)
        given = [item[complete] if flag else item for item, flag in zip(columns, is_column)]
        if slot not in self._transforms:
            transform = self._bound[slot].value.__patsy_stateful_transform__()
            transform.memorize_chunk(*given, **options)
            transform.memorize_finish()
            self._transforms[slot] = Portable(transform)
        elif not complete.any():
            return np.full((rows, *self._shapes[slot]), np.nan)
        computed = np.asarray(self._transforms[slot].value.transform(*given, **options))
        self._shapes[slot] = computed.shape[1:]
        result = np.full((rows, *computed.shape[1:]), np.nan)
        result[complete] = np.where(np.isnan(computed), np.inf, computed)
        result[np.isinf(columns[0]).reshape(rows, -1).any(axis=1)] = np.inf
        return result

    def _find_function(self, name: str, namespace: Mapping[str, Any]) -> Any:
        head, *attributes = name.split(".")
        theirs = namespace.get(name)
        if name in FUNCTIONS:
            home = getattr(theirs, "__module__", None) or type(theirs).__module__
            return theirs if callable(theirs) and home.partition(".")[0] not in _LIBRARIES else FUNCTIONS[name]
        for place in (namespace, CONSTANTS, vars(builtins)):
            found = reduce(lambda owner, attribute: getattr(owner, attribute, None), attributes, place.get(head))
            if callable(found):
                return found
        raise FormulaError(f"{self.text} calls {name}(), which is not defined. Define or import it first.")


def _is_among(function: Any, functions: Mapping[str, Any]) -> bool:
    return isinstance(function, np.ufunc) or any(function is known for known in functions.values())


def _snapshot(value: Any) -> Any:
    return value.copy() if isinstance(value, np.ndarray | pd.Series | list | dict) else value


def _settle(unknown: Any, truth: Floats) -> Any:
    if truth.shape != unknown.shape:
        return truth == 1
    unknown |= np.isnan(truth)
    return pd.Series(truth == 1)
