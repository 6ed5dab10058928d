"""Any other statsmodels likelihood model with one linear predictor. statsmodels makes every fit."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from stepsel.arguments import one_of
from stepsel.arrays import Floats
from stepsel.design.sample import Sample
from stepsel.errors import FitError, StepselError
from stepsel.fitting.coordinates import Coordinates
from stepsel.fitting.family import Context, Family, Wording
from stepsel.fitting.fit import Fit, State
from stepsel.fitting.imported import Imported
from stepsel.fitting.newton import inverse_root
from stepsel.fitting.prediction import linear_predictor, new_rows
from stepsel.fitting.to_statsmodels import labelled_like
from stepsel.formula.coding import Block
from stepsel.linalg.solution import solve_all
from stepsel.public.models import Model
from stepsel.sources.base import Source
from stepsel.sources.extremes import check_varies
from stepsel.tolerances import SAME_RESULT


class LikelihoodModel(Model):
    """A statsmodels likelihood model of a kind that stepsel has no family for, such as a generalised Poisson."""

    _function = "statsmodels"
    _predicts_intervals = False

    @property
    def resid(self) -> pd.Series:
        """The response less the fitted means."""
        return self.spec.sample("Residuals").y - self.fittedvalues

    def summary(self) -> Any:
        """statsmodels' summary."""
        summary = self.results.summary()
        summary.add_extra_txt(self._note.splitlines())
        return summary

    def predict(
        self, newdata: Any = None, *, interval: str | None = None, level: float = 0.95, offset: Any = None
    ) -> Any:
        """Predict means for `newdata`, with `offset` in place of the fit's. It has no `interval` or `level`."""
        one_of(f"interval for {self.spec.family.name}", interval, (None, "none"))
        rows = new_rows(self.spec, newdata, offset)
        predictor = linear_predictor(self.spec, rows)[0]
        # The predictor stands in as the first column, with a coefficient of 1.
        width = self.results.model.exog.shape[1]
        params = np.append(np.eye(1, width), self.spec.fit.extras)
        options = {} if getattr(self.results.model, "offset", None) is None else {"offset": np.zeros(len(predictor))}
        means = self.results.model.predict(params, np.outer(np.nan_to_num(predictor), np.eye(1, width)), **options)
        return pd.Series(np.where(rows.is_unknown, np.nan, means), rows.index)


class Foreign(Family):
    model_class = LikelihoodModel

    def __init__(self, twin_class: type, arguments: Mapping[str, Any], extra_names: Sequence[str]) -> None:
        self._twin_class = twin_class
        self._arguments = dict(arguments)
        self._extra_names = list(extra_names)
        self.uncounted_parameters = len(extra_names)
        self.name = f"a {twin_class.__name__} model"
        self.wording = Wording("Deviance", model=self.name)

    @classmethod
    def of_statsmodels(cls, results: Any) -> Imported | None:
        from statsmodels.base.model import GenericLikelihoodModel
        from statsmodels.discrete.discrete_model import BinaryModel, CountModel

        model = results.model
        kind = type(results.model).__name__
        if not isinstance(model, CountModel | BinaryModel | GenericLikelihoodModel):
            return None
        if any(hasattr(model, part) for part in ("exog_infl", "model2", "exog_precision")) or results.params.ndim > 1:
            raise StepselError(f"A {kind} model has more than one linear predictor, and stepsel selects terms for one.")
        arguments = {}
        for name, value in model._get_init_kwds().items():
            if name in ("offset", "exposure") or value is None:
                continue
            if np.ndim(value) == 0:
                arguments[name] = value
            elif np.ptp(np.asarray(value)) > 0:
                raise StepselError(f"stepsel cannot refit a {kind} model that has its own {name}.")
        return Imported.of(cls(type(model), arguments, pd.Series(results.params).index[model.exog.shape[1] :]), model)

    def check_response(self, source: Source, label: str) -> None:
        check_varies(source.rows(self.name).y, label, source.nobs)

    def parameter_names(self, source: Source, columns: list[str], *, intercept: bool) -> list[str]:
        return super().parameter_names(source, columns, intercept=intercept) + self._extra_names

    def fit(self, source: Source, blocks: Sequence[Block], *, intercept: bool, guess: Fit | None = None) -> Fit:
        sample = source.rows(self.name)
        solution = solve_all(self.problem(source, blocks, intercept=intercept))
        coordinates = Coordinates.of_model(blocks, solution, has_constant=intercept)
        try:
            results = self.twin(sample, coordinates.design(sample).dense().T)
            root = inverse_root(np.linalg.inv(results.cov_params()))[0]
        except (ValueError, IndexError, np.linalg.LinAlgError) as error:  # as for a model without coefficients
            raise FitError(f"statsmodels cannot fit the model: {error}") from error
        if not np.isfinite(results.llf):
            raise FitError("statsmodels cannot fit the model: its likelihood is not finite.")
        return replace(
            coordinates.to_fit(results.params, 1, root),
            rank=solution.rank,
            deviance=-2 * results.llf,
            extras_per_level=np.zeros(len(self._extra_names)),
            state=State.CONVERGED if results.mle_retvals.get("converged", True) else State.UNCONVERGED,
        )

    def refit(self, source: Source, blocks: Sequence[Block], *, intercept: bool) -> Fit:
        return self.fit(source, blocks, intercept=intercept)

    def twin(self, sample: Sample, exog: Any, start: Floats | None = None, **options: Any) -> Any:
        offset = {} if sample.offset is None else {"offset": sample.offset}
        model = self._twin_class(labelled_like(exog, sample.y), exog, **offset, **self._arguments)
        return fit_with_care(model, start, **options)

    def misfit(self, deviance: Floats, context: Context, scale: float = 0) -> Floats:
        return super().misfit(deviance, context, scale) + 2 * self.uncounted_parameters


def fit_with_care(model: Any, start: Floats | None, **options: Any) -> Any:
    """Fit a statsmodels likelihood model. BFGS is robust but stops early; Newton's method finishes where it can."""

    def stay_in_range(params: Floats) -> None:
        # Past the edge, as at a negative binomial's alpha of -1e-10, one of statsmodels' Hessians takes minutes.
        if not np.isfinite(model.loglike(params)):
            raise np.linalg.LinAlgError

    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        rough = model.fit(start, maxiter=1000, gtol=1e-7, disp=False, **(options | {"method": "bfgs"}))
        try:
            fine = model.fit(
                np.asarray(rough.params), disp=False, callback=stay_in_range, **(options | {"method": "newton"})
            )
        except np.linalg.LinAlgError:
            return rough
        return fine if fine.llf >= rough.llf - SAME_RESULT * abs(rough.llf) else rough
