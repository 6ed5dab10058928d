"""What a worker does with one partition of a Dask DataFrame, and how the answers merge."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from stepsel.arrays import Mask
from stepsel.design.columns import Factor, Values, sorted_levels
from stepsel.design.encoding import Encoding, check_level_count
from stepsel.design.frame import Frame
from stepsel.design.rows import Losses, RowOptions, assemble, complete_rows
from stepsel.design.variables import Variables
from stepsel.errors import DataError
from stepsel.formula.coding import Block
from stepsel.formula.terms import Formula
from stepsel.linalg.reduction import Reduction, merge
from stepsel.sources.folds import Folds
from stepsel.sources.rows import reduce_folds, reduce_sample


@dataclass(frozen=True)
class Recipe:
    """How to read a partition. A row must be complete in all of `variables`, which may be more than the formula's."""

    formula: Formula
    variables: Variables
    options: RowOptions

    def read(self, table: pd.DataFrame) -> tuple[Frame, dict[str, Values], RowOptions, Mask | None, Losses]:
        frame = Frame(table)
        options, values = self.options.on(frame), self.variables.evaluate(list(self.variables.readers), frame)
        return frame, values, options, *complete_rows(values, options, frame)


class Survey(NamedTuple):
    """Each partition's usable rows; each factor, without its codes, and its level counts; numeric variables' widths."""

    rows: list[int]
    factors: dict[str, tuple[Factor, Counter[Any]]]
    widths: dict[str, int]
    losses: Losses


class Summary(NamedTuple):
    """`parts` has, for each set of folds (or just one, for none), the reduction of each fold."""

    parts: list[dict[Any, Reduction]]
    rows: int
    log_weights: float
    losses: Losses


def survey(table: pd.DataFrame, recipe: Recipe) -> Survey:
    frame, values, _, usable, losses = recipe.read(table)
    found = Survey([len(frame) if usable is None else int(usable.sum())], {}, {}, losses)
    for label in recipe.formula.variables if found.rows[0] else ():
        column = values[label]
        if isinstance(column, Factor):
            counts = (column if usable is None else column[usable]).counts().tolist()
            found.factors[label] = column[:0], +Counter(dict(zip(column.levels, counts)))
            check_level_count(label, len(found.factors[label][1]))
        else:
            found.widths[label] = column.shape[1] if column.ndim == 2 else 0
    return found


def merge_surveys(*parts: Survey) -> Survey:
    merged = Survey([], {}, {}, _summed([part.losses for part in parts]))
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
    if one.levels == other.levels:
        return one
    levels = sorted_levels(list({*one.levels, *other.levels}))
    if one.ordered and any(list(part.levels) != sorted_levels(part.levels) for part in (one, other)):
        raise DataError(f"{label} is ordered, but its partitions disagree on the levels. Give it one CategoricalDtype.")
    return replace(one, levels=tuple(levels))


def summarise(
    table: pd.DataFrame,
    recipe: Recipe,
    encoding: Encoding,
    blocks: Sequence[Block],
    folds: Sequence[Folds],
    place: tuple[int, int],
) -> Summary:
    """`place` is the number of usable rows before this partition, and in all; only random folds need it."""
    frame, values, options, usable, losses = recipe.read(table)
    if not (len(frame) if usable is None else usable.any()):
        return Summary([{} for _ in range(len(folds) or 1)], 0, 0.0, losses)
    sample = assemble(recipe.formula, values, options, usable, len(frame), encoding)
    parts: list[dict[Any, Reduction]] = [] if folds else [{0: reduce_sample(sample, blocks)}]
    for one in folds:
        if one.is_random:
            parts.append(reduce_folds(sample, blocks, one.draw(place[1], place[0], len(sample))))
        else:
            numbers, labels = pd.factorize(one.labels(frame.series(one.given).to_numpy()[sample.positions]))
            parts.append({labels[number]: part for number, part in reduce_folds(sample, blocks, numbers).items()})
    return Summary(
        parts, len(sample), float(np.log(sample.prior_weights).sum()) if options.weights is not None else 0, losses
    )


def merge_summaries(*summaries: Summary) -> Summary:
    parts = [_merged_by_fold(group) for group in zip(*(summary.parts for summary in summaries))]
    _, rows, log_weights, losses = zip(*summaries)
    return Summary(parts, sum(rows), sum(log_weights), _summed(losses))


def _merged_by_fold(group: Sequence[Mapping[Any, Reduction]]) -> dict[Any, Reduction]:
    folds = dict.fromkeys(fold for parts in group for fold in parts)
    return {fold: merge([parts[fold] for parts in group if fold in parts]) for fold in folds}


def _summed(losses: Sequence[Losses]) -> Losses:
    return Losses(
        sum(one.rows for one in losses), dict(sum((Counter(one.by_variable) for one in losses), Counter[str]()))
    )
