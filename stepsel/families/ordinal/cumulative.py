"""The family of cumulative link models for ordered classes."""

import warnings
from itertools import pairwise
from typing import Any, cast

import numpy as np
import pandas as pd

from stepsel.arguments import one_of
from stepsel.arrays import Floats
from stepsel.design.columns import Factor
from stepsel.design.frame import Frame
from stepsel.design.sample import Sample
from stepsel.design.text import check_not_numbers
from stepsel.errors import DataError, FormulaError, StepselError, listing
from stepsel.families.classes.class_family import ClassFamily
from stepsel.families.glm.links import LINKS, ProbabilityLink
from stepsel.families.ordinal.cumulative_likelihood import CumulativeLikelihood, ProportionalOdds, interval
from stepsel.families.ordinal.ordinal_model import OrdinalModel
from stepsel.fitting.family import Wording
from stepsel.fitting.imported import Imported, has_formula
from stepsel.fitting.outcomes import OrderedClasses
from stepsel.formula.terms import Formula
from stepsel.formula.tokens import quote
from stepsel.sources.base import Source
from stepsel.tolerances import SAME_RESULT

# For each link, scipy's name of the distribution whose quantile function it is.
_DISTRIBUTIONS = {"logit": "logistic", "probit": "norm", "cloglog": "gumbel_l"}


class Cumulative(ClassFamily):
    """The cut points are the extras, and take the intercept's place."""

    name = "an ordinal model"
    names = ("ordinal",)
    model_class = OrdinalModel
    has_constant = False
    most_classes = 200
    outcome_class = OrderedClasses

    def __init__(self, link: str) -> None:
        one_of("link", link, _DISTRIBUTIONS)
        self.link = cast(ProbabilityLink, LINKS[link])
        self.wording = Wording(model=f"ordinal, link: {link}", comparison=("Resid. Df", "Resid. Dev", "LR stat."))

    def saved_as(self) -> tuple[str, str]:
        return "ordinal", self.link.name

    @classmethod
    def of_statsmodels(cls, results: Any) -> Imported | None:
        if type(results.model).__name__ != "OrderedModel":
            return None
        cls.check_covariance(results)
        # statsmodels has names for only two distributions, and its users write the third themselves.
        points = np.array([-2.0, 0.5, 1.0])
        for link in _DISTRIBUTIONS:
            if np.allclose(results.model.distr.cdf(points), LINKS[link].inverse(points), rtol=SAME_RESULT):
                return cls(link)._read(results.model)
        raise StepselError(f"This OrderedModel's distr has none of the links {listing(list(_DISTRIBUTIONS))}.")

    def _read(self, model: Any) -> Imported:
        if has_formula(model):  # statsmodels has cut points whether or not the formula removes the intercept
            imported = Imported.of(self, model)
            has_intercept = Formula.read(imported.text, imported.frame.names).intercept
            return imported if has_intercept else imported._replace(text=f"{imported.text} + 1")
        # Most people give `OrderedModel` its columns, and no formula. Each is then a term.
        columns = list(map(str, model.exog_names[: model.k_vars]))
        table = pd.DataFrame(model.exog, model.data.row_labels if columns else None, columns)
        response = str(model.endog_names)
        table.insert(0, response, pd.Categorical.from_codes(model.endog, model.labels), allow_duplicates=True)
        text = f"{quote(response)} ~ {' + '.join(map(quote, columns)) or 1}"
        return Imported(self, text, Frame(table), np.arange(len(table)))

    def check_formula(self, formula: Formula) -> None:
        super().check_formula(formula)
        if not formula.intercept:
            raise FormulaError(
                "An ordinal model's cut points are its intercepts, and cannot be removed. Leave out the '- 1' or '0 +'."
            )

    def check_labels(self, factor: Factor, label: str) -> None:
        check_not_numbers(factor.levels, factor.counts(), label, as_factor=False)
        raise DataError(
            f"The response {label} is plain text ({listing([repr(level) for level in factor.levels])}), which has no "
            "order. List its classes from lowest to highest with pd.Categorical(..., categories=[...], ordered=True), "
            "or use multinom if they have none."
        )

    def base_rank(self, source: Source, *, intercept: bool) -> int:
        return len(source.classes) - 1

    def largest_rank(self, source: Source) -> int:
        return self.base_rank(source, intercept=True) + source.nobs - 1

    def parameter_names(self, source: Source, columns: list[str], *, intercept: bool) -> list[str]:
        return columns + [f"{low}|{high}" for low, high in pairwise(source.classes)]

    def likelihood(self, sample: Sample) -> CumulativeLikelihood:
        return (ProportionalOdds if self.link.name == "logit" else CumulativeLikelihood)(sample, self.link)

    def probabilities(self, predictors: Floats, extras: Floats) -> Floats:
        with np.errstate(all="ignore"):
            logs = [interval(self.link, predictors[0], extras, np.array([code]))[0] for code in range(len(extras) + 1)]
        return np.exp(logs)

    def twin(self, sample: Sample, exog: Any, start: Floats | None = None, **options: Any) -> Any:
        import scipy.stats
        from statsmodels.miscmodels.ordinal_model import OrderedModel

        endog, exog, offset = self.cases_for_twin(sample, exog)
        distribution = getattr(scipy.stats, _DISTRIBUTIONS[self.link.name])
        model = OrderedModel(endog, exog if exog.shape[1] else None, offset=offset, distr=distribution)
        if start is None:  # then only the estimates are wanted
            options = {"maxiter": 500, "skip_hessian": True} | options
        else:
            slopes, cuts = np.split(start, [exog.shape[1]])
            start = np.append(slopes, model.transform_reverse_threshold_params(np.append(cuts, np.inf)))
            options = {"gtol": np.inf} | options  # its differenced gradient could only lead away from the optimum
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            return model.fit(start, method="bfgs", disp=False, **options)

    def parameters_of_twin(self, results: Any) -> Floats:
        params = np.asarray(results.params)
        return np.append(params[: results.model.k_vars], results.model.transform_threshold_params(params)[1:-1])
