"""The distributions of a GLM's response, with R's likelihoods. Each one's is a function of the deviance."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from stepsel.arrays import Floats
from stepsel.design.columns import Factor, Values
from stepsel.design.response import Response, numeric_response, refuse_labels
from stepsel.design.sample import Sample
from stepsel.errors import DataError, StepselError
from stepsel.families.glm import deviances
from stepsel.families.glm.links import Link
from stepsel.fitting.family import gaussian_log_likelihood
from stepsel.formula.terms import is_surv
from stepsel.sources.base import Source
from stepsel.tolerances import UNDERFLOW

_LARGE_SHAPE = 1e4  # from here, two terms of Stirling's series have every digit
_DIFFERENCE = 1e-6  # the relative step of a numerical derivative, which only steers the solver


class Distribution:
    """The variance is the mean to the `power`, unless a subclass says otherwise."""

    name: str
    twin_name: str
    default_link = "log"
    convex_links: tuple[str, ...] = ()
    means = (0.0, math.inf)
    power = 1.0
    estimates_dispersion = True
    allows_zero = True

    @property
    def printed(self) -> str:
        return self.name

    def read(self, values: Values, label: str) -> Response:
        return numeric_response(values, label)

    def check_range(self, low: float, high: float, label: str) -> None:
        if low < self.means[0] or (low == 0 and not self.allows_zero):
            needed = "cannot be negative" if self.allows_zero else "must be positive"
            raise DataError(f"The response {label} {needed} for the {self.name} family; it has {low:g}.")

    def counts(self, sample: Sample) -> Floats:
        """What the likelihood takes for whole numbers."""
        return np.zeros(1)

    def cases(self, sample: Sample) -> Floats:
        """How many like counts each row stands for. The rest of its weight is its trials or its exposure."""
        return np.ones(len(sample))

    def likelihood(self, sample: Sample, link: Link) -> deviances.GlmLikelihood:
        return deviances.GlmLikelihood(sample, self, link)

    def variance(self, mean: Floats) -> Any:
        return mean**self.power

    def variance_slope(self, mean: Floats) -> Any:
        return self.power * mean ** (self.power - 1)

    def unit_deviances(self, y: Floats, mean: Floats) -> Floats:
        raise NotImplementedError

    def rough_means(self, y: Floats, weights: Floats) -> Floats:
        return y + 0.1 if self.allows_zero else y

    def saturated(self, sample: Sample) -> float:
        """The part of the log likelihood that no parameter changes."""
        raise NotImplementedError

    @property
    def constants(self) -> list[Callable[[Sample], float]]:
        """The totals that `log_likelihood` asks of a source."""
        return [self.saturated, _total_weight]

    def log_likelihood(self, source: Source, deviance: float) -> float:
        return source.total(self.saturated) - deviance / 2

    def cases_per_row(self, source: Source) -> float:
        """R's likelihood counts weights as cases. Where the dispersion absorbs their unit, a choice must not."""
        return source.total(_total_weight) / source.nobs if self.estimates_dispersion else 1.0

    def simulate(self, mean: Floats, weights: Floats, dispersion: float, rng: np.random.Generator) -> Floats:
        """Draw responses whose variances are the distribution's, divided by the weights."""
        raise StepselError(f"stepsel cannot simulate responses for the {self.name} family.")

    def twin(self, link: Any) -> Any:
        from statsmodels.genmod import families

        return getattr(families, self.twin_name)(link, check_link=False)


def _total_weight(sample: Sample) -> float:
    return float(sample.prior_weights.sum())


def log_ratio_times(y: Floats, mean: Floats) -> Floats:
    """y log(y / mean), which is 0 where y is."""
    return np.where(y > 0, y * np.log(y / mean), 0)


class Gaussian(Distribution):
    name = "gaussian"
    twin_name = "Gaussian"
    default_link = "identity"
    convex_links: tuple[str, ...] = ("identity",)
    means = (-math.inf, math.inf)

    def variance(self, mean: Floats) -> float:
        return 1.0

    def variance_slope(self, mean: Floats) -> float:
        return 0.0

    def unit_deviances(self, y: Floats, mean: Floats) -> Floats:
        return (y - mean) ** 2

    def rough_means(self, y: Floats, weights: Floats) -> Floats:
        return y

    @property
    def constants(self) -> list[Callable[[Sample], float]]:
        return []

    def log_likelihood(self, source: Source, deviance: float) -> float:
        return gaussian_log_likelihood(deviance, source)

    def cases_per_row(self, source: Source) -> float:
        return 1.0  # here R's weights are precisions

    def simulate(self, mean: Floats, weights: Floats, dispersion: float, rng: np.random.Generator) -> Floats:
        return rng.normal(mean, np.sqrt(dispersion / weights))


