"""Overdispersed counts: the negative binomial GLM, with its θ estimated, as R's `MASS::glm.nb`."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from stepsel.arguments import one_of
from stepsel.arrays import Floats
from stepsel.design.sample import Sample
from stepsel.families.foreign import fit_with_care
from stepsel.families.glm.generalised import Glm
from stepsel.families.glm.glm_model import GeneralizedLinearModel
from stepsel.families.glm.links import LINKS
from stepsel.families.glm.responses import Distribution, Poisson, log_ratio_times
from stepsel.fitting.family import Context, Wording
from stepsel.fitting.fit import Fit, State
from stepsel.fitting.imported import Imported
from stepsel.fitting.likelihood import Evaluation, Likelihood
from stepsel.fitting.outcomes import Counts, Forecast, Outcome
from stepsel.fitting.to_statsmodels import labelled_like
from stepsel.linalg.design_matrix import ALL, DesignMatrix
from stepsel.report.numbers import format_number
from stepsel.sources.base import Source
from stepsel.tolerances import CANCELLED_CONSTANT

_LARGE_THETA = 100  # from here, Stirling's series has more digits than a difference of log-gammas
_POISSON_THETA = 1e7  # times the largest count: from here the extra variance is beyond any sample's reach
_LAST_THETA = 1e12  # not far beyond this, the slope in θ is lost in rounding


class NegativeBinomialLikelihood(Likelihood):
    """The extra parameter is log θ. It is not convex in that, but has one optimum, which may be at infinity."""

    extras = 1
    curvature_rate = 1.0

    def __init__(self, sample: Sample) -> None:
        from scipy.special import gammaln

        self._y = sample.y
        self._weights = sample.prior_weights
        self._counts = self._weights * self._y
        self._distinct, self._which = np.unique(self._y, return_inverse=True)
        self._log_factorials = gammaln(self._distinct + 1)
        self._poisson = Poisson().likelihood(sample, LINKS["log"])
        self.floor = self._poisson.floor + CANCELLED_CONSTANT * self._log_factorials[self._which] @ self._weights
        self.plateau = math.log(min(_POISSON_THETA * max(self._distinct[-1], 1), _LAST_THETA))

    def start(self) -> tuple[Floats, Floats]:
        return self._poisson.start()[0], np.zeros(1)

    def evaluate(self, predictors: Floats, extras: Floats, rows: slice) -> Evaluation:
        weights = self._weights[rows]
        counts = self._counts[rows]
        theta = np.exp(extras)
        value, slope, _ = self._gamma_terms(theta, rows)
        linear = predictors[:, 0] @ counts
        odds = np.exp(np.subtract(predictors[:, 0], extras, out=predictors[:, 0]), out=predictors[:, 0])
        logs = np.log1p(odds)
        plain = theta[:, 0] * (logs @ weights)
        deviance = -2 * (value + linear - plain - logs @ counts)
        odds /= np.add(odds, 1, out=logs)
        odds *= np.add(np.multiply(theta, weights, out=logs), counts, out=logs)
        theta_scores = slope - plain + odds.sum(axis=1)
        np.subtract(counts, odds, out=odds)
        return Evaluation(deviance, predictors, theta_scores[:, None])

    def curvatures(self, predictors: Floats, extras: Floats, rows: slice) -> Floats:
        odds = np.exp(predictors - extras[:, None])
        return (self._counts[rows] + np.exp(extras[:, None]) * self._weights[rows]) * odds / (1 + odds) ** 2

    def information(self, design: DesignMatrix, predictors: Floats, extras: Floats) -> Floats:
        theta = np.exp(extras)
        odds = np.exp(predictors[0] - extras)
        expected = self._weights * theta * odds / (1 + odds)
        observed = self.curvatures(predictors[None], extras[None], ALL)[0, 0]
        border = design.project((expected - observed)[None])
        corner = theta * (np.log1p(odds) @ self._weights) + np.sum(observed - 2 * expected)
        corner -= self._gamma_terms(theta[None], ALL)[2]
        return np.block([[design.cross(observed), border.T], [border, corner[None]]])

    def reported_information(self, design: DesignMatrix, predictors: Floats, extras: Floats) -> Floats:
        """As R: the coefficients' expected information at this θ, and θ's observed one at these means."""
        information = np.diag(np.full(design.width + 1, self.information(design, predictors, extras)[-1, -1]))
        information[:-1, :-1] = design.cross(self._weights / (np.exp(-predictors[0]) + np.exp(-extras)))
        return information

    def _gamma_terms(self, theta: Floats, rows: slice) -> tuple[Floats, Floats, Floats]:
        """The sum of log Γ(y + θ) - log Γ(θ) - y log θ - log y!, and its two derivatives in log θ."""
        from scipy.special import digamma, gammaln, zeta

        weights = np.bincount(self._which[rows], self._weights[rows], len(self._distinct))
        y = self._distinct
        total = y + theta
        value = gammaln(total) - gammaln(theta) - y * np.log(theta)
        slope = theta * (digamma(total) - digamma(theta)) - y
        bend = theta**2 * (zeta(2, total) - zeta(2, theta)) + slope + y
        if (is_large := theta > _LARGE_THETA).any():
            log = np.log1p(y / theta)
            share = theta / total
            first = 1 / (12 * theta)
            third = 1 / (360 * theta**3)
            series = (
                (total - 0.5) * log - y + first * (share - 1) - third * (share**3 - 1),
                theta * log - y + y / (2 * total) + first * (1 - share**2) - 3 * third * (1 - share**4),
                theta * log - y * share - y * share / (2 * total) - first * (1 + share**2 - 2 * share**3),
            )
            value, slope, bend = (np.where(is_large, far, near) for far, near in zip(series, (value, slope, bend)))
        return (value - self._log_factorials) @ weights, slope @ weights, bend @ weights


class _GivenTheta(Distribution):
    name = "negative binomial"
    convex_links = ("log",)
    estimates_dispersion = False

    def __init__(self, theta: float) -> None:
        self._theta = theta

    def variance(self, mean: Floats) -> Floats:
        return mean + mean**2 / self._theta

    def variance_slope(self, mean: Floats) -> Floats:
        return 1 + 2 * mean / self._theta

    def unit_deviances(self, y: Floats, mean: Floats) -> Floats:
        return 2 * (log_ratio_times(y, mean) - (y + self._theta) * np.log1p((y - mean) / (mean + self._theta)))

    def simulate(self, mean: Floats, weights: Floats, dispersion: float, rng: np.random.Generator) -> Floats:
        shape = self._theta * weights
        return rng.poisson(rng.gamma(shape, mean / self._theta)) / weights

    def twin(self, link: Any) -> Any:
        from statsmodels.genmod.families import NegativeBinomial

        return NegativeBinomial(link, alpha=1 / self._theta)


class _OverdispersedCounts(Counts):
    def measures(self, sample: Sample, forecast: Forecast, weights: Floats) -> dict[str, Floats]:
        """The family's own deviance is minus twice the log likelihood; users report the one at the model's θ."""
        thetas = np.exp(np.minimum(forecast.extras[:, 0], 600))
        units = [_GivenTheta(theta).unit_deviances(sample.y, means) for theta, means in zip(thetas, forecast.expected)]
        return super().measures(sample, forecast._replace(deviance=(weights * units).sum(axis=1)), weights)


def _theta_of(fit: Fit) -> float:
    theta = math.exp(min(fit.extras[0], 700))
    runs_too = fit.state is State.SEPARATED and theta > _POISSON_THETA  # beside the coefficients
    return math.inf if fit.state is State.AT_EDGE or runs_too else theta


class NegativeBinomialModel(GeneralizedLinearModel):
    """A negative binomial GLM, whose variance is mean + mean²/θ; made by `glm(..., "negative_binomial")`."""

    @property
    def theta(self) -> float:
        """θ; infinite if the counts are not overdispersed, so that this is the Poisson fit."""
        return _theta_of(self.spec.fit)

    @property
    def theta_se(self) -> float:
        """The standard error of θ."""
        return self.theta * self.spec.fit.unit_errors[-1]

    @cached_property
    def deviance(self) -> float:
        """The residual deviance at this θ, as in R. A search's tables have minus twice the log likelihood."""
        of_rows = partial(self._at_theta.deviance, blocks=self.spec.blocks, fit=self._without_theta)
        return self.spec.source.total(of_rows, keep=False, blocks=self.spec.blocks)

    @cached_property
    def null_deviance(self) -> float:
        """The deviance with only the intercept and the offset, at this θ."""
        return replace(self.spec.space, family=self._at_theta, known={}).null_deviance

    @property
    def _at_theta(self) -> Glm:
        return Glm(self._glm.distribution_at(self.spec.fit), self._glm.link)

    @property
    def _without_theta(self) -> Fit:
        return replace(self.spec.fit, extras=np.empty(0))

    def _measures(self) -> dict[str, Any]:
        return super()._measures() | {"theta": self.theta}

    def _after_coefficients(self) -> Iterator[str]:
        first, *others = super()._after_coefficients()
        yield first.replace(self._glm.printed, f"Negative Binomial({format_number(round(self.theta, 4))})")
        yield from others
        yield f"\n\n{'Theta:':>20}  {self.theta:.3f} \n{'Std. Err.:':>20}  {self.theta_se:.3f} \n"
        yield f" 2 x log-likelihood:  {2 * self.spec.log_likelihood:.3f} "


