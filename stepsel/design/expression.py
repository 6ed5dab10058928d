"""Evaluates one variable of a formula, and remembers what is needed to do so again on new rows."""

import builtins
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import lru_cache, partial, reduce
from types import CodeType
from typing import Any

import numpy as np
import pandas as pd

from stepsel.arrays import Floats, Mask
from stepsel.design import operators, vectors
from stepsel.design.columns import Factor, Values, interpret, is_times, logical, times
from stepsel.design.contrasts import PATSY_CONTRASTS
from stepsel.design.frame import Frame, aligned, snapshot
from stepsel.design.functions import (
    ARITHMETIC,
    CONSTANTS,
    FUNCTIONS,
    MISSING,
    ROW_BY_ROW,
    TEXT_MAKERS,
    builtin,
    has_memory,
    ifelse,
    match_arguments,
)
from stepsel.design.portable import Portable
from stepsel.design.text import check_not_numbers
from stepsel.design.transforms import Transform
from stepsel.design.translation import translate
from stepsel.design.vectors import Truth
from stepsel.errors import DataError, FormulaError, StepselError, suggestion

# A star import from one of these must not replace R's `log`, `poly` or `scale` with a namesake.
_LIBRARIES = frozenset({"builtins", "math", "numpy", "patsy", "scipy", "sklearn", "statistics", "sympy"})
_OPERATORS = {
    "_operate": operators.operate,
    "_negate": operators.negate,
    "_sign": operators.sign,
    "_columns_of": operators.columns_of,
}
_CONTAINERS = (np.ndarray, pd.Series, pd.Index, pd.Categorical, pd.DataFrame, list, tuple, Mapping)


