"""Nonlinear redundancy analysis, after Harrell's *Regression Modeling Strategies*."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from stepsel.arguments import flag, number, whole_number
from stepsel.arrays import Floats, Ints
from stepsel.design.columns import Factor
from stepsel.design.encoding import Encoding
from stepsel.design.splines import harrell_knots, knot_quantiles, restricted_basis
from stepsel.diagnostics.predictors import Predictors
from stepsel.errors import DataError, FormulaError, StepselError, listing
from stepsel.linalg.layout import Layout
from stepsel.linalg.problem import Problem
from stepsel.linalg.solution import Solution, independent
from stepsel.report.table import Report, Table
from stepsel.sources.in_memory import reduce_sample
from stepsel.tolerances import LARGEST_DUAL, TIE


def spline_basis(x: Floats, count: int) -> Floats:
    """A restricted cubic spline, with x itself first; with two distinct values or no knots, x alone."""
    if count == 0 or ((x == x.min()) | (x == x.max())).all():
        return x[:, None]
    knots = harrell_knots(x, count)
    if len(knots) < 3:
        knots = np.unique(np.quantile(np.unique(x), knot_quantiles(count)))
    return restricted_basis(x, knots)


class _Predictability:
    """R² of one variable from others; for a target of several columns, the first squared canonical correlation."""

    def __init__(self, problem: Problem, layout: Layout, is_linear: Sequence[bool]) -> None:
        self._problem = problem
        self._columns = [self._independent(layout.of(term)) for term in range(len(is_linear))]
        targets = [columns[:1] if linear else columns for columns, linear in zip(self._columns, is_linear)]
        self._targets = [np.linalg.qr(problem.vectors[columns].T)[0].T for columns in targets]

    def among(self, variables: list[int]) -> Floats:
        """Each variable from the others."""
        solution = self._solve(variables)
        if len(solution.kept) < solution.width or np.abs(solution.inverse).max() > LARGEST_DUAL:
            return np.array([self.given([one], [other for other in variables if other != one])[0] for one in variables])
        # A variable's dual vectors span just the part of it that the others leave unexplained.
        duals = solution.dual_basis()
        shares = np.ones(len(variables))
        for places, columns in Layout([len(self._columns[one]) for one in variables]).groups:
            bases = np.linalg.qr(duals[columns].swapaxes(1, 2))[0]
            shares[places] = [_explained(self._targets[variables[at]] @ basis) for at, basis in zip(places, bases)]
        return shares

    def given(self, targets: list[int], variables: list[int]) -> Floats:
        basis = np.linalg.qr(self._problem.vectors[self._solve(variables).columns].T)[0]
        return np.array([_explained(self._targets[one] - self._targets[one] @ basis @ basis.T) for one in targets])

    def _solve(self, variables: list[int]) -> Solution:
        return Solution(self._problem, np.concatenate([np.empty(0, int), *(self._columns[one] for one in variables)]))

    def _independent(self, columns: Ints) -> Ints:
        return columns[independent(self._problem.vectors[columns], self._problem.floors[columns])[0]]


def _explained(residuals: Floats) -> float:
    """Nothing is left to explain of a variable that absorbed factors determine."""
    return max(0.0, 1 - max(0.0, np.linalg.eigvalsh(residuals @ residuals.T)[0])) if len(residuals) else 1.0


class Redundancy(Report):
    """What `redun` found.

    Attributes
    ----------
    dropped : list of str
        The redundant variables, in the order in which they went.
    kept : list of str
        The others.
    rsquared : Series
        Each variable's R² from all the others.
    table : DataFrame
        Each dropped variable's R² when it went, and from those kept.
    cutoff : float
        The `r2` that was asked for.
    """

    def __init__(self, labels: Sequence[str], predictability: _Predictability, cutoff: float) -> None:
        kept = list(range(len(labels)))
        dropped: list[int] = []
        at_the_time = []
        values = predictability.among(kept)
        self.rsquared = pd.Series(values, labels)
        self.cutoff = cutoff
        while len(kept) > 1 and values.max() >= cutoff:
            best = kept[int((values >= values.max() - TIE).argmax())]
            rest = [one for one in kept if one != best]
            if dropped and predictability.given(dropped, rest).min() < cutoff:
                break
            kept = rest
            dropped.append(best)
            at_the_time.append(values.max())
            values = predictability.among(kept)
        self.kept = [labels[one] for one in kept]
        self.dropped = [labels[one] for one in dropped]
        steps = {"R2 when dropped": np.array(at_the_time), "R2 from those kept": predictability.given(dropped, kept)}
        self.table = Table.build(steps, self.dropped, heading="\nRedundant variables, in order:", layout="decimals")

    def _parts(self) -> Iterator[str | Table]:
        heading = f"Redundancy analysis, R-squared cutoff {self.cutoff:g}\n\nEach variable from all the others:"
        yield Table.build({"R2": self.rsquared.to_numpy()}, self.rsquared.index, heading=heading, layout="decimals")
        yield self.table if self.dropped else "\nNo variable is redundant."
        yield f"\nKept: {', '.join(self.kept)}"


def redun(formula: Any, data: Any = None, *, r2: float = 0.9, nk: int = 3, tlinear: bool = True) -> Redundancy:
    """Find the variables that the others predict, nonlinearly, as R's `Hmisc::redun` does.

    The best-predicted variable goes while its R² is at least `r2` and those already dropped stay predictable.

    Parameters
    ----------
    formula : str or model
        The variables, as in ``"~ a + b"``, or a model whose terms they are.
    data : DataFrame, optional
        Needed with a formula.
    r2 : float
        The R² from which a variable counts as redundant.
    nk : int
        The number of knots in each numeric predictor's restricted cubic spline. With 0, or inside ``I()``, it is a
        straight line. Factors become dummies.
    tlinear : bool
        If false, the predicted variable is transformed too.

    Returns
    -------
    Redundancy

    Examples
    --------
    >>> x = np.linspace(-1, 1, 200)
    >>> redun("~ x + square + wave", {"x": x, "square": x**2, "wave": np.sin(40 * x)}).dropped
    ['square']
    """
    if whole_number("nk", nk) in (1, 2):
        raise StepselError(f"nk is 0, for straight lines, or at least 3; got {nk}.")
    predictors = Predictors.of(formula, data)
    sample = predictors.source.rows("redun")
    labels = predictors.formula.labels
    if odd := [label for label in labels if label not in sample.values or label in sample.encoding.matrices]:
        raise FormulaError(f"redun expands plain variables itself. Leave out {listing(odd)}.")
    values = dict(sample.values)
    matrices = {}
    for label in labels:
        column = values[label]
        if np.ptp(column.codes if isinstance(column, Factor) else column) == 0:
            raise DataError(f"{label} is constant, so nothing can predict it. Leave it out.")
        if not isinstance(column, Factor):
            values[label] = basis = spline_basis(column, 0 if label.startswith("I(") else nk)
            matrices[label] = basis.shape[1]
    expanded = replace(sample, values=values, encoding=Encoding(sample.encoding.factors, matrices))
    blocks = [((label,), ()) for label in labels]
    layout = Layout(expanded.encoding.widths(blocks))
    if layout.widths.sum() >= len(sample):
        raise DataError(
            f"The variables expand to {layout.widths.sum()} columns on {len(sample)} rows, so all would seem "
            "redundant. Use fewer variables or a smaller nk."
        )
    problem = Problem.standardize(reduce_sample(expanded, blocks), intercept=True)
    is_linear = [flag("tlinear", tlinear) and label in matrices for label in labels]
    return Redundancy(labels, _Predictability(problem, layout, is_linear), number("r2", r2, most=1))
