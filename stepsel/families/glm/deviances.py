"""A GLM's likelihood: one form for any distribution and link, and quicker, safer ones for the common pairs."""

from typing import TYPE_CHECKING, cast

import numpy as np

from stepsel.arrays import Floats
from stepsel.design.sample import Sample
from stepsel.families.glm.links import Link, ProbabilityLink
from stepsel.fitting.likelihood import Evaluation, Likelihood
from stepsel.linalg.design_matrix import ALL, DesignMatrix
from stepsel.tolerances import CANCELLED_CONSTANT, FLOOR_OF_NULL

if TYPE_CHECKING:
    from stepsel.families.glm.responses import Distribution


class GlmLikelihood(Likelihood):
    def __init__(self, sample: Sample, distribution: "Distribution", link: Link) -> None:
        self._distribution = distribution
        self._link = link
        self._y = sample.y
        self._weights = sample.prior_weights
        self._offset = sample.offset
        self._mean = float(self._weights @ self._y / self._weights.sum())
        self.is_convex = link.name in distribution.convex_links
        low, high = max(link.means[0], distribution.means[0]), min(link.means[1], distribution.means[1])
        with np.errstate(all="ignore"):
            if low >= 0:
                self.limits = tuple(np.sort(link.apply(np.array([low, high], float))).tolist())
            self.floor = 0.1 * min(1.0, self._weights.mean())
            if link.name == "identity" and low == -np.inf:
                self.predictor_unit = _spread(sample.target, self._weights)
            if distribution.estimates_dispersion:  # then the deviance has the response's units
                null = self._weights @ distribution.unit_deviances(self._y, np.array(self._mean))
                self.floor = FLOOR_OF_NULL * float(null)

    def start(self) -> tuple[Floats, Floats]:
        with np.errstate(all="ignore"):
            level = self._link.apply(np.array([self._mean]))
            if not np.isfinite(level).all():
                level = self._link.apply(self._rough_means().mean(keepdims=True))
        if self._offset is None:
            return level, np.empty(0)
        # The row whose offset is nearest a limit gets the mean, so that every row is inside.
        low, high = np.isfinite(self.limits)
        typical = self._offset.min() if low else self._offset.max() if high else np.median(self._offset)
        return level - typical, np.empty(0)

    def rough_predictors(self) -> list[tuple[Floats, Floats]]:
        with np.errstate(all="ignore"):
            predictor = self._link.apply(self._rough_means())
            weights = self.working_weights(predictor)
        if not np.isfinite(predictor + weights).all():
            return []
        return [(predictor, weights), (predictor, self._weights)]

    def evaluate(self, predictors: Floats, extras: Floats, rows: slice) -> Evaluation:
        y = self._y[rows]
        weights = self._weights[rows]
        mean, slope, _ = self._link.curve(predictors)
        deviance = self._distribution.unit_deviances(y, mean)[:, 0] @ weights
        scores = (y - mean) * weights * slope / self._distribution.variance(mean)
        return Evaluation(self._within_limits(deviance, predictors), scores)

    def curvatures(self, predictors: Floats, extras: Floats, rows: slice) -> Floats:
        mean, slope, bend = self._link.curve(predictors)
        variance = self._distribution.variance(mean)
        expected = slope * (slope / variance)
        excess = expected * (self._distribution.variance_slope(mean) / variance) - bend / variance
        return self._weights[rows] * (expected + (self._y[rows] - mean) * excess)

    def reported_information(self, design: DesignMatrix, predictors: Floats, extras: Floats) -> Floats | None:
        return design.cross(self.working_weights(predictors[0]))

    def working_weights(self, predictor: Floats) -> Floats:
        """The expected curvatures."""
        mean, slope, _ = self._link.curve(predictor)
        return self._weights * slope * (slope / self._distribution.variance(mean))

    def _rough_means(self) -> Floats:
        means = self._distribution.rough_means(self._y, self._weights)
        return means if self._link.name == "identity" else np.where(means > 0, means, np.abs(means).mean())

    def _within_limits(self, deviance: Floats, predictors: Floats) -> Floats:
        low, high = self.limits
        if low > -np.inf:
            deviance[predictors.min(axis=(1, 2)) <= low] = np.inf
        if high < np.inf:
            deviance[predictors.max(axis=(1, 2)) >= high] = np.inf
        return deviance


class BinomialLikelihood(GlmLikelihood):
    """In the logs of both chances, since 1 less a chance near 1 has no digits left."""

    def __init__(self, sample: Sample, distribution: "Distribution", link: Link) -> None:
        super().__init__(sample, distribution, link)
        self._wins = self._weights * self._y
        self._losses = self._weights - self._wins
        (partial,) = ((self._y > 0) & (self._y < 1)).nonzero()
        shares = self._y[partial]
        self._saturated = np.zeros(len(self._y))
        self._saturated[partial] = self._wins[partial] * np.log(shares) + self._losses[partial] * np.log1p(-shares)
        self.floor += CANCELLED_CONSTANT * self._weights[partial].sum()
        if link.name == "logit":
            self.curvature_rate = 1.0

    def evaluate(self, predictors: Floats, extras: Floats, rows: slice) -> Evaluation:
        wins, losses = self._wins[rows], self._losses[rows]
        win, loss = self._link.log_chances(predictors)
        deviance = 2 * (self._saturated[rows] - wins * win.value - losses * loss.value).sum(axis=(1, 2))
        return Evaluation(self._within_limits(deviance, predictors), wins * win.slope + losses * loss.slope)

    def curvatures(self, predictors: Floats, extras: Floats, rows: slice) -> Floats:
        win, loss = self._link.log_chances(predictors)
        return -(self._wins[rows] * win.bend + self._losses[rows] * loss.bend)

    def working_weights(self, predictor: Floats) -> Floats:
        win, loss = self._link.log_chances(predictor)
        return -self._weights * win.slope * loss.slope


