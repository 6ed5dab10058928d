"""Link functions. Those for probabilities work in logs, so that they stay exact far into the tails."""

import math
from typing import Any, NamedTuple

import numpy as np

from stepsel.arrays import Floats

_LARGEST_EXPONENT = 200  # a mean's cube must stay finite


class Curve(NamedTuple):
    """A function of the linear predictor, with its first two derivatives."""

    value: Floats
    slope: Any
    bend: Any


class Link:
    name: str
    twin_name: str
    # The means that it can give.
    means = (-math.inf, math.inf)
    is_symmetric = False

    def apply(self, mean: Floats) -> Floats:
        raise NotImplementedError

    def curve(self, predictor: Floats) -> Curve:
        """The mean."""
        raise NotImplementedError

    def inverse(self, predictor: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return self.curve(predictor).value

    def interval(self, predictor: Floats, margin: Floats) -> Floats:
        """The least and the greatest mean within a margin of the predictor."""
        return np.sort([self.inverse(predictor - margin), self.inverse(predictor + margin)], axis=0)

    def log_chances(self, predictor: Floats) -> tuple[Curve, Curve]:
        """The logs of the mean and of 1 less the mean."""
        mean, slope, bend = self.curve(predictor)
        return _log_of(mean, slope, bend), _log_of(1 - mean, -slope, -bend)

    def twin(self) -> Any:
        from statsmodels.genmod.families import links

        return getattr(links, self.twin_name)()


def _log_of(value: Floats, slope: Floats, bend: Floats) -> Curve:
    ratio = slope / value
    return Curve(np.log(value), ratio, bend / value - ratio**2)


class Power(Link):
    """The predictor is the mean to the power `exponent`."""

    def __init__(self, name: str, twin_name: str, exponent: float) -> None:
        self.name = name
        self.twin_name = twin_name
        self._exponent = exponent
        if abs(exponent) != 1:
            self.means = (0, math.inf)

    def apply(self, mean: Floats) -> Floats:
        return mean**self._exponent

    def curve(self, predictor: Floats) -> Curve:
        if self._exponent == 1:
            return Curve(predictor, np.ones_like(predictor), 0.0)
        power = 1 / self._exponent
        return Curve(predictor**power, power * predictor ** (power - 1), power * (power - 1) * predictor ** (power - 2))

    def interval(self, predictor: Floats, margin: Floats) -> Floats:
        """An end that would cross zero stops there, where the mean is zero or infinite."""
        if self._exponent == 1:
            return super().interval(predictor, margin)
        sizes = np.abs(predictor) + np.array([-margin, margin])
        return np.sort(self.inverse(np.copysign(np.maximum(sizes, 0), predictor)), axis=0)


class Log(Link):
    name = "log"
    twin_name = "Log"
    means = (0, math.inf)

    def apply(self, mean: Floats) -> Floats:
        return np.log(mean)

    def inverse(self, predictor: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.exp(predictor)

    def curve(self, predictor: Floats) -> Curve:
        mean = np.exp(np.clip(predictor, -_LARGEST_EXPONENT, _LARGEST_EXPONENT))
        return Curve(mean, mean, mean)

    def log_chances(self, predictor: Floats) -> tuple[Curve, Curve]:
        mean = np.exp(predictor)
        return Curve(predictor, 1.0, 0.0), _log_of(-np.expm1(predictor), -mean, -mean)


class ProbabilityLink(Link):
    """The inverse of a distribution function. One that is not symmetric has its own `log_chances`."""

    is_symmetric = True
    means = (0, 1)

    def log_chance(self, predictor: Floats) -> Curve:
        raise NotImplementedError

    def log_chances(self, predictor: Floats) -> tuple[Curve, Curve]:
        value, slope, bend = self.log_chance(-predictor)
        return self.log_chance(predictor), Curve(value, -slope, bend)

    def curve(self, predictor: Floats) -> Curve:
        value, slope, bend = self.log_chance(predictor)
        mean = np.exp(value)
        return Curve(mean, mean * slope, mean * (bend + slope**2))


class Logit(ProbabilityLink):
    name = "logit"
    twin_name = "Logit"

    def apply(self, mean: Floats) -> Floats:
        return np.log(mean) - np.log1p(-mean)

    def log_chance(self, predictor: Floats) -> Curve:
        small = np.exp(-np.abs(predictor))
        larger = 1 / (1 + small)
        slope = np.where(predictor > 0, small, 1) * larger
        return Curve(np.minimum(predictor, 0) - np.log1p(small), slope, -small * larger**2)


class Probit(ProbabilityLink):
    name = "probit"
    twin_name = "Probit"

    def apply(self, mean: Floats) -> Floats:
        from scipy.special import ndtri

        return ndtri(mean)

    def log_chance(self, predictor: Floats) -> Curve:
        from scipy.special import erfcx, log_ndtr, ndtr

        if predictor.min(initial=0) > -20:  # nothing underflows, and this takes a third of the time
            chance = ndtr(predictor)
            value = np.log(chance)
            slope = np.exp(predictor * predictor / -2) / (math.sqrt(2 * math.pi) * chance)
        else:
            value = log_ndtr(predictor)
            slope = math.sqrt(2 / math.pi) / erfcx(-predictor / math.sqrt(2))
        return Curve(value, slope, -np.clip(slope * (slope + predictor), 0, 1))


class Cauchit(ProbabilityLink):
    name = "cauchit"
    twin_name = "Cauchy"

    def apply(self, mean: Floats) -> Floats:
        return np.where(mean % 1 == 0, (2 * mean - 1) * np.inf, np.tan(np.pi * (mean - 0.5)))

    def log_chance(self, predictor: Floats) -> Curve:
        density = 1 / (np.pi * (1 + predictor**2))
        return _log_of(np.arctan2(1, -predictor) / np.pi, density, -2 * np.pi * predictor * density**2)


class ComplementaryLogLog(ProbabilityLink):
    name = "cloglog"
    twin_name = "CLogLog"
    is_symmetric = False

    def apply(self, mean: Floats) -> Floats:
        return np.log(-np.log1p(-mean))

    def log_chance(self, predictor: Floats) -> Curve:
        bounded = np.clip(predictor, -_LARGEST_EXPONENT, 6.5)  # beyond these the chance is exp(predictor), or 1
        hazard = np.exp(bounded)
        slope = hazard / np.expm1(hazard)
        value = np.log(-np.expm1(-hazard)) + np.minimum(predictor - bounded, 0)
        return Curve(value, slope, np.minimum(slope * (1 - hazard - slope), 0))

    def log_chances(self, predictor: Floats) -> tuple[Curve, Curve]:
        failure = -np.exp(np.minimum(predictor, _LARGEST_EXPONENT))
        return self.log_chance(predictor), Curve(failure, failure, failure)


class Borrowed(Link):
    """Any other link of statsmodels."""

    def __init__(self, link: Any) -> None:
        self._link = link
        self.name = type(link).__name__

    def apply(self, mean: Floats) -> Floats:
        return self._link(mean)

    def curve(self, predictor: Floats) -> Curve:
        link = self._link
        return Curve(link.inverse(predictor), link.inverse_deriv(predictor), link.inverse_deriv2(predictor))

    def twin(self) -> Any:
        return self._link


LINKS: dict[str, Link] = {
    link.name: link
    for link in (
        Power("identity", "Identity", 1),
        Log(),
        Logit(),
        Probit(),
        Cauchit(),
        ComplementaryLogLog(),
        Power("inverse", "InversePower", -1),
        Power("sqrt", "Sqrt", 0.5),
        Power("1/mu^2", "InverseSquared", -2),
    )
}


def link_of_statsmodels(link: Any) -> Link:
    name = type(link).__name__.lower().replace("_", "")
    return next((known for known in LINKS.values() if known.twin_name.lower() == name), None) or Borrowed(link)
