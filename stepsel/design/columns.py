"""The one place where a column's dtype is interpreted: as numbers, or as a factor."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from stepsel.arrays import Floats, Ints, Mask
from stepsel.design.portable import Portable
from stepsel.errors import DataError


@dataclass(frozen=True)
class Factor:
    """Codes into levels, with -1 for a missing value. `declared` is false for plain text, which may be a mistake."""

    codes: Ints
    levels: tuple[Any, ...]
    ordered: bool = False
    contrast: Portable | None = None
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
            return Factor.of(pd.Series(series.array.__arrow_array__().to_pandas()), name)
        try:
            codes, uniques = pd.factorize(series)
        except TypeError as error:
            raise DataError(f"{name} holds values that are neither numbers nor labels ({error}).") from error
        factor = Factor(codes, tuple(uniques.tolist()))
        return factor.with_levels(sorted_levels(factor.levels))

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

    def as_numbers(self) -> Floats:
        return np.where(self.codes < 0, np.nan, self.codes)


Values: TypeAlias = Floats | Factor  # numbers have one row for each observation

_NUMBER_KINDS = frozenset({"floating", "integer", "mixed-integer-float", "decimal", "empty"})
_DAY = pd.Timedelta(days=1)


def interpret(column: Any, name: str) -> Values:
    """Return a column, or the value of an expression, as float64 numbers or as a factor."""
    if isinstance(column, Factor):
        return column
    if not isinstance(column, pd.Series | pd.api.extensions.ExtensionArray):
        array = np.asarray(column)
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
        return series.to_numpy(dtype=float, na_value=np.nan)
    if kind == "b" or inferred == "boolean":
        return logical(series.to_numpy(dtype=float, na_value=np.nan))
    if kind == "m" or inferred == "timedelta":
        return (pd.to_timedelta(series) / _DAY).to_numpy(dtype=float, na_value=np.nan)
    if kind == "M" or inferred in ("date", "datetime"):
        moments = pd.to_datetime(series.astype(object) if isinstance(series.dtype, pd.ArrowDtype) else series, utc=True)
        return ((moments - pd.Timestamp(0, tz="UTC")) / _DAY).to_numpy(dtype=float, na_value=np.nan)
    if kind == "c" or inferred == "complex":
        raise DataError(f"{name} holds complex numbers. Use their real part or their modulus.")
    return replace(Factor.of(series, name), declared=False)


def logical(truth: Floats) -> Factor:
    """Turn ones, zeros and NaN into a factor."""
    return Factor(np.where(np.isnan(truth), -1, truth).astype(np.int8), (False, True))


def sorted_levels(levels: Sequence[Any]) -> list[Any]:
    try:
        return sorted(levels)
    except TypeError:
        return sorted(levels, key=str)


def is_missing(values: Values) -> Mask:
    if isinstance(values, Factor):
        return values.codes < 0
    return np.isnan(values) if values.ndim == 1 else np.asarray(np.isnan(values).any(axis=1))
