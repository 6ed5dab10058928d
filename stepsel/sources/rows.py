"""Data that are rows in memory."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from stepsel.arrays import Floats, Ints
from stepsel.design.expression import Expression
from stepsel.design.frame import Frame
from stepsel.design.rows import Losses, RowOptions, fix_rows, labels_of, read_numbers
from stepsel.design.sample import Sample
from stepsel.design.variables import Variables
from stepsel.errors import DataError
from stepsel.formula.coding import Block
from stepsel.formula.terms import Formula
from stepsel.linalg.reduction import Reduction, reduce_rows
from stepsel.sources.base import Dataset, Source
from stepsel.sources.folds import Folds


def reduce_sample(
    sample: Sample, blocks: Sequence[Block], reducer: Callable[..., Reduction] = reduce_rows
) -> Reduction:
    target = sample.target

    def read(out: Floats, rows: slice) -> None:
        sample.encoding.fill(out, blocks, sample.values, rows)
        out[-1] = target[rows]

    columns = sum(sample.encoding.widths(blocks))
    sample.encoding.check_size(
        blocks, columns, min(len(sample), 4 * columns) if reducer is reduce_rows else len(sample)
    )
    return reducer(read, rows=len(sample), columns=columns + 1, weights=sample.weights)


def reduce_folds(sample: Sample, blocks: Sequence[Block], numbers: Ints) -> dict[int, Reduction]:
    return {fold: reduce_sample(sample.take(numbers == fold), blocks) for fold in np.unique(numbers).tolist()}


class RowSource(Source):
    def __init__(self, sample: Sample, variables: Variables, frame: Frame, losses: Losses) -> None:
        super().__init__(None)
        self.sample, self.variables, self.encoding = sample, variables, sample.encoding
        self.frame, self._losses = frame, losses
        self._fixed_positions = sample.positions

    @property
    def nobs(self) -> int:
        return len(self.sample)

    @property
    def losses(self) -> Losses:
        return self._losses

    @property
    def log_weights(self) -> float:
        return 0.0 if self.sample.weights is None else float(np.log(self.sample.weights).sum())

    @property
    def is_weighted(self) -> bool:
        return self.sample.weights is not None

    @property
    def has_rows(self) -> bool:
        return True

    @property
    def index(self) -> pd.Index:
        return self.frame.table.index[self.sample.positions]

    def rows(self, purpose: str = "This") -> Sample:
        return self.sample

    def reduce(self, blocks: Sequence[Block]) -> Reduction:
        return reduce_sample(self.sample, blocks)

    def reduce_by_fold(self, blocks: Sequence[Block], folds: Folds) -> dict[int, Reduction]:
        return reduce_folds(self.sample, blocks, self.fold_numbers(folds))

    def fold_numbers(self, folds: Folds) -> Ints:
        return folds.assign(self.sample.positions, self.frame, self._fixed_positions)

    def with_sample(self, sample: Sample) -> "RowSource":
        """The same variables on resampled rows, or with another response."""
        source = RowSource(sample, self.variables, self.frame, Losses())
        source._fixed_positions = self._fixed_positions
        return source


def row_source(source: Source, purpose: str = "This") -> RowSource:
    source.rows(purpose)
    assert isinstance(source, RowSource)
    return source


class FrameDataset(Dataset):
    def __init__(self, frame: Frame, options: RowOptions) -> None:
        self.frame, self.options, self.names = frame, options, frame.names

    def source(
        self,
        formula: Formula,
        namespace: Mapping[str, Any],
        known: Mapping[str, str | Expression],
        *,
        binomial: bool = False,
    ) -> Source:
        variables = self.find_variables(formula, namespace, known)
        sample, losses = fix_rows(formula, variables, self.frame, self.options, binomial=binomial)
        return RowSource(sample, variables, self.frame, losses)

    def find_variables(
        self, formula: Formula, namespace: Mapping[str, Any], known: Mapping[str, str | Expression]
    ) -> Variables:
        variables = Variables.find(labels_of(formula), self.frame, namespace, known)
        if len(formula.mentioned) > len(formula.variables) + len(formula.offsets):
            # A misspelt name after a minus sign would otherwise leave its column in the model.
            Variables.find(set(formula.mentioned) - variables.readers.keys(), self.frame, namespace, known)
        return variables

    def restricted(self, source: Source) -> "FrameDataset":
        if source.nobs == len(self.frame):
            return self
        chosen = np.zeros(len(self.frame), bool)
        chosen[source.rows("Fixing rows").positions] = True
        return FrameDataset(self.frame, self.options.restricted(chosen))

    @property
    def written(self) -> Mapping[str, str]:
        return self.options.written

    def offset_for(self, frame: Frame) -> Floats | None:
        if self.options.offset is None:
            return None
        if (label := self.written.get("offset")) is not None:
            return read_numbers(self.options.variables.evaluate([label], frame)[label], "offset", frame)
        origins = self._origins(self.options.offset)
        if len(origins) != 1:
            raise DataError(
                "The model's offset was given as numbers, so it is not known for new rows. "
                "Pass offset= to predict, or fit with an expression such as offset='log(exposure)'."
            )
        name, is_log = origins[0]
        column = read_numbers(frame.read([name])[0], name, frame)
        return np.log(column) if is_log else column

    def reserved_columns(self) -> set[str]:
        reserved = set()
        for name, numbers in (("weights", self.options.weights), ("offset", self.options.offset)):
            if name in self.written:
                reserved.update(self.options.variables.columns(self.written[name]))
            elif numbers is not None:
                reserved.update(column for column, _ in self._origins(numbers))
        return reserved

    def _origins(self, numbers: Floats) -> list[tuple[str, bool]]:
        """Find the columns that equal an array, or whose logs do."""
        names = list(self.frame.table.select_dtypes("number").columns.map(str))
        found = []
        with np.errstate(all="ignore"):
            for name, column in zip(names, self.frame.read(names)):
                for is_log in (False, True):
                    candidate = np.log(column) if is_log else column  # type: ignore[arg-type]
                    if np.allclose(candidate, numbers, rtol=1e-12, atol=0, equal_nan=True):  # type: ignore[arg-type]
                        found.append((name, is_log))
        return found
