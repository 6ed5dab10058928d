"""The real statsmodels results for a model, as if they came from a formula."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from stepsel.errors import FitError
from stepsel.fitting.family import Family
from stepsel.fitting.fit import Fit
from stepsel.formula.terms import Formula
from stepsel.sources.base import Source
from stepsel.sources.in_memory import row_source


def to_statsmodels(source: Source, formula: Formula, family: Family, fit: Fit, options: Mapping[str, Any]) -> Any:
    """`options` go to statsmodels' `fit`. Aliased columns are left out."""
    from stepsel.design.patsy_info import design_info
    from stepsel.fitting.formula_data import FormulaData

    rows = row_source(source, "A statsmodels result")
    if fit.rank == 0:
        raise FitError(f"{formula} has no coefficients, and statsmodels cannot fit such a model.")
    blocks = source.blocks(formula)
    variables = source.variables.among(formula.variables)
    encoding = source.encoding.among(formula.variables)
    describe = partial(design_info, variables, encoding, blocks, fit.is_kept, intercept=fit.has_intercept)
    columns = np.vstack([np.ones((int(fit.has_intercept), source.nobs)), rows.sample.matrix(blocks)[fit.is_kept]])
    exog = pd.DataFrame(columns.T, index=rows.index, columns=describe().column_names)
    exog.attrs["response"] = formula.response
    results = family.twin(rows.sample, exog, fit.params[~np.isnan(fit.params)], **options)
    FormulaData.adopt(results.model, str(formula), describe)
    return results


def labelled_like(exog: Any, y: Any) -> Any:
    """Label the response of a `Family.twin` as its columns are."""
    return pd.Series(y, exog.index, name=exog.attrs["response"]) if isinstance(exog, pd.DataFrame) else y