class Binomial(Distribution):
    name = "binomial"
    twin_name = "Binomial"
    default_link = "logit"
    convex_links: tuple[str, ...] = ("logit", "probit", "cloglog", "log", "identity", "sqrt")
    means = (0.0, 1.0)
    estimates_dispersion = False

    def read(self, values: Values, label: str) -> Response:
        """As in R, a factor's first level is failure, and all the others are the event."""
        if isinstance(values, Factor):
            if not (values.declared or len(values.levels) <= 2):
                refuse_labels(values, label, "two labels, or be a Categorical")
            return Response((values.codes > 0).astype(float), classes=() if values.is_logical else values.levels)
        if values.ndim == 1 or values.shape[1] != 2 or is_surv(label):
            return numeric_response(values, label)
        if (values < 0).any():
            raise DataError(f"The response {label} has negative counts.")
        trials = values.sum(axis=1)
        return Response(np.divide(values[:, 0], trials, out=np.zeros(len(trials)), where=trials > 0), trials)

    def check_range(self, low: float, high: float, label: str) -> None:
        if low < 0 or high > 1:
            raise DataError(
                f"The response {label} runs from {low:g} to {high:g}. A binomial response is 0 or 1, a share "
                "with its trials as weights, two labels, or cbind(successes, failures)."
            )

    def counts(self, sample: Sample) -> Floats:
        return sample.y * sample.prior_weights

    def cases(self, sample: Sample) -> Floats:
        return sample.prior_weights / sample.by_row.get("trials", sample.prior_weights)

    def likelihood(self, sample: Sample, link: Link) -> deviances.GlmLikelihood:
        if not (link.is_symmetric and is_binary(sample)):
            return deviances.BinomialLikelihood(sample, self, link)
        return (deviances.LogisticLikelihood if link.name == "logit" else deviances.SymmetricLikelihood)(
            sample, self, link
        )

    def variance(self, mean: Floats) -> Floats:
        return mean * (1 - mean)

    def unit_deviances(self, y: Floats, mean: Floats) -> Floats:
        return 2 * (log_ratio_times(y, mean) + log_ratio_times(1 - y, 1 - mean))

    def rough_means(self, y: Floats, weights: Floats) -> Floats:
        return (weights * y + 0.5) / (weights + 1)

    def saturated(self, sample: Sample) -> float:
        if is_binary(sample):
            return 0.0
        from scipy.special import gammaln, xlog1py, xlogy

        y = sample.y
        weights = sample.prior_weights
        trials = sample.by_row.get("trials", weights)
        trials = trials if (trials > 1).any() else weights
        wins, losses = trials * y, trials * (1 - y)
        ways = gammaln(trials + 1) - gammaln(wins + 1) - gammaln(losses + 1)
        return float((weights / trials) @ (ways + xlogy(wins, y) + xlog1py(losses, -y)))

    def simulate(self, mean: Floats, weights: Floats, dispersion: float, rng: np.random.Generator) -> Floats:
        trials = np.round(weights)
        if not np.allclose(weights, trials):
            raise StepselError("stepsel cannot simulate binomial responses with weights that are not whole numbers.")
        return rng.binomial(trials.astype(int), mean) / trials


def is_binary(sample: Sample) -> bool:
    return bool(np.all((sample.y == 0) | (sample.y == 1)))


class Poisson(Distribution):
    name = "poisson"
    twin_name = "Poisson"
    convex_links: tuple[str, ...] = ("log", "identity", "sqrt")
    estimates_dispersion = False

    def counts(self, sample: Sample) -> Floats:
        return sample.y

    def cases(self, sample: Sample) -> Floats:
        return super().cases(sample) if (sample.y % 1).any() else sample.prior_weights

    def likelihood(self, sample: Sample, link: Link) -> deviances.GlmLikelihood:
        return (deviances.LogLinearLikelihood if link.name == "log" else deviances.GlmLikelihood)(sample, self, link)

    def unit_deviances(self, y: Floats, mean: Floats) -> Floats:
        ratio = mean / y
        return 2 * np.where(y > 0, y * (ratio - 1 - np.log(ratio)), mean)

    def saturated(self, sample: Sample) -> float:
        counts = sample.y[sample.y > 0]
        weights = sample.prior_weights[sample.y > 0]
        return float(weights @ (_log_gamma_at_mode(counts) - np.log(counts)))

    def simulate(self, mean: Floats, weights: Floats, dispersion: float, rng: np.random.Generator) -> Floats:
        return rng.poisson(mean * weights) / weights


