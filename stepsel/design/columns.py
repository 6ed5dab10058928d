"""The one place where a column's dtype is interpreted: as numbers, or as a factor."""

import datetime
import unicodedata
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from stepsel.arrays import Floats, Ints, Mask
from stepsel.errors import DataError


@dataclass(frozen=True)
class Factor:
    """Codes into levels, with -1 for a missing value. `declared` is false for plain text, which may be a mistake.

    `ordered` says that the levels have a rank. It does not change their coding, which is up to `contrast`.
    """

    codes: Ints
    levels: tuple[Any, ...]
    ordered: bool = False
    contrast: Any = None  # None for treatment coding, or a Portable of a contrast that patsy can use
    declared: bool = True

    @staticmethod
    def of(column: Any, name: str) -> "Factor":
        """A Categorical keeps its own order; other values are sorted."""
        if isinstance(column, Factor):
            return replace(column, declared=True)
        values = column.array if isinstance(column, pd.Series) else column
        if isinstance(values, pd.Categorical):
            return Factor(values.codes, tuple(values.categories.tolist()), bool(values.ordered))
        series = column if isinstance(column, pd.Series) else pd.Series(values)
        if "dictionary" in str(series.dtype):
            return Factor.of(from_arrow(series.array.__arrow_array__()), name)
        try:
            codes, uniques = pd.factorize(series)
        except TypeError as error:
            raise DataError(f"{name} holds values that are neither numbers nor labels ({error}).") from error
        levels = uniques.tolist()
        if series.dtype == object and len(set(map(str, levels))) < len(levels):
            levels = list(map(str, levels))  # a reader that works in chunks leaves both 1 and "1"
        return Factor(codes, tuple(levels)).with_levels(sorted_levels(list(dict.fromkeys(levels))))

    @property
    def is_logical(self) -> bool:
        return len(self.levels) == 2 and self.levels[0] is False and self.levels[1] is True

    def __getitem__(self, rows: Any) -> "Factor":
        return replace(self, codes=self.codes[rows])

    def __len__(self) -> int:
        return len(self.codes)

    def with_levels(self, levels: Sequence[Any]) -> "Factor":
        """Recode to other levels; values outside them become missing."""
        place = {level: position for position, level in enumerate(levels)}
        recode = np.array([*(place.get(level, -1) for level in self.levels), -1])
        return replace(self, codes=recode[self.codes], levels=tuple(levels))

    def counts(self) -> Ints:
        return np.bincount(self.codes[self.codes >= 0], minlength=len(self.levels))

    def used_levels(self) -> tuple[Any, ...]:
        return tuple(level for level, count in zip(self.levels, self.counts().tolist()) if count)

    def by_level(self, function: Callable[[Any], float]) -> Floats:
        """Apply a function once to each level. A missing value gives NaN."""
        return np.asarray(np.array([*map(function, self.levels), np.nan], float)[self.codes])

    def as_numbers(self) -> Floats:
        return np.where(self.codes < 0, np.nan, self.codes)


Values: TypeAlias = Floats | Factor  # numbers have one row for each observation

_NUMBER_KINDS = frozenset({"floating", "integer", "mixed-integer-float", "decimal", "empty"})
_TIME_KINDS = frozenset({"date", "datetime", "datetime64", "timedelta", "timedelta64"})
_DAY = np.timedelta64(1, "D")
# Unicode's collation puts these before the digits and letters, in this order.
_SIGNS = "\t\n\r _-–—,;:!?.'\"()[]{}@*/\\&#%`^+±<=>|~≤≥$£¥€"
_COLLATION = {ord(sign): place for place, sign in enumerate(_SIGNS)}


