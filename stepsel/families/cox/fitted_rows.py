"""A Cox model's own rows at its fit: the residuals, and the tests that come from them."""

import math
from functools import cached_property
from typing import cast

import numpy as np

from stepsel.arrays import Floats, Ints
from stepsel.families.cox.concordance import Concordance, concordance
from stepsel.families.cox.partial_likelihood import PartialLikelihood
from stepsel.fitting.fit import predictors_of
from stepsel.fitting.likelihood_family import LikelihoodFamily
from stepsel.fitting.specification import Specification
from stepsel.linalg.design_matrix import ALL, DenseMatrix
from stepsel.tolerances import SINGULAR_VARIANCE

_NO_EXTRAS = np.empty(0)


class FittedRows:
    """Results have a row for each coefficient that is not aliased, and are in the data's units."""

    def __init__(self, spec: Specification) -> None:
        self._spec = spec
        self.sample = spec.sample("A Cox model")
        self.likelihood = cast(PartialLikelihood, cast(LikelihoodFamily, spec.family).likelihood(self.sample))
        self.sets = self.likelihood.sets
        self.predictors = predictors_of(self.sample, spec.blocks, spec.fit)
        self._params = spec.params[spec.fit.is_kept]
        self._errors = spec.fit.unit_errors[spec.fit.is_kept]
        self._clusters: Ints | None = self.sample.by_row.get("cluster")

    @cached_property
    def design(self) -> DenseMatrix:
        """The columns times their coefficients' standard errors, so that their units drop out."""
        columns = self.sets.centre(self.sample.matrix(self._spec.blocks)[self._spec.fit.is_kept])
        return DenseMatrix(columns * self._errors[:, None])

    def martingale(self) -> Floats:
        with np.errstate(all="ignore"):
            scores = self.likelihood.evaluate(self.predictors[None].copy(), _NO_EXTRAS, ALL).scores
        return scores[0, 0] / self.sample.prior_weights

    def deviance(self) -> Floats:
        martingale = self.martingale()
        logs = np.log(1 - martingale, out=np.zeros(len(martingale)), where=self.sets.is_event)
        return np.sign(martingale) * np.sqrt(np.maximum(-2 * (martingale + logs), 0))

    def score(self) -> Floats:
        return self._row_scores(self.predictors) / self._errors[:, None] / self.sample.prior_weights

    def dfbeta(self) -> Floats:
        return self.dfbetas() * self._errors[:, None]

    def dfbetas(self) -> Floats:
        return self._correlations @ self._row_scores(self.predictors)

    def schoenfeld(self) -> Floats:
        """A column for each event, in the rows' order."""
        return self.likelihood.schoenfeld(self.design, self.predictors) / self._errors[:, None]

    def scaledsch(self) -> Floats:
        scaled = self._correlations @ self.likelihood.schoenfeld(self.design, self.predictors)
        return self._params[:, None] + scaled * self._errors[:, None] * self.sets.is_event.sum()

    def concordance(self) -> Concordance:
        return concordance(self.sets, self.predictors[0], self.sample.weights, self._clusters)

    def score_tests(self) -> tuple[float, float]:
        """The score test of all coefficients, with the likelihood's variance and with the sandwich's."""
        null = self.sample.with_offset(np.zeros(self.predictors.shape))
        scores = self._row_scores(null)
        total = scores.sum(axis=1)
        if self._clusters is not None:
            scores = np.array([np.bincount(self._clusters, line) for line in scores])
        information = self.likelihood.information(self.design, null, _NO_EXTRAS)
        return quadratic_form(total, information), quadratic_form(total, scores @ scores.T)

    @property
    def _correlations(self) -> Floats:
        root = self._spec.fit.covariance_root / self._errors[:, None]
        return root @ root.T

    def _row_scores(self, predictors: Floats) -> Floats:
        return self.likelihood.row_scores(self.design, predictors, _NO_EXTRAS)


def quadratic_form(vector: Floats, variance: Floats) -> float:
    """The chi-squared statistic of a vector with this variance; NaN if that is singular."""
    if not (len(vector) and np.isfinite(variance).all() and (np.diagonal(variance) > 0).all()):
        return math.nan
    sizes = np.sqrt(np.diagonal(variance))
    values, axes = np.linalg.eigh(variance / sizes / sizes[:, None])
    if values[0] < SINGULAR_VARIANCE:
        return math.nan
    return float(np.sum((vector / sizes @ axes) ** 2 / values))
