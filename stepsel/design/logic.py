"""Comparisons and logic over columns, with R's third truth value: ones, zeros, and NaN for unknown."""

import operator
from typing import Any

import numpy as np
import pandas as pd

from stepsel.arrays import Floats

_COMPARISONS = {
    "Eq": operator.eq,
    "NotEq": operator.ne,
    "Lt": operator.lt,
    "LtE": operator.le,
    "Gt": operator.gt,
    "GtE": operator.ge,
}


def truth(value: Any) -> Floats:
    numbers = value.to_numpy(dtype=float, na_value=np.nan) if isinstance(value, pd.Series) else np.asarray(value, float)
    return np.sign(np.abs(numbers))


def compare(name: str, left: Any, right: Any) -> Floats:
    if name in ("In", "NotIn"):
        found = pd.Series(left).isin(list(right) if np.ndim(right) or isinstance(right, set) else [right])
        return truth(found if name == "In" else ~found)
    for column, other in ((left, right), (right, left)):
        if isinstance(other, str) and getattr(column, "dtype", np.dtype(object)).kind in "fiu":
            raise TypeError(f"a numeric column is compared with the text {other!r}")
    outcome = truth(_COMPARISONS[name](left, right))
    return np.where(np.asarray(pd.isna(left)) | np.asarray(pd.isna(right)), np.nan, outcome)


def both(left: Any, right: Any) -> Floats:
    left, right = truth(left), truth(right)
    return np.where((left == 0) | (right == 0), 0.0, left * right)


def either(left: Any, right: Any) -> Floats:
    return negate(both(negate(left), negate(right)))


def negate(value: Any) -> Floats:
    return 1 - truth(value)


def numeric(value: Any) -> Any:
    """Let booleans count as 0 and 1 in arithmetic, where numpy would take `+` for `or`."""
    return value.astype(float) if getattr(value, "dtype", np.dtype(float)).kind == "b" else value
