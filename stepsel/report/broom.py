"""Models as tidy frames, with the column names of R's broom."""

import math

import pandas as pd

from stepsel.fitting.specification import Specification
from stepsel.report.summary import overall_f


def tidy(params: pd.Series, errors: pd.Series, pvalues: pd.Series, bounds: pd.DataFrame | None) -> pd.DataFrame:
    columns = {"estimate": params, "std.error": errors, "statistic": params / errors, "p.value": pvalues}
    if bounds is not None:
        columns |= {"conf.low": bounds["lower"], "conf.high": bounds["upper"]}
    return pd.DataFrame(columns).rename_axis("term").reset_index()


def glance(spec: Specification) -> pd.DataFrame:
    nobs = spec.source.nobs
    if spec.method.is_linear:
        f, df, p = overall_f(spec)
        row = {"r.squared": spec.r_squared, "adj.r.squared": spec.adjusted_r_squared}
        row |= {"sigma": math.sqrt(spec.fit.dispersion), "statistic": f, "p.value": p, "df": df or math.nan}
    else:
        row = {"null.deviance": spec.null_deviance, "df.null": nobs - spec.formula.intercept}
    row |= {"logLik": spec.log_likelihood, "AIC": spec.information(2), "BIC": spec.information(math.log(nobs))}
    return pd.DataFrame([row | {"deviance": spec.fit.deviance, "df.residual": spec.df_resid, "nobs": nobs}])
