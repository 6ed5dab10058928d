"""Normal and chi distributions truncated to a union of intervals.

Everything is in logs, to reach far into the tails.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from stepsel.arrays import Floats, Mask
from stepsel.distributions import chi2_log_tail
from stepsel.tolerances import ENDLESS, INTERVAL_END, NEGLIGIBLE_GAP


def _log_difference(larger: Floats, smaller: Floats) -> Floats:
    with np.errstate(all="ignore"):
        return np.where(larger > smaller, larger + np.log(-np.expm1(smaller - larger)), -np.inf)


def _split(region: Floats, observed: float) -> Floats:
    """The region's parts below and above the observed value; shape (2, intervals, 2)."""
    return np.array([np.minimum(region, observed), np.maximum(region, observed)])


def _normal_masses(intervals: Floats, mean: float) -> Floats:
    from scipy.special import log_ndtr

    low, high = intervals[..., 0] - mean, intervals[..., 1] - mean
    is_upper = low > 0  # reflect, so that the small tail is the one computed
    return _log_difference(log_ndtr(np.where(is_upper, -low, high)), log_ndtr(np.where(is_upper, -high, low)))


def _chi_masses(intervals: Floats, df: int) -> Floats:
    from scipy.special import chdtr

    low, high = intervals[..., 0] ** 2, intervals[..., 1] ** 2
    with np.errstate(divide="ignore"):
        from_below = _log_difference(np.log(chdtr(df, high)), np.log(chdtr(df, low)))
    from_above = _log_difference(chi2_log_tail(low, np.array(df)), chi2_log_tail(high, np.array(df)))
    return np.where(high < df, from_below, from_above)


def _sides(masses: Callable[[Floats], Floats], region: Floats, observed: float) -> Floats:
    """The log probabilities of the region below and above the observed value."""
    return np.logaddexp.reduce(masses(_split(region, observed)), axis=1)


def _matters(masses: Callable[[Floats], Floats], region: Floats, gaps: Floats, observed: float) -> Mask:
    below, above = _sides(masses, region, observed)
    return masses(gaps) >= np.where(gaps[:, 0] < observed, below, above) + np.log(NEGLIGIBLE_GAP)


def normal_log_odds(region: Floats, observed: float, mean: float) -> float:
    """The log odds that a unit normal with this mean, given that it lies in the region, is below `observed`."""
    below, above = _sides(partial(_normal_masses, mean=mean), region, observed)
    return float(below - above)


def normal_p_value(region: Floats, observed: float) -> float:
    """Two-sided, for a mean of zero."""
    return float(2 * np.exp(-np.logaddexp(0, abs(normal_log_odds(region, observed, 0)))))


def normal_interval(region: Floats, observed: float, level: float) -> tuple[float, float]:
    from scipy.optimize import brentq

    def end(target: float) -> float:
        def excess(distance: float) -> float:  # falls as the mean rises
            return normal_log_odds(region, observed, observed + distance) - target

        side = 1 if excess(0) > 0 else -1
        far = 4.0
        while excess(side * far) * side > 0:
            far *= 4
            if far > ENDLESS:
                return side * np.inf
        return observed + brentq(excess, 0, side * far, xtol=INTERVAL_END)

    odds = np.log((1 + level) / (1 - level))
    return end(odds), end(-odds)


def normal_gaps_that_matter(region: Floats, gaps: Floats, *, observed: float, level: float) -> Mask:
    """Mark the gaps that would change the p-value or the interval if they were in the region."""

    def for_means(*means: float) -> Mask:
        if not np.isfinite(means).all():
            return np.ones(len(gaps), bool)
        return np.any([_matters(partial(_normal_masses, mean=mean), region, gaps, observed) for mean in means], axis=0)

    # The interval of a region with holes is far too wide, so it is consulted last.
    nearby = for_means(0, observed)
    return nearby if nearby.any() or not len(gaps) else for_means(*normal_interval(region, observed, level))


def chi_p_value(region: Floats, observed: float, df: int) -> float:
    below, above = _sides(partial(_chi_masses, df=df), region, observed)
    return float(np.exp(above - np.logaddexp(below, above)))


def chi_gaps_that_matter(region: Floats, gaps: Floats, *, observed: float, df: int) -> Mask:
    """Mark the gaps that would change the p-value if they were in the region."""
    return _matters(partial(_chi_masses, df=df), region, gaps, observed)
