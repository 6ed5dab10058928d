"""The one place where rows are fixed: transform, subset, drop missing rows, then drop unused levels."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from stepsel.arrays import Floats, Ints, Mask
from stepsel.design.columns import Factor, Values, as_array, interpret, is_missing
from stepsel.design.encoding import Encoding, FactorEncoding, check_level_count
from stepsel.design.frame import Frame, aligned
from stepsel.design.response import Response, ResponseReader
from stepsel.design.sample import Sample
from stepsel.design.text import check_not_numbers, check_text
from stepsel.design.variables import Variables
from stepsel.errors import DataError, listing, warn
from stepsel.formula.terms import Formula
from stepsel.formula.tokens import column_name, quote

CLUSTER = "cluster"  # the option, and the key of its codes in `by_row`
_LARGEST_WEIGHT = 1e280  # so that weighted sums of squares stay in floating-point range
_SEVERAL_CLUSTERS = "To cluster by the combinations of two columns, write cluster='interaction(a, b)'."


class Losses(NamedTuple):
    """The rows lost to missing values, in all and by variable."""

    rows: int = 0
    by_variable: Mapping[str, int] = {}

    @property
    def causes(self) -> str:
        """The variables with their counts, the worst first."""
        worst = sorted(self.by_variable.items(), key=lambda item: -item[1])
        return listing([f"{label} ({count})" for label, count in worst])


@dataclass(frozen=True, eq=False, repr=False)
class RowOptions:
    """`subset`, `weights`, `offset` and `cluster`, evaluated on every row. `written` has those given as text.

    `by_row` has whatever else goes with each row into the sample, and `fixed` marks the rows of an earlier search.
    """

    chosen: Mask | None
    weights: Floats | None
    offset: Floats | None
    written: Mapping[str, str]
    variables: Variables
    by_row: Mapping[str, Any] = field(default_factory=dict)
    fixed: Mask | None = None

    @classmethod
    def read(cls, frame: Frame, namespace: Mapping[str, Any], **options: Any) -> "RowOptions":
        written = {
            name: quote(value) if value in frame.positions or value in frame.index.names else value
            for name, value in options.items()
            if isinstance(value, str)
        }
        for name, text in written.items():
            _check_is_no_formula(name, text)
        variables = Variables.find(written.values(), frame, namespace, {})
        return cls(None, None, None, written, variables).on(frame, **options)

    def on(self, frame: Frame, **arrays: Any) -> "RowOptions":
        """Evaluate the expressions on a frame; the other options come from `arrays`."""
        written = dict(self.written)
        if isinstance(column := self.variables.readers.get(written.get(CLUSTER, "")), str):
            arrays[CLUSTER] = frame.series(column)  # as it is: floats would merge long identifiers
            del written[CLUSTER]
        evaluated = self.variables.evaluate(list(written.values()), frame)
        given = arrays | {name: evaluated[label] for name, label in written.items()}
        subset, weights, offset, cluster = map(given.get, ("subset", "weights", "offset", CLUSTER))
        return replace(
            self,
            chosen=None if subset is None else _read_subset(subset, frame),
            weights=None if weights is None else read_numbers(weights, "weights", frame),
            offset=None if offset is None else read_numbers(offset, "offset", frame),
            by_row=self.by_row if cluster is None else {CLUSTER: _read_clusters(cluster, frame)},
        )

    def take(self, rows: Ints) -> "RowOptions":
        """The options for a frame of just these rows, all of which `subset` chose."""
        return RowOptions(
            None,
            None if self.weights is None else self.weights[rows],
            None if self.offset is None else self.offset[rows],
            self.written,
            self.variables.among(label for name, label in self.written.items() if name != "subset"),
            {name: column[rows] for name, column in self.by_row.items()},
        )


def _check_is_no_formula(name: str, text: str) -> None:
    """R's `~firm` and `firm + year` would be read as a negation and a sum."""
    if name != "subset" and text.lstrip().startswith("~"):
        raise DataError(f"{name} takes a column's name or an expression, with no ~ (for 'not', write !); got {text!r}.")
    if name == CLUSTER and len(parts := re.split(r"[+*:^]", text)) > 1 and all(map(column_name, map(str.strip, parts))):
        raise DataError(f"cluster must be one column; got {text!r}. {_SEVERAL_CLUSTERS}")


def read_numbers(given: Any, name: str, frame: Frame) -> Floats:
    values = _read_column(given, name, frame)
    if isinstance(values, Factor):
        if not values.is_logical:
            check_not_numbers(values.levels, values.counts(), name, as_factor=False)
            raise DataError(f"{name} must be numeric; it holds {listing([repr(v) for v in values.levels], 3)}.")
        return values.as_numbers()
    return np.array(values)


