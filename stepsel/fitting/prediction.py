"""Predictions on new rows."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from stepsel.arrays import Floats, Mask
from stepsel.design.columns import Factor, Values
from stepsel.design.frame import Frame
from stepsel.design.rows import numeric_offset, read_numbers
from stepsel.design.sample import Sample
from stepsel.design.variables import with_known_levels
from stepsel.errors import DataError, FitWarning, listing, warn
from stepsel.fitting.many_levels import eliminated_term
from stepsel.fitting.specification import Specification
from stepsel.formula.coding import Block
from stepsel.linalg.solution import solve_all
from stepsel.linalg.tabulation import pieces
from stepsel.sources.designs import groups_of
from stepsel.sources.in_memory import row_source
from stepsel.tolerances import NEGLIGIBLE_PART

_PIECE_CELLS = 1_000_000


class NewRows(NamedTuple):
    """A model's variables and offset on some rows.

    `is_unknown` marks those with a missing or infinite value; the sample has harmless values in their place.
    """

    sample: Sample
    blocks: list[Block]
    offset: Floats
    is_unknown: Mask
    index: pd.Index
    frame: Frame | None

    @property
    def matrix(self) -> Floats:
        """All the columns at once, dummies included."""
        return self.sample.matrix(self.blocks)


def new_rows(spec: Specification, data: Any, offset: Any = None) -> NewRows:
    if data is None:
        if offset is not None:
            raise DataError("offset= goes with newdata; the model's own rows already have theirs.")
        source = row_source(spec.source, "predict without newdata")
        own = np.zeros(source.nobs) if source.sample.offset is None else source.sample.offset
        return NewRows(source.sample, spec.blocks, own, np.zeros(source.nobs, bool), source.index, None)
    spec.dataset.check_predicts()
    frame = Frame.of(data)
    formula = spec.formula
    variables = spec.source.variables
    values = variables.evaluate_anew([*formula.variables, *formula.offsets], frame, spec.source.encoding)
    absorbed = {
        label: with_known_levels(label, column, spec.source.absorbed_levels[label])
        for label, column in variables.evaluate(formula.absorbed, frame).items()
    }
    total = sum((numeric_offset(values[label], label) for label in formula.offsets), np.zeros(len(frame)))
    argument = spec.dataset.offset_for(frame) if offset is None else numbers_for(offset, "offset", frame)
    if argument is not None:
        total = total + argument
    is_unknown = ~np.isfinite(total)
    known = {label: _filled(values[label], is_unknown) for label in formula.variables}
    absorbed = {label: _filled(factor, is_unknown) for label, factor in absorbed.items()}
    sample = Sample(
        known, spec.source.encoding, np.zeros(len(frame)), None, None, np.arange(len(frame)), absorbed=absorbed
    )
    return NewRows(sample, spec.blocks, total, is_unknown, frame.index, frame)


def _filled(values: Values, is_unknown: Mask) -> Any:
    """Put zero or the first level in place of what is not known, and mark those rows."""
    if isinstance(values, Factor):
        is_unknown |= values.codes < 0
        return replace(values, codes=np.maximum(values.codes, 0))
    is_finite = np.isfinite(values)
    if is_finite.all():
        return values
    is_unknown |= ~is_finite.reshape(len(values), -1).all(axis=1)
    return np.where(is_finite, values, 0)


def numbers_for(given: Any, name: str, frame: Frame) -> Floats:
    """Read a number, a column's name, an array or a Series as one number for each row."""
    if isinstance(given, str):
        given = frame.read([given])[0]
    return read_numbers(np.full(len(frame), given) if np.isscalar(given) else given, name, frame)


def linear_predictor(spec: Specification, rows: NewRows) -> Floats:
    """A row for each of the model's predictors, the offset included."""
    with np.errstate(invalid="ignore", over="ignore"):
        predictors = spec.fit.predictors_on(rows.sample, spec.blocks) + rows.offset
        is_known = ~rows.is_unknown & np.isfinite(predictors).all(axis=0)
        if rows.frame is not None and len(doubtful := rows.index[~_is_estimable(spec, rows.sample) & is_known]):
            warn(
                f"The fit has aliased columns, and the rows labelled {listing(doubtful.tolist(), 3)} do not follow "
                "the same dependencies, so their predictions are arbitrary.",
                FitWarning,
            )
    return np.where(is_known, predictors, np.nan)


def _is_estimable(spec: Specification, sample: Sample) -> Mask:
    """Mark the rows whose prediction is the same whichever columns or absorbed levels are aliased."""
    is_estimable = np.ones(len(sample), bool)
    if spec.fit.is_kept.all() and len(sample.absorbed) < 2:
        return is_estimable
    source = spec.source
    blocks = list(spec.blocks)
    if (follows := source.follows_dependencies(sample, blocks)) is not None:
        return follows
    intercept = spec.formula.intercept
    if (place := eliminated_term(spec.family, source, blocks, intercept=intercept)) is not None:
        term, _ = blocks.pop(place)
        source = row_source(source).absorbing(term)
        sample = sample.absorbing(term)
    solution = solve_all(spec.family.problem(source, blocks, intercept=intercept or place is not None))
    absorption = solution.problem.absorption
    groups = groups_of(sample)
    if absorption is not None and groups is not None:
        is_estimable = np.abs(groups.spread(absorption.solver.groups.free_direction[None])[0]) < NEGLIGIBLE_PART
    for rows in pieces(len(sample), _PIECE_CELLS // solution.width) if len(solution.kept) < solution.width else ():
        matrix = np.empty((solution.width, rows.stop - rows.start))
        sample.encoding.fill(matrix, blocks, sample.values, rows)
        if absorption is not None and groups is not None:
            matrix -= groups.spread(absorption.loadings[:-1], rows)
        is_estimable[rows] &= solution.is_estimable(matrix)
    return is_estimable


def predictor_variances(spec: Specification, rows: NewRows) -> Floats:
    if spec.is_robust:
        rows.sample.require_no_absorbed("An interval from a robust covariance")
    with np.errstate(invalid="ignore", over="ignore"):
        return spec.fit.dispersion * spec.estimate.as_fit.unit_variances_on(rows.sample, spec.blocks)