def interpret(column: Any, name: str) -> Values:
    """Return a column, or the value of an expression, as float64 numbers or as a factor."""
    if isinstance(column, Factor):
        return column
    if isinstance(column, pd.Series) and isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiu":
        return np.asarray(column.values, dtype=float)
    if isinstance(column, pd.DataFrame) and column.shape[1] == 1:
        column = column.iloc[:, 0]
    if not isinstance(column, pd.Series | pd.api.extensions.ExtensionArray):
        array = as_array(column, name)
        if array.ndim == 2 and array.shape[1] == 1:
            array = array[:, 0]
        if array.dtype.kind in "fiu" or (array.ndim == 2 and array.dtype.kind == "b"):
            return array.astype(float, copy=False)
        if array.ndim != 1:
            raise DataError(f"{name} must give one number or label for each row.")
        column = array if isinstance(column, np.ndarray) else list(column)
    series = column if isinstance(column, pd.Series) else pd.Series(column)
    if isinstance(series.dtype, pd.CategoricalDtype) or "dictionary" in str(series.dtype):
        return Factor.of(series, name)
    kind = series.dtype.kind
    inferred = pd.api.types.infer_dtype(series, skipna=True) if kind in "OSUV" else ""
    if kind in "fiu" or inferred in _NUMBER_KINDS:
        try:
            return series.to_numpy(dtype=float, na_value=np.nan)
        except OverflowError as error:
            raise DataError(f"{name} holds a number that is out of floating-point range. Rescale it.") from error
    if kind == "b" or inferred == "boolean":
        return logical(series.to_numpy(dtype=float, na_value=np.nan))
    if kind in "mM" or inferred in _TIME_KINDS:
        return days(times(series))
    if kind == "c" or inferred == "complex":
        raise DataError(f"{name} holds complex numbers. Use their real part or their modulus.")
    factor = Factor.of(series, name)
    if all(isinstance(level, Real | Decimal) for level in factor.levels) and "mixed" in inferred:
        return factor.by_level(float)  # numbers of several types, as fillna(0) leaves among Decimals
    return replace(factor, declared=False)


def as_array(given: Any, name: str) -> Any:
    """A masked array's masked entries become missing."""
    if isinstance(given, np.ma.MaskedArray):
        gap: Any = np.nan if given.dtype.kind in "fiu" else None
        return np.where(given.mask, gap, given.data)
    try:
        return np.asarray(given)
    except ValueError as error:
        raise DataError(f"{name} must give one number or label for each row; its entries differ in length.") from error


def logical(truth: Floats) -> Factor:
    """Turn ones, zeros and NaN into a factor."""
    return Factor(np.where(np.isnan(truth), -1, truth).astype(np.int8), (False, True))


def from_arrow(column: Any, *, has_order: bool = False) -> pd.Series:
    """An Arrow dictionary lists its values as they came, so they are sorted unless it is ordered or `has_order`."""
    series = column.to_pandas(date_as_object=False)
    if isinstance(series.dtype, pd.CategoricalDtype) and not (has_order or series.dtype.ordered):
        return series.cat.reorder_categories(sorted_levels(series.dtype.categories.tolist()))
    return series


def is_times(series: pd.Series) -> bool:
    return series.dtype.kind in "mM" or pd.api.types.infer_dtype(series, skipna=True) in _TIME_KINDS


def times(series: pd.Series) -> Any:
    """Return dates (in UTC) or durations as a numpy array, in a unit that can hold them."""
    if isinstance(series.dtype, pd.ArrowDtype):
        return series.array.__arrow_array__().to_numpy()
    if isinstance(series.dtype, pd.DatetimeTZDtype):
        return series.dt.tz_convert(None).to_numpy()
    if series.dtype != object:
        return series.to_numpy()
    codes, distinct = pd.factorize(series.to_numpy())
    if len(distinct) and isinstance(distinct[0], datetime.timedelta | np.timedelta64):
        return np.array([*distinct, "NaT"], "timedelta64[us]")[codes]
    return np.array([*(pd.Timestamp(moment).asm8 for moment in distinct), "NaT"], "datetime64[us]")[codes]


def days(moments: Any) -> Floats:
    """Return durations in days, and dates in days since 1970; the same numbers whatever their unit."""
    whole = moments.astype(f"{moments.dtype.kind}8[D]")
    return np.asarray(whole.view("m8[D]") / _DAY + (moments - whole) / _DAY)


def sorted_levels(levels: Sequence[Any]) -> list[Any]:
    """Sort text as R does in an English locale, and anything else by its own order.

    >>> sorted_levels(["Yes", "no", "No", "18-64", "<18"])
    ['<18', '18-64', 'no', 'No', 'Yes']
    """
    if not any(isinstance(level, str) for level in levels):
        with suppress(TypeError):
            return sorted(levels)
    return sorted(levels, key=_collation_key)


def _collation_key(level: Any) -> tuple[str, str, str]:
    """Letters decide first, then accents, and then case, with lower case first."""
    text = letters = str(level)
    if not text.isascii():
        text = unicodedata.normalize("NFD", text)
        letters = "".join(character for character in text if not unicodedata.combining(character))
    return letters.casefold().translate(_COLLATION), text.casefold(), text.swapcase()


def is_missing(values: Values) -> Mask:
    if isinstance(values, Factor):
        return values.codes < 0
    return np.isnan(values) if values.ndim == 1 else np.asarray(np.isnan(values).any(axis=1))