def _read_column(given: Any, name: str, frame: Frame) -> Values:
    if not (isinstance(given, Factor) or as_array(given, name).ndim):
        raise DataError(f"{name} must be an expression, an array or a Series; got {given!r}.")
    values = interpret(aligned(given, frame.index, name), name)
    if not isinstance(values, Factor) and values.ndim > 1:
        raise DataError(f"{name} must be one column; it has {values.shape[1]}.")
    if len(values) != len(frame):
        raise DataError(f"{name} needs one value for each of the {len(frame)} rows; it has {len(values)}.")
    return values


def _read_clusters(given: Any, frame: Frame) -> Ints:
    """Number the clusters, with -1 for a row that has none."""
    given = aligned(given, frame.index, CLUSTER)
    if not isinstance(given, Factor | pd.Series) and as_array(given, CLUSTER).shape != (len(frame),):
        raise DataError(f"cluster must be one column, by name or as {len(frame)} labels. {_SEVERAL_CLUSTERS}")
    if isinstance(given, Factor) or (given := pd.Series(given)).dtype.kind not in "iufMm":
        return Factor.of(given, CLUSTER).codes.astype(np.intp)
    return pd.factorize(given, sort=True)[0]


def _read_subset(given: Any, frame: Frame) -> Mask:
    values = interpret(aligned(given, frame.index, "subset"), "subset")
    if not (isinstance(values, Factor) and values.is_logical):
        raise DataError(
            "subset must be true or false for each row, as in 'age > 30'. To pick rows by label, use data.loc[...]."
        )
    return _read_column(values, "subset", frame).codes == 1  # type: ignore[union-attr]


def labels_of(formula: Formula) -> list[str]:
    """Every variable that decides which rows are complete."""
    right = [*formula.variables, *formula.offsets, *formula.strata, *formula.absorbed]
    return list(dict.fromkeys([*filter(None, [formula.response]), *right]))


def complete_rows(values: Mapping[str, Values], options: RowOptions, frame: Frame) -> tuple[Mask | None, Losses]:
    """Return the usable rows, or None if that is all of them."""
    named: dict[str, Values | None] = {"weights": options.weights, "offset": options.offset}
    if CLUSTER in options.by_row:
        named[CLUSTER] = Factor(options.by_row[CLUSTER], ())
    everything = [*values.items(), *((name, column) for name, column in named.items() if column is not None)]
    with np.errstate(all="ignore"):
        doubtful = [(label, column) for label, column in everything if not _is_surely_complete(column)]
    masks = [mask for mask in (options.chosen, options.fixed) if mask is not None]
    if not doubtful and not masks and options.weights is None:
        return None, Losses()
    chosen = np.all([np.ones(len(frame), bool), *masks], axis=0)
    if options.weights is not None:
        _refuse(chosen & (options.weights < 0), "weights are negative", frame, "Weights must be zero or more.")
        chosen = chosen & (options.weights != 0)
    usable = chosen.copy()
    by_variable = {}
    for label, column in doubtful:
        missing = is_missing(column) & chosen
        if missing.any():
            by_variable[label] = int(missing.sum())
            usable &= ~missing
    for label, column in doubtful:
        if not isinstance(column, Factor):
            infinite = np.isinf(column).reshape(len(frame), -1).any(axis=1)
            advice = "Look for inf, or the log or root of a value that has none; fix those rows or use subset."
            _refuse(infinite & usable, f"{label} is infinite or undefined", frame, advice)
            if column is options.weights:
                _refuse(
                    usable & (column > _LARGEST_WEIGHT), "weights are too large", frame, "Divide all by one number."
                )
    return (None if usable.all() else usable), Losses(int(chosen.sum() - usable.sum()), by_variable)


def _is_surely_complete(values: Values) -> bool:
    if isinstance(values, Factor):
        return values.codes.min(initial=0) >= 0
    return math.isfinite(values.dot(values) if values.ndim == 1 else values.sum())


def _refuse(faulty: Mask, problem: str, frame: Frame, advice: str) -> None:
    if faulty.any():
        raise DataError(f"{problem} in the rows labelled {listing(frame.index[faulty].tolist(), 3)}. {advice}")


def check_any_rows(count: int, losses: Losses) -> None:
    if count == 0:
        raise DataError(
            f"No rows are left: all {losses.rows} have a missing value, in {losses.causes}. Leave out the worst column."
            if losses.rows
            else "No rows are left: the data are empty, or subset and weights exclude every row."
        )