class NegativeBinomial(Glm):
    """Its deviance is minus twice the log likelihood, since each model has its own θ."""

    model_class = NegativeBinomialModel
    names = ("negative_binomial",)
    tests = tuple(test for test in Glm.tests if test != "F")
    troubles = {  # noqa: RUF012
        **Glm.troubles,
        State.AT_EDGE: "With {}, the counts are not overdispersed: θ is infinite, and the fit is the Poisson one.",
    }

    def __init__(self) -> None:
        super().__init__(Poisson(), LINKS["log"])
        self.key = self.printed = "negative_binomial"
        self.name = "a negative binomial GLM"
        self.uncounted_parameters = 1
        self.wording = Wording(model="Negative Binomial, link: log")

    @classmethod
    def named(cls, family: Any, link: Any = None, /) -> Self | None:
        if not (isinstance(family, str) and family.replace("_", "") == "negativebinomial"):
            return None
        one_of("link for the negative binomial", link, (None, "log"))
        return cls()

    @classmethod
    def of_statsmodels(cls, results: Any) -> Imported | None:
        is_ours = type(results.model).__name__ == "NegativeBinomial" and results.model.loglike_method == "nb2"
        return Imported.of(cls(), results.model)._replace(has_other_information=True) if is_ours else None

    def likelihood(self, sample: Sample) -> Any:
        return NegativeBinomialLikelihood(sample)

    def distribution_at(self, fit: Fit) -> Distribution:
        theta = _theta_of(fit)
        return Poisson() if math.isinf(theta) else _GivenTheta(theta)

    def outcome(self) -> Outcome:
        return _OverdispersedCounts.of_means(np.exp)

    def twin(self, sample: Sample, exog: Any, start: Floats | None = None, **options: Any) -> Any:
        """statsmodels' own negative binomial has neither weights nor an infinite θ; its GLM serves for those."""
        from statsmodels.discrete.discrete_model import NegativeBinomial

        theta = 1.0 if start is None else math.exp(min(start[-1], 700))
        is_poisson = theta > math.exp(self.likelihood_on(sample).plateau)
        if sample.weights is not None or is_poisson:
            given = Glm(Poisson() if is_poisson else _GivenTheta(theta), self.link)
            return given.twin(sample, exog, None if start is None else start[:-1], **options)
        model = NegativeBinomial(labelled_like(exog, sample.y), exog, offset=sample.offset)
        return fit_with_care(model, None if start is None else np.append(start[:-1], 1 / theta), **options)

    def parameters_of_twin(self, results: Any) -> Floats:
        params = np.asarray(results.params)
        return np.append(params, 0) if hasattr(results, "deviance") else np.append(params[:-1], -np.log(params[-1]))

    def log_likelihood(self, source: Source, deviance: float) -> float:
        return -deviance / 2

    def printed_misfit(self, deviance: float, context: Context, scale: float = 0) -> float:
        return deviance

    def warn_of_upper_model(self, space: Any) -> None:
        """This family is the remedy for overdispersion."""
