"""The family of multinomial logistic models for unordered classes."""

import warnings
from typing import Any

import numpy as np

from stepsel.arrays import Floats
from stepsel.design.columns import Factor
from stepsel.design.sample import Sample
from stepsel.design.text import check_text
from stepsel.families.classes.class_family import ClassFamily
from stepsel.families.multinomial.multinomial_model import MultinomialModel
from stepsel.families.multinomial.softmax_likelihood import SoftmaxLikelihood, softmax
from stepsel.fitting.family import Wording
from stepsel.fitting.imported import Imported
from stepsel.formula.terms import Formula
from stepsel.sources.base import Source


class BaselineLogits(ClassFamily):
    name = "a multinomial model"
    names = ("multinomial",)
    model_class = MultinomialModel
    wording = Wording(model="multinomial", comparison=("Resid. Df", "Resid. Dev", "LR stat."))
    most_classes = 100

    def saved_as(self) -> tuple[str, None]:
        return "multinomial", None

    @classmethod
    def of_statsmodels(cls, results: Any) -> Imported | None:
        if type(results.model).__name__ != "MNLogit":
            return None
        cls.check_covariance(results)
        return Imported.of(cls(), results.model)

    def check_formula(self, formula: Formula) -> None:
        super().check_formula(formula)
        if formula.offsets:
            raise self.refusal(formula.offsets[0], "Each class has its own predictor. Write it as a term.")

    def check_labels(self, factor: Factor, label: str) -> None:
        # A class to a row is no identifier in a table of counts, and `most_classes` stops a real one.
        check_text(factor.levels, 2 * factor.counts(), label)

    def predictors(self, source: Source) -> int:
        return len(source.classes) - 1

    def parameter_names(self, source: Source, columns: list[str], *, intercept: bool) -> list[str]:
        own = super().parameter_names(source, columns, intercept=intercept)
        return [f"{label}:{name}" for label in source.classes[1:] for name in own]

    def likelihood(self, sample: Sample) -> SoftmaxLikelihood:
        return SoftmaxLikelihood(sample)

    def probabilities(self, predictors: Floats, extras: Floats) -> Floats:
        return softmax(predictors)[0]

    def twin(self, sample: Sample, exog: Any, start: Floats | None = None, **options: Any) -> Any:
        from statsmodels.discrete.discrete_model import MNLogit

        endog, exog, _ = self.cases_for_twin(sample, exog)
        # From a certified optimum there is nothing to do, and under separation a step could only overflow.
        limits = {} if start is None else {"method": "bfgs", "gtol": np.inf}
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            return MNLogit(endog, exog, check_rank=False).fit(start, disp=False, **(limits | options))

    def parameters_of_twin(self, results: Any) -> Floats:
        return np.asarray(results.params).ravel(order="F")
