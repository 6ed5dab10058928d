"""Covariances that hold under heteroskedasticity, and under any dependence within clusters."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from stepsel.arguments import one_of
from stepsel.arrays import Floats, Ints
from stepsel.design.sample import Sample
from stepsel.errors import DataError, StepselError
from stepsel.fitting.absorption import nested_rank
from stepsel.fitting.covariance import Covariance, Estimate, Estimator
from stepsel.fitting.family import Family
from stepsel.fitting.fit import Fit
from stepsel.formula.coding import Block
from stepsel.linalg.design_matrix import ALL, DenseMatrix, DesignMatrix
from stepsel.linalg.groups import PartialledMatrix
from stepsel.linalg.tabulation import pieces
from stepsel.sources.base import Source
from stepsel.sources.clusters import units
from stepsel.sources.designs import groups_of, lay_out
from stepsel.tolerances import FULL_LEVERAGE

_LEVERAGE_POWERS = {"HC2": 0.5, "HC3": 1.0}
_CHUNK_CELLS = 131_072


@dataclass(frozen=True)
class Sandwich(Covariance):
    """`kind` is `"cluster"`, or `"HC0"` to `"HC3"` (MacKinnon and White 1985)."""

    kind: str

    @classmethod
    def asked_for(cls, cov_type: str | None, cluster: Any) -> "Sandwich | None":
        """Read the options of `lm` and `glm`."""
        kind = cov_type.upper() if isinstance(cov_type, str) and cov_type.upper().startswith("HC") else cov_type
        one_of("cov_type", kind, (None, "nonrobust", "HC0", "HC1", "HC2", "HC3", "cluster"))
        if cluster is not None and kind not in (None, "cluster"):
            raise StepselError(
                f"cluster= has its own covariance, which allows for unequal variances too. Drop cov_type={kind!r}."
            )
        if cluster is None and kind == "cluster":
            raise StepselError("cov_type='cluster' needs each row's cluster. Give a column or an array as cluster=.")
        if cluster is not None:
            return cls("cluster")
        return None if kind in (None, "nonrobust") else cls(str(kind))

    def check(self, source: Source) -> None:
        sample = source.rows("A robust covariance")
        if self.kind == "cluster" and units(sample)[1] < 2:
            raise DataError(
                f"cluster puts all {len(sample)} rows used in one cluster, and a clustered covariance needs at least "
                "two. Cluster by something finer, or use cov_type='HC3'."
            )

    def estimator(self, family: Family, source: Source) -> Estimator:
        self.check(source)
        return _Estimator(self.kind, family, source)

    def twin_options(self, family: Family, sample: Sample) -> dict[str, Any]:
        options: dict[str, Any] = {"cov_type": self.kind}
        return options | {"cov_kwds": {"groups": units(sample)[0]}} if self.kind == "cluster" else options

    def correct_twin(self, results: Any, estimate: Estimate) -> None:
        """Outside least squares statsmodels has other small-sample factors, and takes every HC for HC0."""
        inner = getattr(results, "_results", results)
        inner.use_t = math.isfinite(estimate.df)
        size = len(inner.params)
        inner.cov_params_default = estimate.matrix[:size, :size]
        for name in ("bse", "tvalues", "pvalues"):
            getattr(inner, "_cache", {}).pop(name, None)

    def describe(self, source: Source) -> str:
        return f"clustered ({units(source.rows())[1]} clusters)" if self.kind == "cluster" else super().describe(source)


class _Columns(NamedTuple):
    """Some blocks' columns less their centre, after the constant if there is one."""

    blocks: Sequence[Block]
    centre: Floats
    design: DesignMatrix


