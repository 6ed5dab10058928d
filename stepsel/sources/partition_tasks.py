"""What a worker does with one partition of a Dask DataFrame, and how the answers merge."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from stepsel.arrays import Floats, Mask
from stepsel.design.columns import Factor, Values, sorted_levels
from stepsel.design.encoding import Encoding, check_level_count
from stepsel.design.frame import Frame
from stepsel.design.response import Response, ResponseReader
from stepsel.design.rows import Losses, RowOptions, assemble, complete_rows, labels_of
from stepsel.design.sample import Sample
from stepsel.design.variables import Variables
from stepsel.errors import DataError, listing
from stepsel.formula.coding import Block
from stepsel.formula.terms import Formula
from stepsel.linalg.reduction import Reduction, merge
from stepsel.sources.folds import Folds
from stepsel.sources.in_memory import reduce_folds, reduce_sample

Task = Callable[[Sample], Any]


@dataclass(frozen=True)
class Recipe:
    """How to read a partition. A row must be complete in all of `variables`, which may be more than the formula's.

    `labels` has no rows, and the levels that the response has in all the partitions, if it is made of labels.
    """

    formula: Formula
    variables: Variables
    options: RowOptions
    response: ResponseReader
    labels: Factor | None = None

    @property
    def columns(self) -> set[str]:
        return self.variables.all_columns | self.options.variables.all_columns

    def read(self, table: pd.DataFrame) -> "Partition":
        frame = Frame(table, whole=False)
        if absent := sorted(self.columns - frame.positions.keys()):
            raise DataError(f"A partition lacks {listing(absent)}, which the Dask DataFrame's meta= lists. Correct it.")
        options = self.options.on(frame)
        values = self.variables.evaluate(list(self.variables.readers), frame)
        usable, losses = complete_rows(values, options, frame)
        usable = self._with_trials(values, usable)
        return Partition(frame, values, options, usable, len(frame) if usable is None else int(usable.sum()), losses)

    def narrowed(self, blocks: Sequence[Block]) -> "Recipe":
        """Without the other predictors. It gives the same rows only if those have no missing values."""
        formula = replace(self.formula, terms=tuple(term for term, _ in blocks))
        return replace(self, formula=formula, variables=self.variables.among(labels_of(formula)))

    def sample(self, partition: "Partition", encoding: Encoding) -> Sample:
        frame, values, options, usable, *_ = partition
        for label in self.formula.variables:
            if isinstance(values[label], Factor) != (label in encoding.factors):
                raise _unlike_metadata(label, has_labels=label not in encoding.factors)
        sample = assemble(self.formula, values, options, usable, len(frame), encoding, self._read_response)
        for label, column in sample.values.items():
            if isinstance(column, Factor) and column.codes.min() < 0:
                raise changed(f"The set of levels of {label}")
        return sample

    def _read_response(self, values: Values, label: str) -> Response:
        """A partition may lack some labels, and must still agree with the others on which is the event."""
        if isinstance(values, Factor) and not values.is_logical:
            if self.labels is None:
                self.response(values, label)  # it may take no labels at all
                raise _unlike_metadata(label, has_labels=True)
            values = replace(self.labels, codes=values.with_levels(self.labels.levels).codes)
            if values.codes.min() < 0:
                raise changed(f"The set of levels of {label}")
        return self.response(values, label)

    def _with_trials(self, values: Mapping[str, Values], usable: Mask | None) -> Mask | None:
        """A row without trials is absent, so its levels must not be counted either."""
        label = self.formula.response
        if label is None or isinstance(counts := values[label], Factor) or counts.ndim == 1:
            return usable
        usable = np.ones(len(counts), bool) if usable is None else usable.copy()
        if (trials := self.response(counts[usable], label).trials) is not None:
            usable[usable.nonzero()] = trials > 0
        return usable


class Partition(NamedTuple):
    frame: Frame
    values: dict[str, Values]
    options: RowOptions
    usable: Mask | None
    rows: int
    losses: Losses


class Place(NamedTuple):
    """The number of usable rows before a partition, in it, and in all."""

    before: int
    rows: int
    total: int


class Survey(NamedTuple):
    """Each partition's usable rows; each factor, without its codes, and its level counts; numeric variables' widths.

    `is_indexed` says that the index rises strictly within every partition.
    """

    rows: list[int]
    factors: dict[str, tuple[Factor, Counter[Any]]]
    widths: dict[str, int]
    losses: Losses
    is_indexed: bool


class Answer(NamedTuple):
    """What a task gave, or None for no rows, and enough to tell whether the rows are still the same."""

    value: Any
    rows: int
    response_total: float
    losses: Losses


class Summary(NamedTuple):
    """`parts` has, for each set of folds (or just one, for none), the reduction of each fold.

    `response_size` is the sum of the response's absolute values. `ends` has the least and greatest values of the
    numbers in interactions, and `target_ends` those of the response less the offset. `totals` has what the extra tasks
    gave.
    """

    parts: list[dict[Any, Reduction]]
    log_weights: float
    response_size: float
    target_ends: Floats
    ends: dict[str, Floats]
    totals: list[Any]


def survey(recipe: Recipe, table: pd.DataFrame) -> Survey:
    partition = recipe.read(table)
    is_indexed = table.index.is_monotonic_increasing and table.index.is_unique
    found = Survey([partition.rows], {}, {}, partition.losses, is_indexed)
    for label in filter(None, [recipe.formula.response, *recipe.formula.variables] if partition.rows else ()):
        column = partition.values[label]
        if isinstance(column, Factor):
            counts = (column if partition.usable is None else column[partition.usable]).counts().tolist()
            found.factors[label] = column[:0], +Counter(dict(zip(column.levels, counts)))
            check_level_count(label, len(found.factors[label][1]))
        else:
            found.widths[label] = column.shape[1] if column.ndim == 2 else 0
    return found


def merge_surveys(*parts: Survey) -> Survey:
    merged = Survey([], {}, {}, _summed([part.losses for part in parts]), all(part.is_indexed for part in parts))
    for part in parts:
        merged.rows.extend(part.rows)
        merged.widths.update(part.widths)
        for label, (factor, counts) in part.factors.items():
            known, total = merged.factors.get(label, (factor, Counter()))
            merged.factors[label] = _joined(label, known, factor), total + counts
            check_level_count(label, len(merged.factors[label][1]))
    for label in merged.factors.keys() & merged.widths.keys():
        raise DataError(f"{label} holds numbers in some partitions and labels in others. Give it one dtype.")
    return merged


def _joined(label: str, one: Factor, other: Factor) -> Factor:
    for whole, part in ((one, other), (other, one)):
        shared = set(part.levels)
        if tuple(level for level in whole.levels if level in shared) == part.levels:
            return whole
    if one.ordered and any(list(part.levels) != sorted_levels(part.levels) for part in (one, other)):
        raise DataError(f"{label} is ordered, but its partitions disagree on the levels. Give it one CategoricalDtype.")
    return replace(one, levels=tuple(sorted_levels(list(dict.fromkeys(one.levels + other.levels)))))


def answer(recipe: Recipe, encoding: Encoding, task: Task, table: pd.DataFrame) -> Answer:
    partition = recipe.read(table)
    if not partition.rows:
        return Answer(None, 0, 0.0, partition.losses)
    sample = recipe.sample(partition, encoding)
    # What overflows or is out of range here is refused by name, once the extremes of all the partitions are known.
    with np.errstate(all="ignore"):
        return Answer(task(sample), len(sample), float(sample.y.sum()), partition.losses)


def merge_answers(merge_values: Callable[[list[Any]], Any], *answers: Answer) -> Answer:
    _, rows, response_totals, losses = zip(*answers)
    values = [one.value for one in answers if one.rows]
    with np.errstate(all="ignore"):
        return Answer(merge_values(values) if values else None, sum(rows), sum(response_totals), _summed(losses))


def summarise(
    recipe: Recipe,
    encoding: Encoding,
    blocks: Sequence[Block],
    folds: Sequence[Folds],
    tasks: Sequence[Task],
    place: Place | None,
    table: pd.DataFrame,
) -> Answer:
    """Random folds are dealt by `place`, as pandas rows are, or without one by the rows' content."""
    multiplied = {variable for term, _ in blocks if len(term) > 1 for variable in term}
    numeric = multiplied - encoding.factors.keys() - encoding.matrices.keys()

    def check_rows(count: int) -> None:
        if place is not None and count != place.rows:
            raise changed("The number of rows in a partition")

    def summary(sample: Sample) -> Summary:
        check_rows(len(sample))
        totals = [task(sample) for task in tasks]
        parts = [_reduce_by_fold(sample, blocks, one, Frame(table), place) for one in folds]
        parts = parts or [{0: reduce_sample(sample, blocks)}]
        ends = {variable: _ends(sample.values[variable]) for variable in numeric}
        return Summary(parts, sample.log_weights, float(np.abs(sample.y).sum()), _ends(sample.target), ends, totals)

    found = answer(recipe, encoding, summary, table)
    check_rows(found.rows)  # it may have lost all of them
    return found