class Expression:
    """A variable that is not a plain column. It keeps only those of the caller's names that it uses.

    `learnt` has what the first evaluation found, by placeholder: a stateful transform, a function's memory, a summary
    such as a mean, or the levels of an ordered column. If `captured` is empty, it uses only built-in names.
    """

    def __init__(self, text: str, frame: Frame, namespace: Mapping[str, Any]) -> None:
        self.text = text
        try:
            self._translation = translate(text, frame.positions)
        except (SyntaxError, RecursionError) as error:
            hint = f" For the column of that name, write `{text}`." if text in frame.positions else ""
            if not hint and re.fullmatch(r"[\w ]+", text):  # words alone were meant for a column's name
                hint = suggestion(text, frame.names)
            raise FormulaError(f"Cannot read {text}: {error}.{hint}") from error
        self.learnt: dict[str, Any] = {}
        self._builtins: dict[str, str] = {}
        self._bound: dict[str, Portable] = {}
        self.row_data: set[str] = set()
        for slot, name in self._translation.functions.items():
            self._bind_function(slot, name, namespace)
        for head, word in self._translation.names.items():
            self._bind_name(head, word, frame, namespace)
        has_values = any(isinstance(bound.value, _CONTAINERS) for bound in self._bound.values())
        if not (self._translation.functions or self._translation.columns or self.row_data or has_values):
            raise frame.unknown(text)

    def _bind_function(self, slot: str, written: str, namespace: Mapping[str, Any]) -> None:
        name = written.removeprefix("::")
        theirs = namespace.get(name) if name == written else None
        home = getattr(theirs, "__module__", None) or type(theirs).__module__
        if name in FUNCTIONS and not (callable(theirs) and home.partition(".")[0] not in _LIBRARIES):
            self._builtins[slot] = name
            return
        head, *attributes = name.split(".")
        for place in (namespace, CONSTANTS, vars(builtins)) if name == written else ():
            found = reduce(lambda owner, attribute: getattr(owner, attribute, None), attributes, place.get(head))
            if callable(found):
                self._bound[slot] = Portable(found)
                return
        advice = f"Define or import it first.{suggestion(name, FUNCTIONS)}"
        raise FormulaError(f"{self.text} calls {name}(), which is not defined. {advice}")

    def _bind_name(self, head: str, word: str, frame: Frame, namespace: Mapping[str, Any]) -> None:
        if head in namespace:
            value = namespace[head]
            self._bound[head] = Portable(snapshot(value))
            if _has_rows(value, len(frame)):
                self.row_data.add(head)
        elif head in CONSTANTS or head in PATSY_CONTRASTS or (head in FUNCTIONS and self._may_pass_functions):
            self._builtins[head] = head
        elif not (self._translation.binds_names or (hasattr(builtins, head) and self._may_pass_functions)):
            raise frame.unknown(word, within=self.text)

    @property
    def _may_pass_functions(self) -> bool:
        """Only Python's own code takes a function as a value; elsewhere `scale` or `max` is a column that is absent."""
        return self._translation.has_attributes or not self._bound.keys().isdisjoint(self._translation.functions)

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the caller's own rows: new data must bring columns of those names in any case."""
        return vars(self) | {"_bound": {slot: v for slot, v in self._bound.items() if slot not in self.row_data}}

    @property
    def columns(self) -> list[str]:
        return list(self._translation.columns.values())

    @property
    def captured(self) -> dict[str, Any]:
        """The caller's functions and values."""
        return {self._translation.functions.get(slot, slot): bound.value for slot, bound in self._bound.items()}

    @property
    def is_row_by_row(self) -> bool:
        """Say whether each row's value depends on that row alone. A function that finds otherwise refuses a part."""
        return self._calls_only(ROW_BY_ROW, np.where) and not self._translation.reads_whole_column

    def _calls_only(self, known: Mapping[str, Any], also: Any = None) -> bool:
        if self._translation.has_attributes or self._translation.binds_names or self.row_data:
            return False
        return all(
            self._builtins[slot] in known
            if slot in self._builtins
            else isinstance(self._bound[slot].value, np.ufunc) or self._bound[slot].value is also
            for slot in self._translation.functions
        )

    def evaluate(self, frame: Frame) -> Values:
        """The first call teaches the stateful transforms; later ones reuse what they learnt."""
        unknown = np.zeros(len(frame), bool)
        inputs = {slot: self._input(slot, name, frame) for slot, name in self._translation.columns.items()}
        scope = self._scope(frame, unknown) | inputs
        in_order = partial(_in_row_order, frame.index, inputs.values())
        scope |= {
            slot: partial(_call_with, in_order, scope[slot]) for slot in (*_OPERATORS, *self._translation.functions)
        }
        try:
            with np.errstate(all="ignore"):
                values = self._as_values(in_order(eval(_compiled(self._translation.source), scope)), len(frame))
        except StepselError:
            raise
        except Exception as error:
            for name, column in zip(self.columns, frame.read(self.columns)):
                if isinstance(column, Factor) and not column.declared:
                    check_not_numbers(column.levels, column.counts(), name, as_factor=False)
            raise FormulaError(f"Cannot evaluate {self.text}: {type(error).__name__}: {error}") from error
        if isinstance(values, Factor):
            return replace(values, codes=np.where(unknown, -1, values.codes)) if unknown.any() else values
        if values.ndim == 1 and np.isnan(values).any() and self._is_arithmetic:
            # The log of a negative number is a fault to report, like that of zero, and not a missing value.
            had_input = ~np.any([pd.isna(column) for column in inputs.values()], axis=0)
            values = np.where(np.isnan(values) & had_input, np.inf, values)
        return np.where(unknown, np.nan, values.T).T if unknown.any() else values

    @property
    def _is_arithmetic(self) -> bool:
        return self._calls_only(ARITHMETIC) and MISSING.keys().isdisjoint(self._builtins)

    def _as_values(self, result: Any, rows: int) -> Values:
        if isinstance(result, Truth):
            result = logical(result.values) if np.ndim(result.values) == 1 else result.values
        shape = np.shape(result.codes if isinstance(result, Factor) else result)
        if len(shape) not in (1, 2):
            raise DataError(f"{self.text} must give one value for each row.")
        if shape[0] != rows:
            raise DataError(f"{self.text} has {shape[0]} values, but the data have {rows} rows.")
        values = interpret(result, self.text)
        if isinstance(values, Factor) and not TEXT_MAKERS.keys().isdisjoint(self._builtins.values()):
            return replace(values, declared=True)
        return values

    def _input(self, slot: str, name: str, frame: Frame) -> Any:
        column = frame.series(name)
        index = frame.index
        if not (isinstance(index, pd.RangeIndex) and (index.start, index.step, index.name) == (0, 1, None)):
            column = column.reset_index(drop=True)
        if column.dtype == object and is_times(column):
            return pd.Series(times(column))
        if slot in self.learnt:
            # New rows may have an ordered column as plain text, which would compare by the alphabet.
            factor = Factor.of(column, name)
            levels = list(dict.fromkeys([*self.learnt[slot], *factor.used_levels()]))
            return pd.Series(pd.Categorical.from_codes(factor.with_levels(levels).codes, levels, ordered=True))
        if isinstance(column.dtype, pd.CategoricalDtype) and column.dtype.ordered and frame.is_whole:
            self.learnt[slot] = column.dtype.categories.tolist()
        return column

    def _scope(self, frame: Frame, unknown: Mask) -> dict[str, Any]:
        python = partial(vectors.for_python, unknown=unknown)
        scope: dict[str, Any] = {**_OPERATORS, "_python": python, "_holds": lambda value: bool(python(value))}
        scope["_remembered"] = partial(self._remembered, len(frame))
        scope |= {slot: builtin(name) for slot, name in self._builtins.items()}
        scope |= {slot: bound.value for slot, bound in self._bound.items()}
        for name in self.row_data:
            if name in frame.positions:
                scope[name] = self._input(name, name, frame)
            elif name not in scope:
                raise DataError(
                    f"{self.text} uses {name}, which was no column of the data and was not saved with the model. "
                    f"Add a column named {name!r}, or fit the model again."
                )
            elif isinstance(scope[name], pd.Series | pd.DataFrame) and len(scope[name]) == len(frame):
                scope[name] = aligned(scope[name], frame.index, name)
        for slot in self._translation.functions:
            function = scope[slot]
            if hasattr(function, "__patsy_stateful_transform__"):
                scope[slot] = partial(self._transform, slot, function, python)
            elif slot in self._builtins and self._builtins[slot] not in PATSY_CONTRASTS:
                scope[slot] = partial(self._call_builtin, slot, function, frame.is_whole and len(frame) > 0)
            else:
                scope[slot] = partial(_call_foreign, function, python)
        return scope

    def _remembered(self, rows: int, slot: str, compute: Callable[[], Any], is_quantile: bool) -> Any:
        """Keep a summary of the fit's rows, so that a prediction does not depend on the other new rows."""
        if slot in self.learnt:
            return self.learnt[slot]
        value = compute()
        is_by_group = isinstance(value, pd.Series | pd.DataFrame) and value.index.dtype.kind != "f"  # no quantiles
        if is_quantile or not (is_by_group or _has_rows(value, rows)):  # quantiles may be as many as the rows
            self.learnt[slot] = value.item() if isinstance(value, np.floating | np.integer) else value
        return value

    def _call_builtin(self, slot: str, function: Any, may_learn: bool, /, *given: Any, **named: Any) -> Any:
        arguments, options = match_arguments(function, given, named)
        if has_memory(function):
            options["memory"] = self.learnt.setdefault(slot, {}) if may_learn else self.learnt.get(slot)
        try:
            return function(*arguments, **options)
        except TypeError as error:
            # Python names the function that implements R's, which the user has never heard of.
            own_name = f"{getattr(function, '__qualname__', '')}()"
            raise TypeError(str(error).replace(own_name, f"{self._builtins[slot]}()")) from error

    def _transform(self, slot: str, function: Any, python: Any, /, *given: Any, **named: Any) -> Floats:
        """Run a patsy stateful transform on the complete rows; one NaN would spoil a mean or a set of knots."""
        is_ours = isinstance(function, type) and issubclass(function, Transform)
        arguments, options = match_arguments(function.learn, given, named) if is_ours else (list(given), named)
        rows = len(vectors.numbers(arguments[0]))
        if slot in self.learnt:
            places = self.learnt[slot]["columns"]
        else:
            places = [0, *(at for at, item in enumerate(arguments) if at and _is_column(item, rows))]
        columns = {place: vectors.numbers(arguments[place]) for place in places}
        finite = [np.isfinite(column).all(axis=tuple(range(1, column.ndim))) for column in columns.values()]
        complete = np.all(finite, axis=0)
        arguments = [columns[at][complete] if at in columns else python(item) for at, item in enumerate(arguments)]
        options = {name: python(value) for name, value in options.items()}
        if slot in self.learnt:
            transform = self.learnt[slot]["transform"].value
            if not complete.any():
                return np.full((rows, *self.learnt[slot]["shape"]), np.nan)
        else:
            transform = function.__patsy_stateful_transform__()
            transform.memorize_chunk(*arguments, **options)
            transform.memorize_finish()
        computed = np.asarray(transform.transform(*arguments, **options))
        self.learnt.setdefault(slot, {"transform": Portable(transform), "columns": places, "shape": computed.shape[1:]})
        result = np.full((rows, *computed.shape[1:]), np.nan)
        result[complete] = np.where(np.isnan(computed), np.inf, computed)
        for column in columns.values():
            result[np.isinf(column).reshape(rows, -1).any(axis=1)] = np.inf
        return result


