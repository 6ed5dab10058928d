"""Tests of single moves."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from stepsel.arguments import one_of
from stepsel.arrays import Floats, Mask
from stepsel.distributions import chi2_log_tail, f_log_tail
from stepsel.fitting.family import Family
from stepsel.fitting.fit import predictors_of
from stepsel.fitting.space import Space
from stepsel.fitting.wald import Wald
from stepsel.scoring.scorer import Fits


class Tests(NamedTuple):
    """A move worth no degrees of freedom has no p. `per_df` is the statistic on the scale of an F.

    The statistic's column is `name`, and is left out if that is None.
    """

    name: str | None
    p_name: str
    statistic: Floats
    per_df: Floats
    log_p: Floats


class Moves(NamedTuple):
    """The moves to test, from `model`. `scale` is the dispersion, if it is known."""

    space: Space
    model: Sequence[int]
    tried: Mask
    fits: Fits
    scale: float = 0


def f_test(change: Any, df: Any, dispersion: Any, df_resid: Any) -> tuple[Floats, Floats]:
    """The F of a change in deviance, and the log of its p. With infinite `df_resid`, the dispersion is known."""
    with np.errstate(all="ignore"):
        f = np.where(np.minimum(df, df_resid) > 0, np.divide(change, df) / dispersion, np.nan)
    return f, chi2_log_tail(f * df, df) if np.isinf(df_resid).all() else f_log_tail(f, df, df_resid)


def f_tests(moves: Moves) -> Tests:
    """Each move's F, on the mean deviance of the larger of its two models."""
    deviance = moves.fits.deviance
    rank = moves.fits.rank
    df_resid = moves.space.nobs - np.maximum(rank, rank[..., -1:])
    with np.errstate(all="ignore"):
        dispersion = np.where(rank > rank[..., -1:], deviance, deviance[..., -1:]) / df_resid
    f, log_p = f_test(_gain(deviance, rank), moves.fits.df, dispersion, df_resid)
    return Tests("F value", "Pr(>F)", f, f, log_p)


def likelihood_ratio_tests(moves: Moves) -> Tests:
    space = moves.space
    fits = moves.fits
    dispersion = 1.0 if fits.dispersion is None else fits.dispersion[-1]
    if space.family.misfit_form(moves.scale) == "logarithmic":  # each model has its own variance
        misfit = space.family.misfit(fits.deviance, space)
    else:
        with np.errstate(all="ignore"):
            misfit = fits.deviance / (moves.scale or np.maximum(dispersion, space.perfect))
    name = space.family.wording.ratio and ("scaled dev." if _is_scaled(moves) else space.family.wording.ratio)
    return chi2_tests(name, _gain(misfit, fits.rank), fits)


def score_tests(moves: Moves) -> Tests:
    space = moves.space
    model = moves.model
    family = space.family.as_likelihood
    assert family is not None
    sample = space.source.rows("The Rao test")
    current = space.fit(model)
    statistics = np.zeros(len(moves.tried) + 1)
    for term in np.flatnonzero(moves.tried).tolist():
        other = space.scope.after(model, term)
        smaller, fit, larger = (other, space.fit(other), model) if term in model else (model, current, other)
        predictors = predictors_of(sample, space.blocks_of(smaller), fit)
        statistics[term] = family.score_statistic(
            space.source, space.blocks_of(larger), predictors, fit.extras, intercept=space.intercept
        )
    name = "scaled Rao sc." if _is_scaled(moves) else "Rao score"
    return chi2_tests(name, statistics / (moves.scale or current.dispersion), moves.fits)


def wald_tests(moves: Moves, test: str = "Wald") -> Tests:
    found = moves.fits.wald
    if found is None:
        found = Wald(moves.space).moves(moves.model, moves.tried)
    return wald_tests_of(found[:, 0], moves.fits.df, found[:, 1], test, moves.space.family)


def wald_tests_of(f: Floats, df: Any, df_resid: Floats, test: str, family: Family) -> Tests:
    """Refer Wald statistics to the distribution that `test` names, or else to that of the model's summary."""
    f = np.where(df > 0, f, np.nan)
    is_exact = np.isinf(df_resid)
    if test == "F" or not family.has_scores or (test == "Wald" and not is_exact.all()):
        log_p = np.where(is_exact, chi2_log_tail(f * df, df), f_log_tail(f, df, np.where(is_exact, 1, df_resid)))
        return Tests("F value", "Pr(>F)", f, f, log_p)
    return Tests("Wald", "Pr(>Chi)", f * df, f, chi2_log_tail(f * df, df))


def chi2_tests(name: str | None, statistic: Floats, fits: Fits) -> Tests:
    df = fits.df
    log_p = chi2_log_tail(np.where(df > 0, statistic, np.nan), df)
    return Tests(name, "Pr(>Chi)", statistic * (df > 0), np.where(df > 0, statistic, np.nan) / np.maximum(df, 1), log_p)


def _is_scaled(moves: Moves) -> bool:
    return moves.space.family.estimates_dispersion or moves.scale not in (0, 1)


def _gain(misfit: Floats, rank: Floats) -> Floats:
    """How much better the larger model of each move fits."""
    with np.errstate(invalid="ignore"):
        return np.maximum(np.sign(rank[..., -1:] - rank) * (misfit - misfit[..., -1:]), 0)


TESTS: dict[str, Callable[[Moves], Tests]] = {
    "F": f_tests,
    "Chisq": likelihood_ratio_tests,
    "LRT": likelihood_ratio_tests,
    "Rao": score_tests,
    "Wald": wald_tests,
}


def tests_of(moves: Moves, test: str) -> Tests:
    """Under a robust covariance only Wald tests are valid, and `test` says just what they are referred to."""
    return wald_tests(moves, test) if moves.space.is_robust else TESTS[test](moves)


def checked_test(test: str | None, family: Family) -> str | None:
    one_of("test", test, (None, "none", *TESTS))
    if test in (None, "none"):
        return None
    if test not in (*family.tests, "Wald"):
        raise family.refusal(f"The {test} test", f"Use test={family.tests[0]!r}.")
    return test