def encode(name: str, factor: Factor, counts: Any) -> FactorEncoding:
    """Drop a factor's unused levels, and check that it is a plausible one."""
    used = counts > 0
    if not (factor.is_logical or used.all()):
        factor = replace(factor, levels=tuple(level for level, is_used in zip(factor.levels, used) if is_used))
    if not factor.declared:
        check_text(factor.levels, counts[used], name)
    elif len(factor.levels) == counts.sum() > 2:
        warn(f"{name} has one level for each of the {len(factor.levels)} rows, so it alone fits any response.")
    if len(factor.levels) == 1:
        warn(f"{name} has only one level, {factor.levels[0]!r}, in the rows used, so it explains nothing.")
    return FactorEncoding(name, factor)


def fix_rows(
    formula: Formula,
    values: Mapping[str, Values],
    frame: Frame,
    options: RowOptions,
    response: ResponseReader,
    encoding: Encoding | None = None,
) -> tuple[Sample, Losses]:
    usable, losses = complete_rows(values, options, frame)
    check_any_rows(len(frame) if usable is None else int(usable.sum()), losses)
    sample = assemble(formula, values, options, usable, len(frame), encoding, response)
    check_any_rows(len(sample), losses)
    return sample, losses


def _without_unused_levels(values: Values) -> Values:
    return values.with_levels(values.used_levels()) if isinstance(values, Factor) and not values.is_logical else values


def _read_response(column: Values, label: str, positions: Ints, read: ResponseReader) -> tuple[Response, Ints]:
    """Return the response and its rows. Like a weight of zero, no trials make a row absent."""
    values = _without_unused_levels(column if len(positions) == len(column) else column[positions])
    response = read(values, label)
    if response.trials is None or response.trials.all():
        return response, positions
    return _read_response(column, label, positions[response.trials > 0], read)


def assemble(
    formula: Formula,
    values: Mapping[str, Values],
    options: RowOptions,
    usable: Mask | None,
    rows: int,
    encoding: Encoding | None,
    read: ResponseReader,
) -> Sample:
    """Gather the usable rows. Levels come from those rows, unless an encoding is given."""
    positions = np.arange(rows) if usable is None else np.flatnonzero(usable)
    response = Response(np.zeros(len(positions)))
    if formula.response is not None:
        response, positions = _read_response(values[formula.response], formula.response, positions, read)
    kept = dict(values) if len(positions) == rows else {label: column[positions] for label, column in values.items()}
    weights, offset = (None if v is None else v[positions] for v in (options.weights, options.offset))
    by_row = {name: column[positions] for name, column in options.by_row.items()}
    by_row |= {label: _without_unused_levels(kept[label]) for label in formula.strata}
    if response.trials is not None:
        weights = response.trials if weights is None else weights * response.trials
        by_row["trials"] = response.trials
    for label in formula.offsets:
        offset = (0 if offset is None else offset) + numeric_offset(kept[label], label)
    as_absorbed = _absorbed_factor if encoding is None else Factor.of
    absorbed = {label: as_absorbed(kept[label], label) for label in formula.absorbed}
    kept = {label: kept[label] for label in formula.variables}
    factors = {label: column for label, column in kept.items() if isinstance(column, Factor)}
    if encoding is None:
        encoding = Encoding(
            {label: encode(label, factor, factor.counts()) for label, factor in factors.items()},
            {label: v.shape[1] for label, v in kept.items() if not isinstance(v, Factor) and v.ndim == 2},
        )
    for label, factor in factors.items():
        if factor.levels != encoding.factors[label].levels:
            kept[label] = factor.with_levels(encoding.factors[label].levels)
    return Sample(kept, encoding, response.y, weights, offset, positions, by_row, response.classes, absorbed)


def _absorbed_factor(values: Values, label: str) -> Factor:
    """After the bar, numbers are labels too."""
    if not isinstance(values, Factor) and values.ndim > 1:
        raise DataError(f"An absorbed factor must be one column, and {label} has {values.shape[1]}.")
    factor = Factor.of(values, label)
    if not isinstance(values, Factor) and (values == np.round(values)).all():
        if np.abs(values).max() >= 2.0**53:
            raise DataError(f"{label} has numbers too long to be told apart exactly. Make it text or a Categorical.")
        factor = replace(factor, levels=tuple(map(int, factor.levels)))
    used = factor.used_levels()
    check_level_count(label, len(used))
    if len(used) == len(factor) > 2:
        warn(f"{label} has one level for each of the {len(used)} rows, so it alone fits any response.")
    return factor if len(used) == len(factor.levels) else factor.with_levels(used)


def numeric_offset(values: Values, label: str) -> Floats:
    if isinstance(values, Factor) or values.ndim > 1:
        raise DataError(f"{label} must be one numeric column.")
    return values
