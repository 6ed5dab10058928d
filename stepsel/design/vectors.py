"""The three kinds of value inside an expression, and R's conversions among them.

Numbers are float arrays, truth values are `Truth`, and text and factors are `Factor`. A single value has no dimensions.
"""

import datetime
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from stepsel.arrays import Floats, Mask
from stepsel.design.columns import Factor, days, interpret, sorted_levels, times
from stepsel.errors import listing

TIMES = (datetime.date, datetime.timedelta, np.datetime64, np.timedelta64)
_LISTS = (list, tuple, range, set, frozenset, dict)


class Truth:
    """R's three truth values: ones, zeros, and NaN for unknown."""

    def __init__(self, values: Floats) -> None:
        self.values = values

    @staticmethod
    def of(holds: Any, unknown: Any = False) -> "Truth":
        return Truth(np.where(unknown, np.nan, holds))

    def __bool__(self) -> bool:
        return bool(self.values == 1)


Vector: TypeAlias = Floats | Truth | Factor


def vector(value: Any) -> Vector:
    """Read a column, a literal, a list or a function's result."""
    if isinstance(value, Truth | Factor):
        return value
    if isinstance(value, str):
        return Factor(np.array(0), (value,), declared=False)
    if isinstance(value, TIMES):
        return days(times(pd.Series([value], dtype=object))).reshape(())
    if isinstance(value, _LISTS):
        return _from_list(list(value))
    may_have_gaps = isinstance(value, pd.Series | pd.api.extensions.ExtensionArray | np.ma.MaskedArray)
    if may_have_gaps or np.asarray(value).dtype.kind not in "fiub":
        if np.ndim(value) == 0:
            raise TypeError(f"{value!r} is neither a number nor a label")
        values = interpret(value, "An argument")
        is_truth = isinstance(values, Factor) and values.is_logical and getattr(value, "dtype", "") != "category"
        return Truth(values.as_numbers()) if is_truth else values  # type: ignore[union-attr]
    array = np.asarray(value)
    is_truth = array.dtype.kind == "b" or (isinstance(value, float) and np.isnan(value))  # a bare NA is logical
    return Truth(array.astype(float)) if is_truth else array.astype(float, copy=False)


def _from_list(items: list[Any]) -> Vector:
    if any(isinstance(item, str) for item in items):
        values: Vector = text_from(np.arange(len(items)), [None if pd.isna(i) else as_text(i) for i in items])
    else:
        values = vector(np.array(items) if any(map(np.ndim, items)) else pd.Series(items))
    return _single(values) if len(items) == 1 else values


def _single(values: Vector) -> Vector:
    return Truth(values.values[0]) if isinstance(values, Truth) else values[0]


def numbers(value: Any) -> Floats:
    values = vector(value)
    if isinstance(values, Factor):
        raise TypeError(f"numbers are needed, but it holds the labels {listing(list(map(repr, values.levels)), 3)}")
    return values.values if isinstance(values, Truth) else values


def truth(value: Any) -> Floats:
    return value.values if isinstance(value, Truth) else np.sign(np.abs(numbers(value)))


def missing(value: Any) -> Mask:
    values = vector(value)
    return values.codes < 0 if isinstance(values, Factor) else np.isnan(numbers(values))


def as_text(item: Any) -> str:
    """Write one value as R's `as.character` does.

    >>> [as_text(item) for item in (4.0, 0.1 + 0.2, 100000.0, 123456, True)]
    ['4', '0.3', '1e+05', '123456', 'TRUE']
    """
    if isinstance(item, bool | np.bool_):
        return "TRUE" if item else "FALSE"
    if not isinstance(item, float):
        return str(item).removesuffix(" 00:00:00") if isinstance(item, datetime.date) else str(item)
    if np.isinf(item):
        return "Inf" if item > 0 else "-Inf"
    rounded = float(f"{item:.15g}") + 0.0
    return min(np.format_float_positional(rounded, trim="-"), np.format_float_scientific(rounded, trim="-"), key=len)


def labels(value: Any) -> Factor:
    """Read anything as a factor. A column keeps its own type of level, such as integers or dates."""
    if isinstance(value, pd.Series):
        return Factor.of(value, "An argument")
    values = vector(value)
    if isinstance(values, Factor):
        return values
    array = numbers(values)
    if array.ndim > 1:
        raise TypeError("a factor is made from one column")
    found = Factor.of(array.ravel(), "An argument")
    levels = tuple(map(bool, found.levels)) if isinstance(values, Truth) else found.levels
    return Factor(found.codes.reshape(array.shape), levels)


def text(value: Any) -> Factor:
    factor = labels(value)
    return text_from(factor.codes, list(map(as_text, factor.levels)))


def text_from(codes: Any, texts: Sequence[str | None]) -> Factor:
    """Make plain text from codes into texts, which may repeat, be missing or be in any order."""
    levels = sorted_levels(list(set(texts) - {None}))
    return Factor(Factor(codes, tuple(texts)).with_levels(levels).codes, tuple(levels), declared=False)


def as_list(value: Any) -> list[Any]:
    """Return a vector's elements as Python's own values, with NaN for a missing one."""
    if isinstance(value, _LISTS):
        return list(value)
    if isinstance(value, Truth | Factor):
        factor = labels(value)
        return [np.nan if code < 0 else factor.levels[code] for code in np.ravel(factor.codes).tolist()]
    return value.tolist() if isinstance(value, pd.Series | pd.Index) else np.ravel(value).tolist()


def side_by_side(*arrays: Any) -> list[Any]:
    """Check that arrays have the same rows, and let a column meet each column of a matrix."""
    lengths = sorted({len(array) for array in arrays if np.ndim(array)})
    if len(lengths) > 1:
        raise ValueError(
            f"{lengths[0]} values meet {lengths[-1]}, and only single values are recycled. "
            "To test for any of several values, use %in%"
        )
    has_matrix = any(np.ndim(array) == 2 for array in arrays)
    return [array[:, None] if has_matrix and np.ndim(array) == 1 else array for array in arrays]


def for_python(value: Any, unknown: Mask) -> Any:
    """Give a value the form that patsy would pass to the caller's own code.

    Booleans have no third value, so rows with an unknown truth are marked in `unknown`, and end up missing.
    """
    if isinstance(value, Truth):
        if np.shape(value.values) == unknown.shape:
            unknown |= np.isnan(value.values)
        value = value.values == 1
    elif isinstance(value, Factor):
        if np.ndim(value.codes) == 0:
            return as_list(value)[0]
        column = pd.Series(pd.Categorical.from_codes(value.codes, list(value.levels), ordered=value.ordered))
        return column if value.declared else column.astype(object)
    elif isinstance(value, pd.Series) and value.dtype.kind in "fiub" and value.dtype != bool:
        return value.astype(np.int64 if value.dtype.kind in "iu" and not value.hasnans else float)
    if not isinstance(value, np.ndarray | np.generic) or value.dtype.kind in "mM":
        return value
    return pd.Series(value) if value.shape == unknown.shape else value if value.ndim else value.item()
