"""Tests of single moves, and selection by them."""

import math
from typing import NamedTuple

import numpy as np

from stepsel.arguments import number, one_of
from stepsel.arrays import Floats
from stepsel.distributions import chi2_log_tail, f_log_tail
from stepsel.errors import StepselError
from stepsel.scoring.criteria import Context, Criterion
from stepsel.scoring.scorer import Fits


class Tests(NamedTuple):
    """A move worth no degrees of freedom has no p."""

    statistic: Floats
    log_p: Floats


def f_tests(fits: Fits, context: Context) -> Tests:
    """Each move's F, on the residual mean square of the larger of its two models."""
    deviance, rank = fits.deviance, fits.rank
    df = np.abs(rank - rank[..., -1:])
    df_resid = context.nobs - np.maximum(rank, rank[..., -1:])
    larger = np.where(rank > rank[..., -1:], deviance, deviance[..., -1:])
    with np.errstate(all="ignore"):
        f = np.where((df > 0) & (df_resid > 0), _gain(deviance, rank) / df / (larger / df_resid), np.nan)
    return Tests(f, f_log_tail(f, df, df_resid))


def chi2_tests(statistic: Floats, fits: Fits) -> Tests:
    df = np.abs(fits.rank - fits.rank[..., -1:])
    return Tests(statistic * (df > 0), chi2_log_tail(np.where(df > 0, statistic, np.nan), df))


def likelihood_ratio_tests(fits: Fits, context: Context, scale: float = 0) -> Tests:
    misfit = fits.misfit
    if misfit is None:
        misfit = fits.deviance / scale if scale else context.nobs * np.log(fits.deviance)
    return chi2_tests(_gain(misfit, fits.rank), fits)


def _gain(misfit: Floats, rank: Floats) -> Floats:
    """How much better the larger model of each move fits."""
    with np.errstate(invalid="ignore"):
        return np.maximum(np.sign(rank[..., -1:] - rank) * (misfit - misfit[..., -1:]), 0)


class PartialF(Criterion):
    """Select by each term's partial F test, as SPSS and SAS do; a GLM uses the likelihood ratio.

    Give limits on p (`p_enter`, `p_remove`; by default 0.05 and 0.10) or on F (`f_enter`, `f_remove`; 3.84 and 2.71).
    Each step removes the weakest term if it fails the limit, and otherwise enters the strongest that passes;
    `order="add_first"` tries those the other way round, as MATLAB does. A candidate of which the model leaves less
    than `tolerance` unexplained cannot enter.
    """

    name, is_of_rss_and_rank = "Partial F", False

    def __init__(
        self,
        p_enter: float | None = None,
        p_remove: float | None = None,
        *,
        f_enter: float | None = None,
        f_remove: float | None = None,
        order: str = "remove_first",
        tolerance: float = 0.0001,
    ) -> None:
        one_of("order", order, ("remove_first", "add_first"))
        self.order, self.tolerance = order, number("tolerance", tolerance, most=1)
        self.by_f = f_enter is not None or f_remove is not None
        if self.by_f and (p_enter is not None or p_remove is not None):
            raise StepselError("Give limits on p (p_enter, p_remove) or on F (f_enter, f_remove), not both.")
        # A default gives way to the limit that was given, so that one limit alone never makes a search cycle.
        if self.by_f:
            self.enter = max(3.84, number("f_remove", f_remove)) if f_enter is None else number("f_enter", f_enter)
            self.remove = min(2.71, self.enter) if f_remove is None else number("f_remove", f_remove)
            if self.enter < self.remove:
                raise StepselError(
                    f"f_enter ({f_enter}) is below f_remove ({f_remove}), so a term could cycle in and out."
                )
        else:
            remove = None if p_remove is None else number("p_remove", p_remove, most=1)
            self.enter = min(0.05, remove or 1) if p_enter is None else number("p_enter", p_enter, most=1)
            self.remove = max(0.10, self.enter) if remove is None else remove
            if self.enter > self.remove:
                raise StepselError(
                    f"p_enter ({p_enter}) is above p_remove ({p_remove}), so a term could cycle in and out."
                )

    def values(self, fits: Fits, context: Context) -> Floats:
        """Each term's weakness: the log of its p, or minus its F."""
        tests = f_tests(fits, context) if context.method.is_linear else likelihood_ratio_tests(fits, context)
        if not self.by_f:
            return tests.log_p
        return -tests.statistic / (
            1 if context.method.is_linear else np.maximum(abs(fits.rank - fits.rank[..., -1:]), 1)
        )

    def limit(self, given: float) -> float:
        """A limit on the scale of `values`."""
        return -given if self.by_f else math.log(given) if given else -math.inf

    def __repr__(self) -> str:
        kind = "f" if self.by_f else "p"
        return f"PartialF({kind}_enter={self.enter:g}, {kind}_remove={self.remove:g})"