@lru_cache(maxsize=1024)
def _compiled(source: str) -> CodeType:
    return compile(source, "<formula>", "eval")


def _has_rows(value: Any, rows: int) -> bool:
    if isinstance(value, Mapping):
        return any(_has_rows(item, rows) for item in value.values())
    shape = (len(value),) if isinstance(value, list | tuple) else getattr(value, "shape", None)
    return isinstance(shape, tuple) and shape[:1] == (rows,)


def _is_column(item: Any, rows: int) -> bool:
    return isinstance(item, Truth) or (isinstance(item, np.ndarray | pd.Series) and item.shape[:1] == (rows,))


def _call_foreign(function: Any, python: Callable[[Any], Any], /, *given: Any, **named: Any) -> Any:
    """Call numpy's or the caller's own function. Integer columns go as float64, which cannot overflow."""
    if function is np.where and len(given) == 3:
        return ifelse(*given)
    if isinstance(function, np.ufunc):
        if len(given) > function.nin or "out" in named:
            raise TypeError(f"{function.__name__}() takes {function.nin} argument(s); for more, see pmin and pmax")
        if any(types.startswith("d") for types in function.types):
            given = tuple(vectors.numbers(item) if isinstance(item, pd.Series) else item for item in given)

    def prepared(value: Any) -> Any:
        value = python(value)
        if not isinstance(value, pd.Series):
            return value
        is_numeric = value.dtype.kind in "iu" or (
            value.dtype == object and isinstance(interpret(value, ""), np.ndarray)
        )
        return pd.Series(vectors.numbers(value)) if is_numeric else value.copy()

    return _call_with(prepared, function, *given, **named)


def _call_with(prepared: Callable[[Any], Any], function: Any, /, *given: Any, **named: Any) -> Any:
    return function(*map(prepared, given), **{name: prepared(value) for name, value in named.items()})


def _in_row_order(index: pd.Index, columns: Collection[pd.Series], value: Any) -> Any:
    """Columns go in labelled 0, 1, 2, and values are read by position, so refuse one whose labels were shuffled.

    Labels that are the data's own, or the keys in a column, as after `table[key]`, are in the rows' order.
    """
    if isinstance(value, pd.Series | pd.DataFrame) and not value.index.equals(index):
        labels = value.index.get_level_values(-1)
        is_shuffled = labels.dtype.kind == "i" and not labels.is_monotonic_increasing
        is_shuffled = is_shuffled and labels.sort_values().equals(pd.RangeIndex(len(index)))
        if is_shuffled and not any(labels.equals(pd.Index(column)) for column in columns):
            raise ValueError(
                "its rows come back in another order. Add .sort_index(level=-1) to put them back, "
                "or .to_numpy() to take them as they come"
            )
    return value
