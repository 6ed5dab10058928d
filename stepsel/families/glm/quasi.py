"""Quasi-Poisson and quasi-binomial models: the same means, and a variance that the data scale."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from stepsel.arrays import Floats
from stepsel.design.sample import Sample
from stepsel.errors import FitError
from stepsel.families.glm.generalised import Glm, Simulated, read_link
from stepsel.families.glm.links import Link, link_of_statsmodels
from stepsel.families.glm.responses import DISTRIBUTIONS, Distribution, distribution_of_statsmodels
from stepsel.fitting.family import Context, NullResponses, Wording
from stepsel.fitting.fit import Fit, predictors_of
from stepsel.fitting.imported import Imported
from stepsel.formula.coding import Block
from stepsel.sources.base import Source

_WITHOUT_TRIALS = (
    "statsmodels' scale='X2' leaves out the numbers of trials, so this fit's standard errors are too small. "
    "stepsel uses Pearson's dispersion, as R's quasibinomial does."
)


class Quasi(Glm):
    """Its criteria divide the deviance by ĉ: the upper model's Pearson dispersion, and at least 1."""

    names = ("quasipoisson", "quasibinomial")
    tests = ("F", "Chisq", "LRT", "Rao")

    def __init__(self, distribution: Distribution, link: Link) -> None:
        super().__init__(distribution, link)
        self.key = self.printed = f"quasi{distribution.name}"
        self.name = f"a {self.key} GLM"
        self.estimates_dispersion = True
        self.uncounted_parameters = 1
        self.wording = Wording("Deviance", score_prefix="Q", model=f"{self.key}, link: {link.name}")

    @classmethod
    def named(cls, family: Any, link: Any = None, /) -> Self | None:
        if not (isinstance(family, str) and family.replace("_", "") in cls.names):
            return None
        distribution = DISTRIBUTIONS[family.replace("_", "").removeprefix("quasi")]
        return cls(distribution, read_link(link, distribution.default_link))

    @classmethod
    def of_statsmodels(cls, results: Any) -> Imported | None:
        model = results.model
        if type(model).__name__ != "GLM" or str(model.scaletype).upper() != "X2":
            return None
        distribution = distribution_of_statsmodels(model.family)
        if f"quasi{distribution.name}" not in cls.names:
            return None
        imported = cls(distribution, link_of_statsmodels(model.family.link))._read(results)
        if results.cov_type != "nonrobust" or np.isclose(results.scale * results.df_resid, results.pearson_chi2):
            return imported
        return imported._replace(correction=_WITHOUT_TRIALS)

    def twin(self, sample: Sample, exog: Any, start: Floats | None = None, **options: Any) -> Any:
        return super().twin(sample, exog, start, **{"scale": "X2", "use_t": True, **options})

    def log_likelihood(self, source: Source, deviance: float) -> float:
        return math.nan

    def misfit(self, deviance: Floats, context: Context, scale: float = 0) -> Floats:
        if not scale and math.isnan(context.upper_dispersion):
            raise FitError(
                "QAIC needs a dispersion from the upper model, which fits these rows exactly. "
                "Use a smaller scope, or give the dispersion as scale=."
            )
        return deviance / (scale or max(context.upper_dispersion, 1))

    def printed_misfit(self, deviance: float, context: Context, scale: float = 0) -> float:
        return float(self.misfit(np.array(deviance), context, scale))

    def null_responses(self, sample: Sample, blocks: Sequence[Block], fit: Fit) -> NullResponses:
        """Fewer, larger events have the same mean and a variance that is larger by the dispersion."""
        weights = sample.prior_weights / fit.dispersion
        if self.distribution.means[1] == 1:
            weights = np.maximum(np.round(weights), 1)
        mean = self.link.inverse(predictors_of(sample, blocks, fit)[0])
        return Simulated(sample, self.distribution, mean, weights, 1.0)
