"""GLM families: statsmodels' links, variances and deviances, with R's likelihoods and starting values."""

import copy
import math
from typing import Any

import numpy as np

from stepsel.arguments import one_of
from stepsel.arrays import Floats
from stepsel.design.sample import Sample
from stepsel.errors import DataError, StepselError, warn
from stepsel.fitting.least_squares import check_varies, gaussian_misfit

# R's name -> statsmodels' class, and R's default link
_FAMILIES = {
    "gaussian": ("Gaussian", "identity"),
    "binomial": ("Binomial", "logit"),
    "poisson": ("Poisson", "log"),
    "gamma": ("Gamma", "inverse"),
    "inverse_gaussian": ("InverseGaussian", "1/mu^2"),
}
_LINKS = {
    "identity": "Identity",
    "log": "Log",
    "logit": "Logit",
    "probit": "Probit",
    "cauchit": "Cauchy",
    "cloglog": "CLogLog",
    "inverse": "InversePower",
    "sqrt": "Sqrt",
    "1/mu^2": "InverseSquared",
}
_UNIT_LINKS = ("logit", "probit", "cauchit", "cloglog")
_PRINTED = {"gamma": "Gamma", "inverse_gaussian": "inverse.gaussian"}
_EPS = np.finfo(float).eps


class Family:
    def __init__(self, family: Any, link: str | None = None) -> None:
        from statsmodels.genmod import families

        if link is not None:
            one_of("link", link, _LINKS)
        if isinstance(family, type) and issubclass(family, families.Family):
            family = family()
        if isinstance(family, families.Family):
            if link is not None:
                raise StepselError("A statsmodels family carries its own link. Give the link there, not as link=.")
            self.statsmodels = copy.deepcopy(family)
            if isinstance(family, families.Binomial):
                self.statsmodels = families.Binomial(self.statsmodels.link, check_link=False)  # forget its trials
        else:
            name = family.lower().replace(".", "_") if isinstance(family, str) else family
            one_of("family", name, _FAMILIES)
            kind, default = _FAMILIES[name]
            if link in _UNIT_LINKS and name != "binomial":
                raise StepselError(f"The {link} link is for probabilities, so it needs family='binomial'.")
            self.statsmodels = getattr(families, kind)(
                getattr(families.links, _LINKS[link or default])(), check_link=False
            )
        kind, link_kind = type(self.statsmodels).__name__, type(self.statsmodels.link).__name__
        self.name = next((name for name, (known, _) in _FAMILIES.items() if known == kind), kind)
        self.link = next((name for name, known in _LINKS.items() if known.lower() == link_kind.lower()), link_kind)
        self.printed = _PRINTED.get(self.name, self.name)
        self.estimates_dispersion = self.name not in ("binomial", "poisson", "NegativeBinomial")

    def start(self, sample: Sample) -> Floats:
        """The linear predictor that R starts from."""
        y, weights = sample.y, sample.prior_weights
        if self.name == "binomial":
            counts = weights if sample.trials is None else sample.trials
            mean = (counts * y + 0.5) / (counts + 1)
        elif self.name == "gaussian" and self.link != "identity":
            mean = np.where(y > 0, y, np.abs(y).mean())
        else:
            mean = y if self.name in ("gaussian", "gamma", "inverse_gaussian") else y + 0.1
        return self.statsmodels.link(mean)

    def unchecked_mean(self, predictor: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return self.statsmodels.link.inverse(predictor)

    def mean(self, predictor: Floats) -> Floats:
        """The inverse link; NaN outside the family's range."""
        mean = self.unchecked_mean(predictor)
        if self.link in _UNIT_LINKS:
            return np.clip(mean, _EPS, 1 - _EPS)
        if self.link == "log" and not self.estimates_dispersion:
            mean = np.maximum(mean, _EPS)
        if self.name == "gaussian":
            return mean
        valid = (mean > 0) & (mean < (1 if self.name == "binomial" else np.inf))
        return np.where(valid & (predictor > 0) if self.link == "sqrt" else valid, mean, np.nan)

    def slope(self, predictor: Floats) -> Floats:
        """The derivative of the mean with respect to the linear predictor."""
        with np.errstate(all="ignore"):
            slope = self.statsmodels.link.inverse_deriv(predictor)
        return np.fmax(slope, _EPS) if self.link in _UNIT_LINKS or self.name == "poisson" else slope

    def variance(self, mean: Floats) -> Floats:
        return self.statsmodels.variance(mean)

    def deviance_residuals(self, y: Floats, mean: Floats, weights: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return self.statsmodels.resid_dev(y, mean, var_weights=weights)

    def deviance(self, y: Floats, mean: Floats, weights: Floats) -> Floats:
        return np.sum(self.deviance_residuals(y, mean, weights) ** 2, axis=-1)

    def spread(self, sample: Sample) -> float:
        """The deviance about the response's mean, which gives other deviances a scale."""
        weights = sample.prior_weights
        return float(self.deviance(sample.y, np.full(len(weights), np.average(sample.y, weights=weights)), weights))

    def perfect(self, sample: Sample) -> float:
        """The deviance below which a fit is exact up to rounding; zero where the dispersion is fixed."""
        return self.estimates_dispersion and self.spread(sample) * (1e-24 if self.name == "gaussian" else 1e-13)

    def misfit(self, sample: Sample, mean: Floats, deviance: float) -> float:
        """R's AIC, less twice the rank."""
        from scipy.special import gammaln, xlog1py, xlogy

        y, weights = sample.y, sample.prior_weights
        total, deviance = weights.sum(), max(deviance, self.perfect(sample))
        if self.name == "gaussian":
            return gaussian_misfit(deviance, len(y), np.log(weights).sum())
        if self.name == "binomial":
            if sample.weights is None and np.all((y == 0) | (y == 1)):
                return deviance
            trials = sample.trials if sample.trials is not None and (sample.trials > 1).any() else weights
            wins, losses = trials * y, trials * (1 - y)
            ways = gammaln(trials + 1) - gammaln(wins + 1) - gammaln(losses + 1)
            return -2 * (weights / trials) @ (ways + xlogy(wins, mean) + xlog1py(losses, -mean))
        if self.name == "poisson":
            return -2 * weights @ (xlogy(y, mean) - mean - gammaln(y + 1))
        if not self.estimates_dispersion:
            return -2 * self.statsmodels.loglike(y, mean, freq_weights=weights)
        if deviance <= 0:
            return -math.inf
        return 2 - 2 * self.statsmodels.loglike(y, mean, freq_weights=weights, scale=deviance / total)

    def simulate(self, mean: Floats, weights: Floats, dispersion: float, rng: np.random.Generator) -> Floats:
        """Draw responses whose variances are the family's, divided by the weights."""
        if self.name == "binomial" and np.allclose(weights, np.round(weights)):
            return rng.binomial(np.round(weights).astype(int), mean) / np.round(weights)
        if self.name == "poisson":
            return rng.poisson(mean * weights) / weights
        if self.name == "gaussian":
            return rng.normal(mean, np.sqrt(dispersion / weights))
        if self.name == "gamma":
            return rng.gamma(weights / dispersion, mean * dispersion / weights)
        if self.name == "inverse_gaussian":
            return rng.wald(mean, weights / dispersion)
        cause = "with weights that are not whole numbers" if self.name == "binomial" else "family"
        raise StepselError(f"stepsel cannot simulate responses for the {self.name} {cause}.")

    def check_response(self, sample: Sample, label: str) -> None:
        y = sample.y
        if self.name == "binomial" and (y.min() < 0 or y.max() > 1):
            raise DataError(
                f"The response {label} runs from {y.min():g} to {y.max():g}. A binomial response is 0 or 1, a share "
                "with its trials as weights, two labels, or cbind(successes, failures)."
            )
        if self.name in ("gamma", "inverse_gaussian") and y.min() <= 0:
            raise DataError(f"The response {label} must be positive for the {self.name} family; it has {y.min():g}.")
        if self.name != "gaussian" and y.min() < 0:
            raise DataError(f"The response {label} cannot be negative for the {self.name} family; it has {y.min():g}.")
        if sample.offset is None or not y.any():
            check_varies(y, label)
        counts = y * sample.prior_weights if self.name == "binomial" else y
        if self.name in ("binomial", "poisson") and np.abs(counts - np.round(counts)).max() > 1e-3:
            warn(f"The response {label} gives counts that are not whole numbers, which the {self.name} family assumes.")