class SymmetricLikelihood(BinomialLikelihood):
    """For zeros and ones under a symmetric link, each row needs only the chance of its own outcome."""

    def __init__(self, sample: Sample, distribution: "Distribution", link: Link) -> None:
        super().__init__(sample, distribution, link)
        self._signs = 1 - 2 * self._y
        self._signed_weights = -self._signs * self._weights

    def evaluate(self, predictors: Floats, extras: Floats, rows: slice) -> Evaluation:
        value, slope, _ = cast(ProbabilityLink, self._link).log_chance(-self._signs[rows] * predictors)
        return Evaluation(-2 * value[:, 0] @ self._weights[rows], slope * self._signed_weights[rows])

    def curvatures(self, predictors: Floats, extras: Floats, rows: slice) -> Floats:
        return -self._weights[rows] * cast(ProbabilityLink, self._link).log_chance(-self._signs[rows] * predictors).bend


class LogisticLikelihood(SymmetricLikelihood):
    """The same for the logit, in place."""

    def evaluate(self, predictors: Floats, extras: Floats, rows: slice) -> Evaluation:
        weights = self._weights[rows]
        log_odds = np.multiply(predictors[:, 0], self._signs[rows], out=predictors[:, 0])  # against the outcome
        beyond = 0.0
        if not log_odds.max() < 40:  # from there on, log(1 + odds) is the log odds
            beyond = np.maximum(log_odds - 40, 0) @ weights
            np.minimum(log_odds, 40, out=log_odds)
        odds = np.exp(log_odds, out=log_odds)
        work = np.log1p(odds)
        deviance = 2 * (work @ weights + beyond)
        odds /= np.add(odds, 1, out=work)
        odds *= self._signed_weights[rows]
        return Evaluation(deviance, predictors)

    def curvatures(self, predictors: Floats, extras: Floats, rows: slice) -> Floats:
        small = np.exp(-np.abs(predictors))
        return self._weights[rows] * small / (1 + small) ** 2

    def reported_information(self, design: DesignMatrix, predictors: Floats, extras: Floats) -> None:
        return None

    def working_weights(self, predictor: Floats) -> Floats:
        return self.curvatures(predictor, np.empty(0), ALL)


class LogLinearLikelihood(GlmLikelihood):
    """Poisson counts, in terms of log(mean / count), so that a count in the billions costs no digits."""

    curvature_rate = 1.0

    def __init__(self, sample: Sample, distribution: "Distribution", link: Link) -> None:
        super().__init__(sample, distribution, link)
        references = np.where(self._y > 0, self._y, min(self._mean, 1) or 1)
        self._logs = np.log(references)
        self._references = np.multiply(references, self._weights, out=references)
        self._counts = self._y if sample.weights is None else self._weights * self._y

    def start(self) -> tuple[Floats, Floats]:
        if self._offset is None or not self._mean:
            return super().start()
        largest = self._offset.max()
        shares = self._offset - largest
        exposure = self._weights @ np.exp(shares, out=shares)
        return np.log([self._counts.sum() / exposure]) - largest, np.empty(0)

    def evaluate(self, predictors: Floats, extras: Floats, rows: slice) -> Evaluation:
        references = self._references[rows]
        shortfalls = self._counts[rows] - references
        gaps = np.subtract(predictors[:, 0], self._logs[rows], out=predictors[:, 0])
        linear = gaps @ self._counts[rows]
        excess = np.expm1(gaps, out=gaps)
        deviance = 2 * (excess @ references - linear - shortfalls.sum())
        excess *= references
        np.subtract(shortfalls, excess, out=excess)
        return Evaluation(deviance, predictors)

    def curvatures(self, predictors: Floats, extras: Floats, rows: slice) -> Floats:
        return np.multiply(np.exp(predictors, out=predictors), self._weights[rows], out=predictors)

    def reported_information(self, design: DesignMatrix, predictors: Floats, extras: Floats) -> None:
        return None


class LogGammaLikelihood(GlmLikelihood):
    """In terms of log(response / mean), which is exact however long the tail."""

    curvature_rate = 1.0

    def __init__(self, sample: Sample, distribution: "Distribution", link: Link) -> None:
        super().__init__(sample, distribution, link)
        self._logs = np.log(self._y)

    def start(self) -> tuple[Floats, Floats]:
        logs = self._logs if self._offset is None else self._logs - self._offset
        return np.log([np.average(np.exp(logs - logs.max()), weights=self._weights)]) + logs.max(), np.empty(0)

    def evaluate(self, predictors: Floats, extras: Floats, rows: slice) -> Evaluation:
        gaps = self._logs[rows] - predictors
        excess = np.expm1(gaps)
        return Evaluation(2 * (excess - gaps)[:, 0] @ self._weights[rows], excess * self._weights[rows])

    def curvatures(self, predictors: Floats, extras: Floats, rows: slice) -> Floats:
        return self._weights[rows] * np.exp(self._logs[rows] - predictors)

    def working_weights(self, predictor: Floats) -> Floats:
        return self._weights


def _spread(values: Floats, weights: Floats) -> float:
    return float(np.sqrt(np.cov(values, aweights=weights, ddof=0))) or 1.0
