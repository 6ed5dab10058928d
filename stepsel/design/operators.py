"""R's operators on vectors: arithmetic in float64, and comparisons and logic with a third truth value."""

import datetime
import operator
from typing import Any

import numpy as np
import pandas as pd

from stepsel.arrays import Floats
from stepsel.design import vectors
from stepsel.design.columns import Factor, sorted_levels, times
from stepsel.design.vectors import TIMES, Truth, as_text, numbers, side_by_side, truth, vector
from stepsel.tolerances import SEQUENCE_SLACK

MAX_SEQUENCE = 1_000_000

_SYNONYMS = {"**": "^", "%": "%%", "//": "%/%", "&&": "&", "and": "&", "||": "|", "or": "|"}
_ARITHMETIC: dict[str, Any] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "^": operator.pow,
    "%%": lambda left, right: left % right + 0.0,  # never -0.0
    "%/%": operator.floordiv,
}
_COMPARISONS: dict[str, Any] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def operate(left: Any, *rest: Any) -> Any:
    """Apply operators from left to right; `rest` is an operator, an operand, an operator, and so on."""
    for written, right in zip(rest[::2], rest[1::2]):
        name = _SYNONYMS.get(written, written)
        if name in _ARITHMETIC:
            left = _calculate(name, left, right)
        elif name in _COMPARISONS:
            left = _compare(name, left, right)
        else:
            left = _OTHERS[name](left, right)
    return left


def sign(factor: int, value: Any) -> Any:
    return factor * (value if type(value) is int or _is_time(value) else numbers(value))


def negate(value: Any) -> Truth:
    return Truth(1 - truth(value))


def both(left: Any, right: Any) -> Truth:
    left, right = side_by_side(truth(left), truth(right))
    return Truth(np.where((left == 0) | (right == 0), 0.0, left * right))


def either(left: Any, right: Any) -> Truth:
    return negate(both(negate(left), negate(right)))


def is_among(left: Any, right: Any) -> Truth:
    """As R's `%in%`, it is never unknown."""
    if isinstance(left, str) and isinstance(right, str):
        return Truth.of(left == right)
    right = _as_times_of(left, right)
    sought, table = vector(left), vector(right)
    if not (isinstance(sought, Factor) or isinstance(table, Factor)):
        found = np.isin(numbers(sought), numbers(table))
    else:
        texts = set(vectors.as_list(vectors.text(right)))
        found = vectors.text(left).by_level(texts.__contains__) == 1
    return Truth.of(found | (vectors.missing(sought) & vectors.missing(table).any()))


def _contains(left: Any, right: Any) -> Truth:
    return Truth.of(left in right) if isinstance(left, str) and isinstance(right, str) else is_among(left, right)


def sequence(first: Any, last: Any) -> list[float]:
    """R's `first:last`."""
    if np.size(vectors.missing(first)) != 1 or np.size(vectors.missing(last)) != 1:
        raise TypeError("inside a call, a:b counts from one number to another. To combine factors, use interaction()")
    start, stop = (numbers(end).item() for end in (first, last))
    if not abs(stop - start) < MAX_SEQUENCE:
        raise ValueError(f"a sequence can have at most {MAX_SEQUENCE:,} values")
    start = int(start) if start.is_integer() else start
    return [start + (step if stop >= start else -step) for step in range(int(abs(stop - start) + SEQUENCE_SLACK) + 1)]


def columns_of(matrix: Any, places: Any) -> Floats:
    """R's `matrix[, places]`, which counts from 1."""
    values = numbers(matrix)
    if (numbers(places) < 1).any():
        raise IndexError("in [, j], columns count from 1")
    return (values if values.ndim == 2 else values[:, None])[:, numbers(places).astype(int) - 1]


def _calculate(name: str, left: Any, right: Any) -> Any:
    function = _ARITHMETIC[name]
    if type(left) is type(right) is int and name in "+-*":
        return function(left, right)  # options such as df=2 + 1 must stay whole
    if _is_time(left) and _is_time(right):
        return _calculate_times(name, left, right)
    one, other = vector(left), vector(right)
    if name == "+" and all(isinstance(side, Factor) and not side.declared for side in (one, other)):
        return join([one, other], "", keep_missing=True)
    one, other = side_by_side(numbers(one), numbers(other))
    return np.asarray(function(one, other))


def _is_time(value: Any) -> bool:
    return isinstance(value, (*TIMES, pd.DateOffset)) or (isinstance(value, pd.Series) and value.dtype.kind in "mM")


def _is_date(value: Any) -> bool:
    return isinstance(value, datetime.date | np.datetime64) or (_is_time(value) and _kind(value) == "M")


