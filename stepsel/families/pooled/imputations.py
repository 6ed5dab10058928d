"""`Imputations`."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pandas as pd

from stepsel.design.frame import Frame, is_dask
from stepsel.design.variables import caller_namespace
from stepsel.errors import DataError, listing
from stepsel.families.pooled.imputed_data import ImputedDataset
from stepsel.families.pooled.pooled import Pooled
from stepsel.families.pooled.rubin import Rubin
from stepsel.fitting.family import Family
from stepsel.fitting.specification import Specification
from stepsel.public.accepting import Specifier, specify
from stepsel.sources.opening import open_data


class Imputations(Specifier):
    """Completed copies of one table, to give as `data` to any model.

    The model is fitted to each, and its coefficients, errors and tests are pooled by Rubin's rules. A search chooses
    one model for all of them, by the D1 test. stepsel does not impute.

    Parameters
    ----------
    frames : iterable of DataFrames
        Two or more, with the same columns and the same rows in the same order. Each may be any table in memory that
        `lm` takes. A pandas frame is copied as it arrives, so a generator may yield one that it then overwrites.

    Examples
    --------
    >>> from stepsel import lm
    >>> frames = [{"x": [1, 2, 3, 4, drawn], "y": [3, 5, 6, 9, 11]} for drawn in (4.6, 5.0, 5.5)]
    >>> lm("y ~ x", Imputations(frames)).params.round(2).to_dict()
    {'Intercept': 0.84, 'x': 1.99}
    """

    def __init__(self, frames: Iterable[Any]) -> None:
        if not isinstance(frames, Iterable) or isinstance(frames, Mapping | str) or hasattr(frames, "columns"):
            raise DataError(
                "Imputations takes a list of completed frames, one for each imputation. To split a long frame, use "
                "[part.drop(columns='imp').reset_index(drop=True) for _, part in long.groupby('imp')]."
            )
        self._frames = [frame.copy() if isinstance(frame, pd.DataFrame) else frame for frame in frames]
        if len(self._frames) < 2:
            raise DataError(
                f"Imputations needs at least two completed frames, to see how much they vary; got {len(self._frames)}."
            )
        if any(map(is_dask, self._frames)):
            raise DataError("Imputations must be in memory, and a Dask DataFrame is not. Call .compute() on each.")
        first, *others = map(Frame.of, self._frames)
        for number, other in enumerate(others, 2):
            _check_alike(first, other, f"Imputations 1 and {number}")
        self._shape = len(first), len(first.names)
        if isinstance(self[0], pd.DataFrame) and all(map(self[0].equals, self._frames[1:])) and _is_reused(frames):
            raise DataError(
                "Every imputation is the same DataFrame object, as when an imputer overwrites its data in place, so "
                "the errors would ignore what is missing. Copy each one as it is made: imputer.next_sample().copy()."
            )

    def __len__(self) -> int:
        return len(self._frames)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._frames)

    def __getitem__(self, number: int) -> Any:
        return self._frames[number]

    def __repr__(self) -> str:
        return "<Imputations: {} frames of {} rows and {} columns>".format(len(self), *self._shape)

    def _specify(self, formula: str, family: Family, cov_type: str | None, **row_options: Any) -> Specification:
        first = specify(formula, self[0], family, cov_type=cov_type, **row_options)
        namespace = caller_namespace()
        dataset = ImputedDataset(
            [first.dataset, *(open_data(frame, namespace, **row_options) for frame in self._frames[1:])]
        )
        source = dataset.source_like(first.source, first.formula, family.read_response)
        pooled = Pooled(family)
        pooled.check_response(source, str(first.formula.response))
        return Specification(dataset, first.formula, pooled, source, Rubin(first.covariance))


def _is_reused(frames: Iterable[Any]) -> bool:
    return isinstance(frames, list | tuple) and len(set(map(id, frames))) == 1


def _check_alike(first: Frame, other: Frame, pair: str) -> None:
    if odd := sorted(set(first.names) ^ set(other.names)):
        raise DataError(f"{pair} have different columns: only one of them has {listing([repr(name) for name in odd])}.")
    if len(first) != len(other):
        raise DataError(f"{pair} have different numbers of rows, {len(first)} and {len(other)}. Each needs them all.")
    # The parts of a long frame have labels of their own, and are matched by position.
    if not first.index.equals(other.index) and not set(first.index).isdisjoint(other.index):
        raise DataError(f"{pair} have different rows, or the same ones in another order: their indexes differ.")