def merge_summaries(summaries: list[Summary]) -> Summary:
    parts, log_weights, response_sizes, target_ends, ends, totals = zip(*summaries)
    return Summary(
        [_merged_by_fold(group) for group in zip(*parts)],
        sum(log_weights),
        sum(response_sizes),
        _ends(target_ends),
        {variable: _ends([one[variable] for one in ends]) for variable in ends[0]},
        [reduce(add, group) for group in zip(*totals)],
    )


def _ends(values: Any) -> Floats:
    return np.array([np.min(values), np.max(values)])


def _reduce_by_fold(
    sample: Sample, blocks: Sequence[Block], folds: Folds, frame: Frame, place: Place | None
) -> dict[Any, Reduction]:
    if folds.is_random:
        drawn = folds.draw_by_content(sample) if place is None else folds.draw(place.total, place.before, place.rows)
        return reduce_folds(sample, blocks, drawn)
    numbers, labels = pd.factorize(folds.labels(frame.series(folds.given).to_numpy()[sample.positions]))
    return {labels[number]: part for number, part in reduce_folds(sample, blocks, numbers).items()}


def _unlike_metadata(label: str, *, has_labels: bool) -> DataError:
    held, expected = ("labels", "numbers") if has_labels else ("numbers", "labels")
    return DataError(
        f"{label} holds {held} in a partition, but the Dask DataFrame's metadata or its other partitions "
        f"promise {expected}. Correct its meta= or dtype=, or convert the column with astype."
    )


def changed(what: str) -> DataError:
    return DataError(
        f"{what} changed between two readings of the Dask DataFrame. Seed whatever is random in it, or persist() it."
    )


def _merged_by_fold(group: Sequence[Mapping[Any, Reduction]]) -> dict[Any, Reduction]:
    folds = dict.fromkeys(fold for parts in group for fold in parts)
    return {fold: merge([parts[fold] for parts in group if fold in parts]) for fold in folds}


def _summed(losses: Sequence[Losses]) -> Losses:
    return Losses(
        sum(one.rows for one in losses), dict(sum((Counter(one.by_variable) for one in losses), Counter[str]()))
    )
