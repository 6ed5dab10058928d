"""Normal and chi distributions truncated to a union of intervals.

Everything is in logs, to reach far into the tails.
"""

import numpy as np

from stepsel.arrays import Floats
from stepsel.distributions import chi2_log_tail

_FARTHEST = 1e6  # standard errors; an end beyond this is reported as infinite


def _log_difference(larger: Floats, smaller: Floats) -> Floats:
    with np.errstate(all="ignore"):
        return np.where(larger > smaller, larger + np.log(-np.expm1(smaller - larger)), -np.inf)


def _split(region: Floats, observed: float) -> Floats:
    """The region's parts below and above the observed value; shape (2, intervals, 2)."""
    return np.array([np.minimum(region, observed), np.maximum(region, observed)])


def normal_log_odds(region: Floats, observed: float, mean: float) -> float:
    """The log odds that a unit normal with this mean, given that it lies in the region, is below `observed`."""
    from scipy.special import log_ndtr

    low, high = np.moveaxis(_split(region, observed) - mean, 2, 0)
    is_upper = low > 0  # reflect, so that the small tail is the one computed
    masses = _log_difference(log_ndtr(np.where(is_upper, -low, high)), log_ndtr(np.where(is_upper, -high, low)))
    below, above = np.logaddexp.reduce(masses, axis=1)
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
            if far > _FARTHEST:
                return side * np.inf
        return observed + brentq(excess, 0, side * far, xtol=1e-10)

    odds = np.log((1 + level) / (1 - level))
    return end(odds), end(-odds)


def chi_p_value(region: Floats, observed: float, df: int) -> float:
    from scipy.special import chdtr

    low, high = np.moveaxis(_split(region, observed) ** 2, 2, 0)
    with np.errstate(divide="ignore"):
        from_below = _log_difference(np.log(chdtr(df, high)), np.log(chdtr(df, low)))
    from_above = _log_difference(chi2_log_tail(low, np.array(df)), chi2_log_tail(high, np.array(df)))
    below, above = np.logaddexp.reduce(np.where(high < df, from_below, from_above), axis=1)
    return float(np.exp(above - np.logaddexp(below, above)))