def _log_gamma_at_mode(shape: Any) -> Floats:
    """a log a - a - log Γ(a), by Stirling's series where the terms would cancel."""
    from scipy.special import gammaln

    series = np.log(shape / (2 * math.pi)) / 2 - 1 / (12 * shape)
    return np.where(shape > _LARGE_SHAPE, series, shape * np.log(shape) - shape - gammaln(shape))


class Gamma(Distribution):
    name = "gamma"
    twin_name = "Gamma"
    printed = "Gamma"
    default_link = "inverse"
    convex_links: tuple[str, ...] = ("log", "inverse")
    power = 2.0
    allows_zero = False

    def likelihood(self, sample: Sample, link: Link) -> deviances.GlmLikelihood:
        return (deviances.LogGammaLikelihood if link.name == "log" else deviances.GlmLikelihood)(sample, self, link)

    def unit_deviances(self, y: Floats, mean: Floats) -> Floats:
        ratio = y / mean
        return 2 * (ratio - 1 - np.log(ratio))

    def saturated(self, sample: Sample) -> float:
        return -float(sample.prior_weights @ np.log(sample.y))

    def log_likelihood(self, source: Source, deviance: float) -> float:
        cases = source.total(_total_weight)
        return cases * (float(_log_gamma_at_mode(cases / deviance)) - 0.5) + source.total(self.saturated)

    def simulate(self, mean: Floats, weights: Floats, dispersion: float, rng: np.random.Generator) -> Floats:
        return np.maximum(rng.gamma(weights / dispersion, mean * dispersion / weights), UNDERFLOW)


class InverseGaussian(Distribution):
    name = "inverse_gaussian"
    twin_name = "InverseGaussian"
    printed = "inverse.gaussian"
    default_link = "1/mu^2"
    convex_links: tuple[str, ...] = ("1/mu^2", "inverse")
    power = 3.0
    allows_zero = False

    def unit_deviances(self, y: Floats, mean: Floats) -> Floats:
        return (y / mean - 1) ** 2 / y

    def saturated(self, sample: Sample) -> float:
        return -1.5 * float(sample.prior_weights @ np.log(sample.y))

    def log_likelihood(self, source: Source, deviance: float) -> float:
        cases = source.total(_total_weight)
        return source.total(self.saturated) - cases * (math.log(2 * math.pi * deviance / cases) + 1) / 2

    def simulate(self, mean: Floats, weights: Floats, dispersion: float, rng: np.random.Generator) -> Floats:
        return rng.wald(mean, weights / dispersion)


class BorrowedDistribution(Distribution):
    """Any other family of statsmodels, such as Tweedie's or a negative binomial whose alpha is given."""

    def __init__(self, family: Any) -> None:
        self._family = family
        self.name = type(family).__name__
        self.estimates_dispersion = self.name != "NegativeBinomial"

    def variance(self, mean: Floats) -> Floats:
        return self._family.variance(mean)

    def variance_slope(self, mean: Floats) -> Floats:
        step = _DIFFERENCE * mean
        return (self.variance(mean + step) - self.variance(mean - step)) / (2 * step)

    def unit_deviances(self, y: Floats, mean: Floats) -> Floats:
        return self._family.resid_dev(y, mean) ** 2

    def saturated(self, sample: Sample, dispersion: float = 1.0) -> float:
        """The log likelihood at any means differs from that at a constant one by the scaled deviances."""
        y = sample.y
        weights = sample.prior_weights
        constant = np.full(len(y), y.mean() or 1.0)
        with np.errstate(all="ignore"):
            at_constant = self._family.loglike(y, constant, freq_weights=weights, scale=dispersion)
            return float(at_constant + weights @ self.unit_deviances(y, constant) / (2 * dispersion))

    @property
    def constants(self) -> list[Callable[[Sample], float]]:
        return [_total_weight if self.estimates_dispersion else self.saturated]

    def log_likelihood(self, source: Source, deviance: float) -> float:
        if self.estimates_dispersion:
            cases = source.total(_total_weight)
            value = (
                source.total(partial(self.saturated, dispersion=deviance / cases), keep=False, blocks=[]) - cases / 2
            )
        else:
            value = super().log_likelihood(source, deviance)
        if not math.isfinite(value):
            raise StepselError(
                f"statsmodels gives this {self.name} family no finite likelihood, so it has no AIC; eql=True does that "
                "when the response has zeros. Leave out eql, or select with CrossValidation."
            )
        return float(value)

    def twin(self, link: Any) -> Any:
        return self._family


DISTRIBUTIONS = {one.name: one for one in (Gaussian(), Binomial(), Poisson(), Gamma(), InverseGaussian())}


def distribution_of_statsmodels(family: Any) -> Distribution:
    name = type(family).__name__
    known = (one for one in DISTRIBUTIONS.values() if one.twin_name == name)
    return next(known, None) or BorrowedDistribution(family)