class _Estimator:
    """It keeps the columns that it last laid out, which serve every smaller model of a backward search."""

    def __init__(self, kind: str, family: Family, source: Source) -> None:
        self._kind = kind
        self._family = family
        self._source = source
        self._sample = source.rows()
        self._held: _Columns | None = None

    def __call__(self, blocks: Sequence[Block], fit: Fit) -> Estimate:
        assert fit.root is not None
        factor, df = self._small_sample(fit)
        design, places = self._design(blocks, fit)
        if not (len(places) and 0 < fit.dispersion < math.inf and df > 0):
            return Estimate(fit, df)
        with np.errstate(all="ignore"):
            design, scores = self._scores(design, places, blocks, fit)
        scores /= math.sqrt(fit.dispersion)
        bread = np.zeros((fit.root.shape[1], design.width))
        bread[:, places] = fit.root[: len(places)].T
        if self._kind == "cluster":
            whitened = bread @ design.by_group(*units(self._sample), scores)
            inflation = whitened @ whitened.T
        else:
            inflation = np.zeros((len(bread), len(bread)))
            for rows in pieces(len(scores), max(_CHUNK_CELLS // design.width, 1024)):
                whitened = (bread @ design.dense(rows)) * scores[rows]
                inflation += whitened @ whitened.T
        inflation *= factor
        if len(places) < len(fit.root):  # extras, such as a negative binomial's theta, are held fixed
            others = np.linalg.qr(fit.root[: len(places)].T, mode="complete")[0][:, len(places) :]
            inflation += others @ others.T
        return Estimate(fit, df, inflation)

    def _small_sample(self, fit: Fit) -> tuple[float, float]:
        """What the covariance is multiplied by, and the df of its tests."""
        nobs = len(self._sample)
        if self._kind == "cluster":
            codes, df = units(self._sample)
            nested = self._sample.remember(nested_rank, lambda sample: nested_rank(sample, codes))
            factor = self._family.cluster_factor(df, nobs, min(fit.rank - nested, nobs - 1))
            df -= 1
        else:
            df = nobs - fit.rank
            factor = nobs / max(df, 1) if self._kind == "HC1" else 1.0
        return factor, df if self._family.is_quadratic else math.inf

    def _design(self, blocks: Sequence[Block], fit: Fit) -> tuple[DesignMatrix, Ints]:
        """A design that has the fit's columns, and the places in it of the constant and those that are not aliased."""
        held = self._held
        found = None if held is None else self._source.find(blocks, held.blocks)
        if held is None or found is None or not np.array_equal(held.centre[found], fit.centre):
            ones = np.ones(len(fit.centre))
            design = lay_out(self._sample, blocks, fit.centre, ones, constant=fit.has_intercept)
            held = self._held = _Columns(blocks, fit.centre, design)
            found = list(range(len(ones)))
        first = int(fit.has_intercept)
        return held.design, np.append(np.arange(first), first + np.array(found, int)[fit.is_kept])

    def _scores(
        self, design: DesignMatrix, places: Ints, blocks: Sequence[Block], fit: Fit
    ) -> tuple[DesignMatrix, Floats]:
        """A matrix and a number for each row, whose products are the rows' shares of the score."""
        sample = self._sample
        slopes = np.zeros((1, design.width))
        slopes[0, places[int(fit.has_intercept) :]] = fit.slopes[0, fit.is_kept]
        centred = design.combine(slopes)
        if fit.effects is not None and (groups := groups_of(sample)) is not None:
            centred += groups.spread(fit.effects.values[None])
            # Scores sum to zero within each absorbed level, so levels that lie within clusters need no partialling.
            if not (self._kind == "cluster" and sample.remember(_is_nested, _is_nested)):
                loadings = np.zeros((design.width, fit.effects.loadings.shape[1]))
                loadings[places] = fit.effects.loadings
                design = PartialledMatrix(design, groups, loadings)
        if self._family.is_quadratic:
            scores = (sample.target - fit.levels[0]) - centred[0]
            if sample.weights is not None:
                scores *= sample.weights
        else:
            family = self._family.as_likelihood
            assert family is not None
            likelihood = family.likelihood_on(sample)
            predictors = centred + (fit.levels[0] if sample.offset is None else fit.levels[0] + sample.offset)
            if (shares := likelihood.row_scores(design, predictors, fit.extras)) is not None:
                return DenseMatrix(shares), np.ones(len(sample))
            scores = likelihood.evaluate(predictors[None], fit.extras[None], ALL).scores[0, 0]
        if self._kind in _LEVERAGE_POWERS:
            scores = scores / self._unexplained(blocks, fit) ** _LEVERAGE_POWERS[self._kind]
        return design, scores

    def _unexplained(self, blocks: Sequence[Block], fit: Fit) -> Floats:
        """One less each row's leverage. A row that is fitted exactly has no residual, and adds nothing."""
        weights = self._family.working_weights(self._sample, blocks, fit)
        rest = 1 - weights * fit.unit_variances_on(self._sample, blocks)
        return np.where(rest > FULL_LEVERAGE, rest, np.inf)


def _is_nested(sample: Sample) -> bool:
    """Whether each level of each absorbed factor lies within one cluster."""
    clusters = units(sample)[0]
    for factor in sample.absorbed.values():
        by_level = np.empty(len(factor.levels), int)
        by_level[factor.codes] = clusters
        if (by_level[factor.codes] != clusters).any():
            return False
    return True
