"""Any other statsmodels likelihood model with one linear predictor, such as the negative binomial."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from stepsel.arrays import Floats
from stepsel.design.sample import Sample
from stepsel.errors import StepselError
from stepsel.fitting.fit import Fit, Method
from stepsel.fitting.least_squares import check_varies, solve_all
from stepsel.fitting.refit import refit
from stepsel.formula.coding import Block
from stepsel.sources.base import Source


class Likelihood(Method):
    """Its deviance is minus twice the log likelihood."""

    def __init__(self, model_class: type, arguments: Mapping[str, Any], extra_parameters: int) -> None:
        self._class, self._arguments, self._extra = model_class, dict(arguments), extra_parameters
        self.name = f"a {model_class.__name__} model"

    @property
    def extra_parameters(self) -> int:
        return self._extra

    def fit(self, source: Source, blocks: Sequence[Block], *, intercept: bool) -> Fit:
        fitted = refit(self, source.rows(self.name), blocks, intercept=intercept)
        solution = solve_all(source.problem(blocks, intercept=intercept))
        return Fit(solution, fitted.deviance, fitted.misfit, 1.0, converged=fitted.converged)

    def statsmodels_fit(self, sample: Sample, endog: Any, exog: Any, **options: Any) -> Any:
        offset = {} if sample.offset is None else {"offset": sample.offset}
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            model = self._class(endog, exog, **offset, **self._arguments)
            rough = model.fit(method="bfgs", maxiter=1000, gtol=1e-7, disp=False, **options)
            # BFGS is robust but stops early; Newton's method finishes the job where it can.
            try:
                fine = model.fit(start_params=np.asarray(rough.params), method="newton", disp=False, **options)
            except np.linalg.LinAlgError:
                return rough
            return fine if fine.llf >= rough.llf - 1e-9 * abs(rough.llf) else rough

    def measure(self, sample: Sample, results: Any) -> tuple[float, float, float]:
        return -2 * results.llf, -2 * results.llf + 2 * self._extra, 1.0

    def deviance(self, sample: Sample, predictor: Floats) -> Floats:
        raise StepselError(f"Held-out deviance is not defined for {self.name}. Use 'aic', 'bic', 'aicc' or PartialF.")

    def check_response(self, source: Source, label: str) -> None:
        check_varies(source.rows(self.name).y, label)