def _kind(value: Any) -> str:
    return value.dtype.kind if isinstance(value, pd.Series) else ""


def _calculate_times(name: str, left: Any, right: Any) -> Any:
    """The result is a date or a duration again, so that `(end - start).dt.days` works."""
    if not (name == "-" and _is_date(left) and _is_date(right)):
        return _ARITHMETIC[name](left, right)
    # Microseconds hold any date, whatever the units and the zones of the two sides.
    end, start = (times(pd.Series(side)).astype("datetime64[us]") for side in (left, right))
    return pd.Series(end - start) if _kind(left) or _kind(right) else (end - start)[0]


def _as_times_of(column: Any, other: Any) -> Any:
    """Read text beside dates or durations as such; a time without a zone is in the column's."""
    if not _is_time(column):
        return other
    if isinstance(other, list | tuple):
        return [_as_times_of(column, item) for item in other]
    if not _is_date(column):
        return pd.Timedelta(other) if isinstance(other, str) else other
    if not isinstance(other, str | datetime.date):
        return other
    moment = pd.Timestamp(other)
    return moment if moment.tz else moment.tz_localize(getattr(getattr(column, "dtype", None), "tz", None))


def _compare(name: str, left: Any, right: Any) -> Truth:
    left, right = _as_times_of(right, left), _as_times_of(left, right)
    one, other = vector(left), vector(right)
    if isinstance(one, Factor) or isinstance(other, Factor):
        one, other = _ranks(name, one, other)
    one, other = side_by_side(numbers(one), numbers(other))
    return Truth.of(_COMPARISONS[name](one, other), np.isnan(one) | np.isnan(other))


def _ranks(name: str, *sides: Any) -> list[Floats]:
    """Turn two sides, at least one of them labels, into numbers that compare as they do."""
    factors = [side for side in sides if isinstance(side, Factor)]
    texts = [vectors.text(side) for side in sides]
    order = sorted_levels(list({*texts[0].levels, *texts[1].levels}))
    if len(factors) == 1 and np.ndim(factors[0].codes) == 0 and factors[0].levels:
        _check_comparable(name, factors[0].levels[0], is_truth=any(isinstance(side, Truth) for side in sides))
    if name not in ("==", "!="):
        if ordered := [factor for factor in factors if factor.ordered]:
            known = list(map(as_text, ordered[0].levels))
            for label in set(order) - set(known):
                raise ValueError(f"{label!r} is not among the ordered levels {known}")
            order = known
        elif len(factors) == 1 or any(factor.declared for factor in factors):
            raise TypeError(f"{name} needs numbers, text on both sides, or an ordered factor")
    place = {label: position for position, label in enumerate(order)}
    return [side.by_level(place.__getitem__) for side in texts]


def _check_comparable(name: str, label: str, *, is_truth: bool) -> None:
    """R compares numbers with text as text, which is only ever meant as in k == "4"."""
    number = pd.to_numeric(label, errors="coerce")
    could_match = label in ("TRUE", "FALSE") if is_truth else as_text(float(number)) == label
    if name not in ("==", "!=") or not could_match:
        raise TypeError(f"a {'logical' if is_truth else 'numeric'} column is compared with the text {label!r}")


def join(parts: list[Any], separator: str, *, keep_missing: bool) -> Factor:
    """Join texts row by row. Otherwise than R's `paste`, `keep_missing` does not write NA."""
    joined = vectors.text(parts[0])
    if not keep_missing:
        joined = _spelled_out(joined)
    for part in map(vectors.text, parts[1:]):
        right = part if keep_missing else _spelled_out(part)
        first, second = side_by_side(joined.codes, right.codes)
        pairs = np.where((first < 0) | (second < 0), -1, first.astype(np.int64) * len(right.levels) + second)
        seen, codes = np.unique(pairs, return_inverse=True)
        places = (divmod(pair, max(len(right.levels), 1)) for pair in seen.tolist())
        texts = [None if i < 0 else joined.levels[i] + separator + right.levels[j] for i, j in places]
        joined = vectors.text_from(codes.reshape(pairs.shape), texts)
    return joined


def _spelled_out(part: Factor) -> Factor:
    return vectors.text_from(np.where(part.codes < 0, len(part.levels), part.codes), [*part.levels, "NA"])


_OTHERS: dict[str, Any] = {
    "&": both,
    "|": either,
    ":": sequence,
    "@": lambda left, right: numbers(left) @ numbers(right),
    "%in%": is_among,
    "in": _contains,
    "not in": lambda left, right: negate(_contains(left, right)),
    "is": operator.is_,
    "is not": operator.is_not,
}
