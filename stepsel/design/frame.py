"""A snapshot of the user's table, with quick access to its columns by name."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from stepsel.design.columns import Values, interpret
from stepsel.errors import DataError, FormulaError, listing, suggestion, warn

_COPY_ON_WRITE = int(pd.__version__.partition(".")[0]) >= 3
# With so few rows and so many columns, copying them at once beats pandas' cost for each single one.
_BULK_ROWS = 10_000
_BULK_COLUMNS = 8


def is_dask(data: Any) -> bool:
    return hasattr(type(data), "to_delayed") and hasattr(type(data), "columns") and data.ndim == 2


def without_rows(dask_frame: Any) -> pd.DataFrame:
    from dask.dataframe.utils import make_meta

    return make_meta(dask_frame)


def to_pandas(data: Any) -> pd.DataFrame:
    """Convert every column of a table."""
    return data if isinstance(data, pd.DataFrame) else Frame.of(data).table


def snapshot(value: Any) -> Any:
    """Copy a value that its owner could edit later."""
    if isinstance(value, pd.Series | pd.DataFrame):
        return value.copy(deep=not _COPY_ON_WRITE)
    return value.copy() if isinstance(value, np.ndarray | list | dict) else value


def aligned(given: Any, index: pd.Index, name: str) -> Any:
    """Put a Series or a DataFrame in the order of the rows, by its index. Anything else is in that order already."""
    if not isinstance(given, pd.Series | pd.DataFrame):
        return given
    if not given.index.equals(index):
        advice = f"A {type(given).__name__} aligns by index; pass an array to align by position."
        if not given.index.is_unique:
            raise DataError(f"{name} cannot be aligned with the data: its index has duplicates. {advice}")
        absent = index if given.index.nlevels != index.nlevels else index[~index.isin(given.index)]
        if isinstance(given, pd.DataFrame) and given.index.equals(pd.RangeIndex(len(index))):  # as if made of an array
            if len(absent):
                return given
            raise DataError(
                f"{name} is labelled 0, 1, 2 and the data are in another order, so its rows could be meant either way. "
                "First give it the data's index: .loc[data.index] to go by label, or .set_axis(data.index) by position."
            )
        if len(absent):
            raise DataError(f"{name} has no value for the rows labelled {listing(absent.tolist(), 3)}. {advice}")
        given = given.reindex(index)
    return given.reset_index(drop=True)


class Frame:
    """A pandas DataFrame. The subclasses in `foreign_frames.py` read other tables."""

    is_whole = True  # false for a part of the data, such as a partition, from which expressions must learn nothing

    def __init__(self, data: pd.DataFrame, *, whole: bool = True) -> None:
        self._data = snapshot(data)
        self.is_whole = whole
        self.index = self._data.index
        self._labels = data.columns.tolist()
        self.names = list(map(str, self._labels))

    @staticmethod
    def of(data: Any) -> "Frame":
        """Read pandas, Polars, a dict of arrays, a record array, or any table that exports an Arrow stream."""
        if isinstance(data, pd.DataFrame):
            return Frame(data)
        if is_dask(data):
            raise DataError("This needs the rows in memory, and stepsel never collects a Dask DataFrame by itself.")
        if type(data).__module__.startswith("polars.") and hasattr(type(data), "to_series"):
            from stepsel.design.foreign_frames import PolarsFrame

            return PolarsFrame(data)
        if hasattr(data, "__arrow_c_stream__") and not type(data).__name__.endswith(("Series", "Array")):
            from stepsel.design.foreign_frames import ArrowFrame

            return ArrowFrame(data)
        if isinstance(data, Mapping) or getattr(getattr(data, "dtype", None), "names", None):
            try:
                is_one_row = isinstance(data, Mapping) and all(np.ndim(value) == 0 for value in data.values())
                return Frame(pd.DataFrame([data] if is_one_row else data))
            except ValueError as error:
                raise DataError(f"The data cannot be made into a table: {error}.") from error
        raise DataError(
            f"data must be a DataFrame, an Arrow table or a dict of columns; got {type(data).__name__}. "
            "Formulas need named columns."
        )

    def __len__(self) -> int:
        return len(self.index)

    @property
    def table(self) -> pd.DataFrame:
        """Every column."""
        return self._data

    @cached_property
    def positions(self) -> dict[str, int]:
        return dict(zip(self.names, range(len(self.names))))

    @cached_property
    def _repeated(self) -> set[str]:
        return {name for place, name in enumerate(self.names) if self.positions[name] != place}

    @cached_property
    def candidates(self) -> list[str]:
        """The columns that `.` and scope="all" stand for: all but the empty ones, which get a warning."""
        empty = self._empty() if len(self) and self.is_whole else []
        if empty:
            names = listing([repr(self.names[place]) for place in empty])
            warn(f"Empty columns are left out of '.' and scope='all': {names}.")
        return [name for place, name in enumerate(self.names) if place not in empty]

    @property
    def numeric_names(self) -> list[str]:
        is_numeric = self._are_numeric()
        return [name for place, name in enumerate(self.names) if is_numeric[place] and name not in self._repeated]

    def position(self, name: str) -> int:
        if name not in self.positions:
            raise self.unknown(name)
        if len(self.positions) < len(self.names) and name in self._repeated:
            raise DataError(f"The data have more than one column named {name!r}. Rename or drop the duplicates.")
        return self.positions[name]

    def series(self, name: str) -> pd.Series:
        return self._column(self.position(name))

    def select(self, names: Iterable[str]) -> pd.DataFrame:
        """Some columns, in the frame's order."""
        return self._data.take(sorted(set(map(self.position, names))), axis=1)

    def read(self, names: Sequence[str]) -> list[Values]:
        """Return columns as numbers or factors. A float64 column need not be copied."""
        positions = list(map(self.position, names))
        bulk = {}
        if len(names) >= _BULK_COLUMNS and len(self) <= _BULK_ROWS:
            dtypes = self._data.dtypes.tolist()
            # In the frame's own order, pandas can often give a view.
            plain = [at for at in sorted(positions) if isinstance(dtypes[at], np.dtype) and dtypes[at].kind in "fiu"]
            bulk = dict(zip(plain, np.ascontiguousarray(self._data.take(plain, axis=1).to_numpy(dtype=float).T)))
        return [bulk[at] if at in bulk else interpret(self._column(at), name) for name, at in zip(names, positions)]

    def unknown(self, name: str, within: str | None = None) -> FormulaError:
        where = f" (in {within})" if within not in (None, name) else ""
        hint = suggestion(name, self.names) or f" The columns are {listing([repr(known) for known in self.names])}."
        if name in self.index.names:
            hint = " It is in the index; pass data.reset_index()."
        return FormulaError(f"The data have no column named {name!r}{where}.{hint}")

    def _column(self, position: int) -> pd.Series:
        # By label is several times quicker than by position.
        label = self._labels[position]
        is_plain = self._data.columns.is_unique and isinstance(label, str)
        return self._data[label] if is_plain else self._data.iloc[:, position]

    def _are_numeric(self) -> list[bool]:
        return [dtype.kind in "fiu" for dtype in self._data.dtypes.tolist()]

    def _empty(self) -> list[int]:
        """The positions of the columns in which every value is missing."""
        suspects = np.flatnonzero(pd.isna(self._data.iloc[0].to_numpy()))
        return [place for place in suspects.tolist() if self._column(place).isna().all()]
