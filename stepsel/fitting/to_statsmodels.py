"""The real statsmodels results for a model, as if they came from a formula."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from stepsel.arrays import Ints
from stepsel.design.patsy_info import design_info
from stepsel.errors import FitError
from stepsel.fitting.fit import Fit, Method
from stepsel.fitting.glm import Glm
from stepsel.formula.terms import Formula
from stepsel.sources.base import Source
from stepsel.sources.rows import row_source


@dataclass(frozen=True)
class Covariance:
    """A robust covariance, as statsmodels' `fit` takes it. `by_row` has an entry for each row of the frame."""

    kind: str
    settings: Mapping[str, Any]
    by_row: Mapping[str, Any]
    use_t: bool

    def options(self, positions: Ints) -> dict[str, Any]:
        by_row = {name: values[positions] for name, values in self.by_row.items()}
        return {"cov_type": self.kind, "cov_kwds": {**self.settings, **by_row}, "use_t": self.use_t}


def to_statsmodels(
    source: Source, formula: Formula, method: Method, fit: Fit, covariance: Covariance | None = None
) -> Any:
    rows = row_source(source, "A statsmodels result")
    sample, blocks = rows.sample, source.blocks(formula)
    if fit.rank == 0:
        raise FitError(f"{formula} has no coefficients, and statsmodels cannot fit such a model.")
    kept = np.zeros(fit.solution.width, bool)
    kept[fit.solution.kept] = True
    info = design_info(source.variables, source.encoding, blocks, kept, intercept=formula.intercept)
    columns = np.vstack([np.ones((int(formula.intercept), len(sample))), sample.matrix(blocks)[kept]])
    exog = pd.DataFrame(columns.T, index=rows.index, columns=info.column_names)
    endog = pd.Series(method.endog(sample), index=exog.index, name=formula.response)
    options = {} if covariance is None else covariance.options(sample.positions)
    if method.is_linear:
        options["method"] = "qr"
    elif isinstance(method, Glm):
        options["start_params"] = fit.solution.params[~np.isnan(fit.solution.params)]
    results = method.statsmodels_fit(sample, endog, exog, **options)
    # statsmodels 0.14 looks for design_info, and 0.15 for model_spec.
    data = results.model.data
    data.design_info = data.model_spec = info
    data.formula = results.model.formula = str(formula)
    return results
