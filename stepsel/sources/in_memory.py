"""Data that are rows in memory."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from stepsel.arrays import Floats, Ints
from stepsel.design.encoding import Encoding
from stepsel.design.frame import Frame
from stepsel.design.response import ResponseReader, numeric_response
from stepsel.design.rows import CLUSTER, Losses, RowOptions, fix_rows, labels_of
from stepsel.design.sample import Sample
from stepsel.design.variables import Namespace, Readers, Variables
from stepsel.errors import DataError, FormulaError
from stepsel.formula.coding import Block
from stepsel.formula.terms import Formula
from stepsel.formula.tokens import quote
from stepsel.linalg.reduction import Reduction, keep_rows, merge, reduce_rows
from stepsel.sources.base import Dataset, Source
from stepsel.sources.designs import groups_of, is_coded, reduce_coded
from stepsel.tolerances import SAME_ARITHMETIC

if TYPE_CHECKING:
    from stepsel.sources.folds import Folds

_FEW_CELLS = 2_000_000  # rows x columns
_SORTED_ROWS = 40_000  # are sorted into folds at a time, to stay in cache


def reduce_sample(
    sample: Sample, blocks: Sequence[Block], reducer: Callable[..., Reduction] = reduce_rows
) -> Reduction:
    columns = sum(sample.encoding.widths(blocks))
    is_tall = reducer is reduce_rows and len(sample) > columns + 2
    if is_tall or sample.absorbed:
        sample.encoding.check_width(blocks, columns)
    if reducer is not reduce_rows:
        sample.require_no_absorbed()
    if sample.absorbed or (is_tall and is_coded(sample, blocks)):
        return reduce_coded(sample, blocks)
    sample.encoding.check_size(blocks, columns, 0 if is_tall else len(sample))
    target = sample.target

    def read(out: Floats, rows: slice) -> None:
        sample.encoding.fill(out, blocks, sample.values, rows)
        out[-1] = target[rows]

    return reducer(read, rows=len(sample), columns=columns + 1, weights=sample.weights)


def reduce_folds(sample: Sample, blocks: Sequence[Block], numbers: Ints) -> dict[int, Reduction]:
    sample.require_no_absorbed()
    columns = sum(sample.encoding.widths(blocks))
    folds = np.unique(numbers).tolist()
    if len(sample) <= max(columns, min(2 * columns * len(folds), _FEW_CELLS // max(columns, 1))):
        whole = reduce_sample(sample, blocks, keep_rows)  # reducing a fold would hardly make it smaller
        return {fold: Reduction(whole.factor.compress(numbers == fold, axis=1), whole.shift) for fold in folds}
    # Picking a fold from all the rows would read every column from memory once for each fold.
    parts: dict[int, list[Reduction]] = {fold: [] for fold in folds}
    size = max(_SORTED_ROWS, 40 * columns * len(folds))
    for start in range(0, len(sample), size):
        order = start + np.argsort(
            numbers[start : start + size].astype(np.min_scalar_type(-max(folds) - 1)), kind="stable"
        )
        in_order = sample.take(order)
        edges = np.searchsorted(numbers[order], [*folds, np.inf]).tolist()
        for fold, first, last in zip(folds, edges, edges[1:]):
            if last > first:
                parts[fold].append(reduce_sample(in_order.take(slice(first, last)), blocks))
    return {fold: merge(own) if len(own) > 1 else own[0] for fold, own in parts.items()}


class RowSource(Source):
    has_rows = True

    def __init__(self, sample: Sample, variables: Variables, dataset: "FrameDataset", losses: Losses) -> None:
        self.sample = sample
        self.variables = variables
        self.dataset = dataset
        self.losses = losses
        self.frame = dataset.frame
        self.encoding = sample.encoding
        self.nobs = len(sample)
        self.classes = sample.classes
        self.is_weighted = sample.weights is not None
        self._fixed_positions = sample.positions
        self._absorbing: dict[tuple[frozenset[str], ...], RowSource] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self._saved) | {"_reduced": self._reduced}

    @cached_property
    def log_weights(self) -> float:  # type: ignore[override]
        return self.sample.log_weights

    @cached_property
    def absorbed_rank(self) -> int:  # type: ignore[override]
        groups = groups_of(self.sample)
        return 0 if groups is None else groups.rank

    @property
    def index(self) -> pd.Index:
        return self.frame.index[self.sample.positions]

    def rows(self, purpose: str = "This") -> Sample:
        return self.sample

    def reduce(self, blocks: Sequence[Block]) -> Reduction:
        return reduce_sample(self.sample, blocks)

    def reduce_by_fold(self, blocks: Sequence[Block], folds: "Folds") -> dict[int, Reduction]:
        return reduce_folds(self.sample, blocks, self.fold_numbers(folds))

    def expect(self, folds: "Folds") -> "Folds":
        return folds.on_rows(self.frame, self._fixed_positions)

    def fold_numbers(self, folds: "Folds") -> Ints:
        clusters = self.dataset.options.by_row.get(CLUSTER)
        return folds.assign(self.sample.positions, self.frame, self._fixed_positions, clusters)

    def with_sample(self, sample: Sample) -> "RowSource":
        """The same variables on resampled rows, or with another response."""
        source = RowSource(sample, self.variables, self.dataset, Losses())
        source._fixed_positions = self._fixed_positions
        return source

    def absorbing(self, labels: Collection[str], hidden: Collection[str] = ()) -> "RowSource":
        """As `Sample.absorbing`. The source is kept, and with it what it has reduced."""
        key = frozenset(labels), frozenset(hidden)
        if key not in self._absorbing:
            self._absorbing[key] = self.with_sample(self.sample.absorbing(labels, hidden))
        return self._absorbing[key]

    def recoded(self, encoding: Encoding) -> "RowSource":
        return self.with_sample(replace(self.sample, encoding=encoding))

    def narrowed(self, formula: Formula, dataset: Dataset) -> tuple[Source, Dataset]:
        labels = labels_of(formula)
        values = {label: column for label, column in self.sample.values.items() if label in labels}
        sample = replace(self.sample, values=values, encoding=self.encoding.among(labels))
        source = RowSource(sample, self.variables.among(labels), self.dataset, self.losses)._saved
        return source, source.dataset

    def saved_with(self, dataset: Dataset) -> Dataset:
        return self._saved.dataset

    @cached_property
    def _saved(self) -> "RowSource":
        """The same source on a frame of only the rows and columns that it uses: people pass pickles around."""
        rows = np.unique(self._fixed_positions)
        table = self.frame.select(self.variables.all_columns | self.dataset.reserved_columns())
        frame = _SavedFrame(table.iloc[rows].copy())
        sample = replace(self.sample, positions=np.searchsorted(rows, self.sample.positions))
        source = RowSource(sample, self.variables, FrameDataset(frame, self.dataset.options.take(rows)), self.losses)
        source._fixed_positions = np.arange(len(rows))
        return source


class _SavedFrame(Frame):
    def __init__(self, table: pd.DataFrame) -> None:
        for label in table.columns[[isinstance(dtype, pd.CategoricalDtype) for dtype in table.dtypes]]:
            table[label] = table[label].cat.remove_unused_categories()
        if isinstance(table.index, pd.MultiIndex):
            table.index = table.index.remove_unused_levels()
        elif isinstance(table.index, pd.CategoricalIndex):
            table.index = table.index.remove_unused_categories()
        super().__init__(table)

    def unknown(self, name: str, within: str | None = None) -> FormulaError:
        return FormulaError(
            f"This model was loaded from a pickle, which holds only the columns that it uses, and {name!r} is not one "
            "of them. Fit it again on the data."
        )


def without_absorbed(source: Source) -> Source:
    """The same rows as if no factor were absorbed."""
    return row_source(source).with_sample(replace(source.rows(), absorbed={})) if source.absorbed_rank else source


def row_source(source: Source, purpose: str = "This") -> RowSource:
    source.rows(purpose)
    assert isinstance(source, RowSource)
    return source


class FrameDataset(Dataset):
    def __init__(self, frame: Frame, options: RowOptions) -> None:
        self.frame = frame
        self.options = options
        self.names = frame.names

    @property
    def candidates(self) -> Sequence[str]:
        return self.frame.candidates

    def source(
        self, formula: Formula, namespace: Namespace, known: Readers, response: ResponseReader = numeric_response
    ) -> Source:
        variables = self.find_variables(formula, namespace, known)
        values = variables.evaluate(list(variables.readers), self.frame)
        sample, losses = fix_rows(formula, values, self.frame, self.options, response)
        return RowSource(sample, variables, self, losses)

    def find_variables(self, formula: Formula, namespace: Namespace, known: Readers) -> Variables:
        variables = Variables.find(labels_of(formula), self.frame, namespace, known)
        if len(formula.mentioned) > len(formula.variables) + len(formula.offsets):
            # A misspelt name after a minus sign would otherwise leave its column in the model.
            Variables.find(set(formula.mentioned) - variables.readers.keys(), self.frame, namespace, known)
        return variables

    def restricted(self, source: Source) -> "FrameDataset":
        if source.nobs == len(self.frame):
            return self
        fixed = np.zeros(len(self.frame), bool)
        fixed[source.rows("Fixing rows").positions] = True
        return FrameDataset(self.frame, replace(self.options, fixed=fixed))

    def unrestricted(self) -> "FrameDataset":
        return FrameDataset(self.frame, replace(self.options, fixed=None))

    @property
    def written(self) -> Mapping[str, str]:
        return self.options.written

    def offset_variable(self) -> Variables | None:
        if self.options.offset is None:
            return None
        if (label := self.written.get("offset")) is not None:
            return self.options.variables.among([label])
        origins = self._origins(self.options.offset)
        if len(origins) != 1:
            raise DataError(
                "The model's offset was given as numbers, so it is not known for new rows. "
                "Pass offset= to predict, or fit with an expression such as offset='log(exposure)'."
            )
        name, is_log = origins[0]
        return Variables.find([f"log({quote(name)})" if is_log else quote(name)], self.frame, {}, {})

    def reserved_columns(self) -> set[str]:
        reserved = set(self.options.variables.columns(self.written[CLUSTER]) if CLUSTER in self.written else ())
        for name, numbers in (("weights", self.options.weights), ("offset", self.options.offset)):
            if name in self.written:
                reserved.update(self.options.variables.columns(self.written[name]))
            elif numbers is not None:
                reserved.update(column for column, _ in self._origins(numbers))
        return reserved

    def _origins(self, numbers: Floats) -> list[tuple[str, bool]]:
        """Find the columns that equal an array, or whose logs do."""
        names = self.frame.numeric_names
        columns: list[Any] = self.frame.read(names)
        heads = np.array([column[:8] for column in columns]).reshape(len(names), len(numbers[:8]))
        agree: Any = partial(np.isclose, rtol=SAME_ARITHMETIC, atol=0, equal_nan=True)
        found = []
        with np.errstate(all="ignore"):
            for transform in (np.asarray, np.log):
                # The first rows rule out nearly every column.
                for at in np.flatnonzero(agree(transform(heads), numbers[:8]).all(axis=1)):
                    if agree(transform(columns[at]), numbers).all():
                        found.append((names[at], transform is np.log))
        return found
