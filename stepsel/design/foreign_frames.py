"""Polars' and Arrow's tables, each read one column at a time, so that an unused column is never converted."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from stepsel.arguments import import_extra
from stepsel.design.columns import Factor, Values, from_arrow, interpret, sorted_levels
from stepsel.design.frame import Frame


class ForeignFrame(Frame):
    @cached_property
    def table(self) -> pd.DataFrame:
        return self._converted(range(len(self.names)))

    def select(self, names: Iterable[str]) -> pd.DataFrame:
        return self._converted(sorted(set(map(self.position, names))))

    def read(self, names: Sequence[str]) -> list[Values]:
        return list(map(self._values, names))

    def _values(self, name: str) -> Values:
        return interpret(self.series(name), name)

    def _converted(self, positions: Sequence[int]) -> pd.DataFrame:
        columns = {position: self._column(position).array for position in positions}
        return pd.DataFrame(columns, self.index).set_axis([self.names[at] for at in positions], axis=1)


class PolarsFrame(ForeignFrame):
    def __init__(self, data: Any) -> None:
        self._data = data.clone()
        self.names = list(data.columns)
        self.index = pd.RangeIndex(len(data))

    def _values(self, name: str) -> Values:
        import polars as pl

        column = self._data.to_series(self.position(name))
        if column.dtype == pl.String:  # coded without making a Python string for each row
            return replace(Factor.of(self._categorical(column), name), declared=False)
        return super()._values(name)

    @staticmethod
    def _categorical(column: Any) -> pd.Categorical:
        """An Enum has an order of its own. A Categorical's comes from the rows, so it is sorted."""
        import polars as pl

        is_enum = column.dtype == pl.Enum
        if not is_enum:
            column = column.cast(pl.String)
            column = column.cast(pl.Enum(sorted_levels(column.unique().drop_nulls().to_list())))
        codes = column.to_physical().cast(pl.Int32).fill_null(-1).to_numpy()
        return pd.Categorical.from_codes(codes, column.dtype.categories.to_list(), ordered=is_enum)

    def _column(self, position: int) -> pd.Series:
        import polars as pl

        column = self._data.to_series(position)
        dtype = column.dtype
        if dtype in (pl.Categorical, pl.Enum):
            values = self._categorical(column)
        elif dtype.is_nested():
            values = pd.Series(column.to_list(), dtype=object)
        elif dtype.is_decimal() or str(dtype).endswith("Int128"):
            values = column.cast(pl.Float64).to_numpy()
        elif dtype.is_integer() and column.null_count():  # as floats, long identifiers would merge
            values = pd.arrays.IntegerArray(column.fill_null(0).to_numpy(writable=True), column.is_null().to_numpy())
        else:
            values = column.to_numpy()
        series = pd.Series(values, name=column.name, copy=False)
        zone = getattr(dtype, "time_zone", None)
        return series.dt.tz_localize("UTC").dt.tz_convert(zone) if zone else series

    def _are_numeric(self) -> list[bool]:
        return [dtype.is_numeric() for dtype in self._data.dtypes]

    def _empty(self) -> list[int]:
        def is_empty(column: Any) -> bool:
            if column.dtype.is_float() and not np.isfinite(column[0] or np.nan):
                column = column.fill_nan(None)
            return bool(column.null_count() == len(column))

        return [place for place, column in enumerate(self._data.iter_columns()) if is_empty(column)]


class ArrowFrame(ForeignFrame):
    def __init__(self, stream: Any) -> None:
        """A table that came from pandas says which columns were its index, and which were Categoricals."""
        data = import_extra("pyarrow", "arrow").table(stream)
        origin = data.schema.pandas_metadata or {}
        index = [name for name in origin.get("index_columns", ()) if name in data.column_names]
        self.index = data.select(index).to_pandas().index if index else pd.RangeIndex(len(data))
        for stored in origin.get("index_columns", ()):
            if isinstance(stored, dict):
                span = pd.RangeIndex(stored["start"], stored["stop"], stored["step"], name=stored["name"])
                self.index = span if len(span) == len(data) else self.index
        self._data = data.drop_columns(index)
        self._categoricals = {one["name"] for one in origin.get("columns", ()) if one["pandas_type"] == "categorical"}
        self.names = self._data.column_names

    def _column(self, position: int) -> pd.Series:
        from pyarrow import types

        column = self._data.column(position)
        if types.is_integer(column.type) and column.null_count:  # as floats, long identifiers would merge
            series = column.to_pandas(types_mapper=pd.ArrowDtype)
        else:
            series = from_arrow(column, has_order=self.names[position] in self._categoricals)
        return series.set_axis(self.index).rename(self.names[position])

    def _are_numeric(self) -> list[bool]:
        from pyarrow import types

        return [types.is_floating(kind) or types.is_integer(kind) for kind in self._data.schema.types]

    def _empty(self) -> list[int]:
        from pyarrow import types

        def is_empty(column: Any) -> bool:
            if types.is_floating(column.type) and pd.isna(column[0].as_py()):
                return bool(column.to_pandas().isna().all())
            return bool(column.null_count == len(column))

        return [place for place, column in enumerate(self._data.columns) if is_empty(column)]
