"""The lasso as a selector, and the record of its path."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from stepsel.arrays import Floats, Mask
from stepsel.errors import DataError, FitError
from stepsel.fitting.coordinates import Coordinates
from stepsel.fitting.fit import Fit, State
from stepsel.fitting.space import Space
from stepsel.scoring.criteria import Criterion, HeldOut
from stepsel.scoring.scorer import Fits
from stepsel.search.penalised.likelihoods import split_likelihood
from stepsel.search.penalised.loss import HELD_OUT, REPORTED, Fold, Rows
from stepsel.search.penalised.path import Options, Path, Solver
from stepsel.search.penalised.penalised_groups import Groups
from stepsel.search.penalised.squares import split_squares
from stepsel.search.selector import Selection, Selector
from stepsel.sources.folds import Folds
from stepsel.threads import one_blas_thread
from stepsel.tolerances import TIE


@dataclass(frozen=True, eq=False)
class Record:
    """For each λ: the `parameters` in `coordinates`, a mark for each term in the model, and the criterion.

    `errors` are the standard errors of held-out `values`, and `df` is what an information criterion counted.
    """

    lambdas: Floats
    parameters: Floats
    included: Mask
    coordinates: Coordinates
    predictors: int
    extras_per_level: Floats
    values: Floats | None = None
    errors: Floats | None = None
    df: Floats | None = None

    @property
    def best(self) -> int:
        """The place of the largest λ at which the criterion is least; without a criterion, of the last."""
        return self._first_within(0.0)

    @property
    def simplest(self) -> int:
        """The place of the largest λ within one standard error of the best."""
        return self._first_within(0.0 if self.errors is None else float(np.nan_to_num(self.errors[self.best])))

    def fit(self, place: int) -> Fit:
        """A fit of all the columns, whose rank and deviance are not filled in."""
        fit = self.coordinates.to_fit(self.parameters[place], self.predictors)
        return replace(fit, extras_per_level=self.extras_per_level)

    def _first_within(self, margin: float) -> int:
        if self.values is None:
            return len(self.lambdas) - 1
        least = np.nanmin(self.values)
        return int(np.argmax(self.values <= least + margin + TIE * abs(least)))


@dataclass(frozen=True, eq=False)
class Lasso(Selector):
    """Without a criterion it takes the path's end, which is the last λ with at most `most_terms` penalised terms."""

    options: Options
    lambdas: Floats | None
    criterion: Criterion | None
    rule: str = "min"
    most_terms: int | None = None

    @property
    def described_as(self) -> str:  # type: ignore[override]
        return f"the {self.options.name}, " + ("with λ chosen anew" if self.criterion else "at a fixed λ")

    def select(self, space: Space) -> Selection:
        return self.run(space)[1]

    def limited(self, count: int) -> "Lasso | None":
        return replace(self, lambdas=None, criterion=None, most_terms=count) if self.options.alpha else None

    def run(self, space: Space) -> tuple[Record, Selection]:
        with one_blas_thread():
            rows, folds = _split(space, self.criterion.folds if isinstance(self.criterion, HeldOut) else None)
            path = self._path(space, rows)
            record = Record(
                path.lambdas, path.parameters, path.terms, rows.coordinates, rows.predictors, rows.extras_per_level
            )
            record = self._judged(record, path, space, folds)
            place = record.simplest if self.rule == "1se" else record.best
            if self.options.relaxed:
                space.note_state(path.refits[place].state, "the selected model")
            return record, _selection(space, record, place, float(rows.deviances(path.parameters[[place]])[0]))

    def _path(self, space: Space, rows: Rows) -> Path:
        solver = Solver(rows, Groups.of(space.scope, space.layout.widths), self.options, REPORTED)
        is_wide = space.nobs <= len(space.layout.owners)
        lambdas = solver.default_lambdas(is_wide=is_wide) if self.lambdas is None else self.lambdas
        path = Path.of(solver, lambdas, self.most_terms)
        if not len(path.lambdas):
            trouble = "has more than max_terms" if path.failed_at is None else "has no fit"
            raise FitError(f"The {self.options.name} {trouble} at the first of lambdas. Start from a larger λ.")
        if solver.state is not State.AT_EDGE:  # which says nothing of the fits that follow
            space.note_state(solver.state, "the unpenalised terms")
        if path.failed_at is not None:
            space.note("short path", f"{path.failed_at:.4g}")
        return path

    def _judged(self, record: Record, path: Path, space: Space, folds: Iterator[Fold]) -> Record:
        if self.criterion is None:
            return record
        errors = df = None
        if isinstance(self.criterion, HeldOut):
            values, errors = _held_out_errors(space, folds, path)
        else:
            df = space.rank_of(0) + path.degrees_of_freedom()
            deviances = np.maximum(path.solver.rows.deviances(path.parameters), space.perfect)
            values = self.criterion.values(Fits(deviances, df), space)
        if not (values < np.inf).any():
            raise FitError(f"{self.criterion.name} is undefined at every λ: {self.criterion.undefined_when}.")
        return replace(record, values=values, errors=errors, df=df)


def _split(space: Space, folds: Folds | None) -> tuple[Rows, Iterator[Fold]]:
    if space.source.absorbed_rank:
        raise DataError(
            "The lasso does not take absorbed factors. Write them as terms, and force them with scope={'lower': ...}."
        )
    try:
        return split_squares(space, folds) if space.family.is_quadratic else split_likelihood(space, folds)
    except DataError as error:
        if space.source.has_rows or folds is None:
            raise
        raise DataError(f"{error} The lasso can choose λ by criterion='bic', 'aic' or 'aicc'.") from None


def _held_out_errors(space: Space, folds: Iterator[Fold], path: Path) -> tuple[Floats, Floats]:
    """The mean held-out deviance at each λ, and its standard error. Both are NaN where a fold has no fit."""
    whole = path.solver
    means = []
    weights = []
    for number, fold in enumerate(folds):
        solver = Solver(fold.training, whole.groups, whole.options, HELD_OUT)
        found = Path.of(solver, path.lambdas)
        means.append(np.full(len(path.lambdas), np.nan))
        if len(found.lambdas):
            means[-1][: len(found.lambdas)] = fold.held_out(found.parameters) / fold.weight
        if found.failed_at is not None:
            space.note("short fold", str(number + 1))
        weights.append(fold.weight)
        for term in whole.groups.terms[solver.ranks < whole.ranks].tolist():
            space.note("thin folds", str(number))
            space.note("thin terms", space.scope.label(term))
    shares = np.array(weights) / sum(weights)
    errors = shares @ means
    with np.errstate(all="ignore"):
        spread = np.hypot.reduce((means - errors) * np.sqrt(shares)[:, None], axis=0)  # the squares may overflow
        return errors, spread / np.sqrt(len(shares) - 1 or np.nan)


def _selection(space: Space, record: Record, place: int, deviance: float) -> Selection:
    """The chosen terms keep the columns that they have in the upper model."""
    model = np.flatnonzero(record.included[place]).tolist()
    columns = space.layout.columns(model)
    fit = record.fit(place)
    rank = space.rank_of(int(fit.slopes.any(axis=0).sum()))
    fit = replace(fit, slopes=fit.slopes[:, columns], centre=fit.centre[columns], rank=rank, deviance=deviance)
    return Selection(model, [space.blocks[term] for term in model], fit)
