"""Criteria: one number for each model, lower being better."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from stepsel.arrays import Floats, Ints
from stepsel.errors import FitError, StepselError
from stepsel.fitting.fit import Method
from stepsel.scoring.scorer import Fits
from stepsel.sources.folds import Folds


class Context(Protocol):
    """What criteria need to know of the data. Across lanes, the sums of squares are columns."""

    @property
    def method(self) -> Method: ...
    @property
    def nobs(self) -> int: ...
    @property
    def intercept(self) -> bool: ...
    @property
    def total(self) -> Any: ...
    @property
    def perfect(self) -> Any: ...
    @property
    def upper_variance(self) -> Any: ...


class Criterion:
    name = ""
    linear_only = False
    is_of_rss_and_rank = True  # or of deviance and rank; at any one rank it rises with them
    has_fast_scorer = True
    tie_floor = 1.0  # ties are relative to the criterion's size plus this, since a log scale can pass through zero
    sign = 1  # -1 if it is shown negated, higher being better

    def values(self, fits: Fits, context: Context) -> Floats:
        assert fits.loss is not None
        return fits.loss

    def linear_form(self, ranks: Ints, context: Context) -> tuple[Floats, Floats]:
        """For a criterion of RSS and rank, return `a` and `b` such that models rank as `a * RSS + b` does.

        `a` is capped relative to the first of `ranks`, which should be near the smallest model's.
        """
        at_total = self.values(Fits(np.full(len(ranks), context.total), ranks), context)
        if self.is_logarithmic:
            return np.exp(np.minimum((at_total - at_total[0]) / context.nobs, 200)), np.zeros(len(ranks))
        at_zero = np.nan_to_num(self.values(Fits(np.zeros(len(ranks)), ranks), context), posinf=0)
        return np.clip(at_total - at_zero, 1e-300, 1e30) / context.total, at_zero - at_zero[0]

    @property
    def is_logarithmic(self) -> bool:
        return isinstance(self, Bic | Aicc) or (isinstance(self, Aic) and not self.scale)

    def check(self, method: Method) -> None:
        if self.linear_only and not method.is_linear:
            raise StepselError(
                f"{self.name} has no meaning for {method.name}. Use 'aic', 'bic', 'aicc', PartialF or CrossValidation."
            )


def _misfit(fits: Fits, context: Context) -> Floats:
    if fits.misfit is not None:
        return fits.misfit
    return context.nobs * (np.log(fits.deviance) - math.log(context.nobs))


@dataclass(frozen=True)
class Aic(Criterion):
    """On the scale of R's `extractAIC`."""

    k: float = 2.0
    scale: float = 0.0
    name: str = "AIC"

    def values(self, fits: Fits, context: Context) -> Floats:
        if self.scale and fits.misfit is None:
            return fits.deviance / self.scale - context.nobs + self.k * fits.rank
        return _misfit(fits, context) + self.k * fits.rank


class Bic(Criterion):
    name = "BIC"

    def values(self, fits: Fits, context: Context) -> Floats:
        return _misfit(fits, context) + math.log(context.nobs) * fits.rank


class Aicc(Criterion):
    name = "AICc"

    def values(self, fits: Fits, context: Context) -> Floats:
        parameters = fits.rank + context.method.extra_parameters
        slack = context.nobs - parameters - 1
        correction = np.where(slack > 0, 2 * parameters * (parameters + 1) / np.maximum(slack, 1), np.inf)
        return _misfit(fits, context) + 2 * fits.rank + correction


class Cp(Criterion):
    name, linear_only = "Cp", True

    def values(self, fits: Fits, context: Context) -> Floats:
        if np.isnan(context.upper_variance).any():
            raise FitError(
                "Cp needs an error variance from the upper model, which fits these rows exactly. "
                "Use another criterion, or give the variance as scale= with criterion='aic'."
            )
        return fits.deviance / context.upper_variance - context.nobs + 2 * fits.rank


class AdjustedR2(Criterion):
    """Ranks by 1 less adjusted R², which keeps its digits when the fit is good."""

    name, linear_only, tie_floor, sign = "Adj R2", True, 0.0, -1

    def values(self, fits: Fits, context: Context) -> Floats:
        df_resid = context.nobs - fits.rank
        ratio = fits.deviance / context.total * (context.nobs - context.intercept) / np.maximum(df_resid, 1)
        return np.where(df_resid > 0, ratio, np.inf)


class Press(Criterion):
    name, linear_only, is_of_rss_and_rank, tie_floor = "PRESS", True, False, 0.0


class HeldOut(Criterion):
    is_of_rss_and_rank, tie_floor = False, 0.0
    folds: Folds

    def __repr__(self) -> str:
        given = f"{self.folds.given}, seed={self.folds.seed}" if self.folds.is_random else "..."
        return f"{type(self).__name__}({given})"


class CrossValidation(HeldOut):
    """Select by k-fold cross-validation: the summed held-out squared error, or deviance for a GLM.

    `folds` is a count, or one label for each row (or a column of them, by name), for grouped or time-ordered folds. The
    same `seed` gives the same folds.
    """

    name = "CV"

    def __init__(self, folds: Any = 10, *, seed: int | None = 0) -> None:
        self.folds = Folds.checked(folds, seed, is_split=False)


class Holdout(HeldOut):
    """Select by the error on validation rows, fitting on the others. The final model is fitted on all rows.

    `validation` is a share of the rows, drawn by `seed`, or a boolean mask (or a column of it, by name).
    """

    name = "Holdout"

    def __init__(self, validation: Any = 0.3, *, seed: int | None = 0) -> None:
        self.folds = Folds.checked(validation, seed, is_split=True)


class Custom(Criterion):
    is_of_rss_and_rank, has_fast_scorer, tie_floor = False, False, 0.0

    def __init__(self, function: Callable[[Any], float]) -> None:
        self.function = function
        name = getattr(function, "__name__", "")
        self.name = name if name.isidentifier() and name not in ("Df", "RSS", "Deviance", "Step") else "Criterion"


def shown(criterion: Criterion, values: Floats) -> Floats:
    """Return values as users know them."""
    return values if criterion.sign > 0 else 1 - values


NAMED: dict[str, Criterion] = {
    "aic": Aic(),
    "bic": Bic(),
    "aicc": Aicc(),
    "cp": Cp(),
    "adjr2": AdjustedR2(),
    "press": Press(),
}
