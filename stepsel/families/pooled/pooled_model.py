"""A model pooled over imputations, as users see it."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import pandas as pd

from stepsel.arrays import Floats
from stepsel.distributions import two_sided_p
from stepsel.errors import StepselError
from stepsel.families.pooled.imputed_data import ImputedSource
from stepsel.families.pooled.rubin import PooledEstimate, PooledFit, Rubin
from stepsel.fitting.covariance import Covariance, Estimate
from stepsel.fitting.specification import Specification
from stepsel.public.models import Model, mean_prediction, model_of
from stepsel.public.savable import Contents
from stepsel.report.table import Table

if TYPE_CHECKING:
    from stepsel.families.pooled.pooled import Pooled


class NotPooledError(StepselError, AttributeError):
    """An attribute of each imputation's model has no pooled form."""


class PooledModel(Model):
    """A model of any family fitted to `Imputations`. Its `deviance` is the mean of theirs."""

    @cached_property
    def by_imputation(self) -> list[Model]:
        """The ordinary fit to each imputation."""
        within = cast(Rubin, self.spec.covariance).within
        fits = cast(PooledFit, self.spec.fit).parts
        return [model_of(spec.with_fit(fit), self._note) for spec, fit in zip(self._specs(within), fits)]

    @property
    def df(self) -> pd.Series:
        """The degrees of freedom of each coefficient's t test, by Barnard and Rubin's rule."""
        return pd.Series(self._estimate.pooling.df[: len(self.spec.names)], self.spec.names, copy=True)

    @property
    def fmi(self) -> pd.Series:
        """The fraction of the information on each coefficient that is missing."""
        shares = self._estimate.pooling.missing_information
        return pd.Series(shares[: len(self.spec.names)], self.spec.names, copy=True)

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided p-values, from t with each coefficient's `df`."""
        return pd.Series([float(two_sided_p(t, df)) for t, df in zip(self.tvalues, self.df)], self.spec.names, float)

    def predict(self, newdata: Any = None, **options: Any) -> Any:
        """Predict from the pooled coefficients.

        Parameters
        ----------
        newdata : DataFrame, optional
            The rows to predict for. Without it, each row of the fit gets its mean prediction over the imputations.
        **options
            Those of the family's own `predict`. An interval comes from the pooled covariance, with the least of the
            coefficients' `df`. Survival curves are averaged over the imputations' baseline hazards.

        Returns
        -------
        Series or DataFrame
        """
        return mean_prediction(self._predictors(), newdata, options)

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and "spec" in vars(self) and hasattr(self._family.inner.model_class, name):
            raise NotPooledError(f"{name} has no pooled form. The model's `by_imputation` has it for each imputation.")
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "by_imputation"}

    @property
    def _family(self) -> "Pooled":
        return cast("Pooled", self.spec.family)

    @property
    def _ordinary(self) -> Model:
        return self.by_imputation[0]

    @property
    def _estimate(self) -> PooledEstimate:
        return cast(PooledEstimate, self.spec.estimate)

    def _predictors(self) -> list[Model]:
        """Each imputation's model, with the pooled coefficients and covariance."""
        estimate = Estimate(self._estimate.as_fit, self.df.min() if self.rank else self._estimate.df)
        return [model_of(spec.with_fit(estimate.fit, estimate=estimate)) for spec in self._specs(None)]

    def _contents(self) -> Contents:
        predictors = self._predictors()
        differ = bool(predictors[0]._saved_parts())
        return super()._contents()._replace(predictors=predictors if differ else predictors[:1], df=self.df.to_numpy())

    def _specs(self, covariance: Covariance | None) -> list[Specification]:
        spec = self.spec
        pairs = cast(ImputedSource, spec.source).paired_with(spec.dataset)
        return [
            Specification(dataset, spec.formula, self._family.inner, source, covariance) for source, dataset in pairs
        ]

    def _call(self) -> str:
        return self.by_imputation[0]._call()

    @property
    def _df_by_coefficient(self) -> Floats:
        return self.df.to_numpy()

    def _measures(self) -> dict[str, Any]:
        return {"nimp": len(self.by_imputation), "df.residual": self.df_resid, "nobs": self.spec.observations}

    def _coefficient_table(self) -> Table:
        table = super()._coefficient_table()
        columns = {"Estimate": self.params, "Std. Error": self.bse, "t value": self.tvalues}
        columns |= {"df": self.df.round(1), "fmi": self.fmi, "Pr(>|t|)": self.pvalues}
        return Table.build(columns, table.index, heading=table.heading, layout="coefficients")

    def _after_coefficients(self) -> Iterator[str]:
        yield f"{self.nobs} rows. fmi is the fraction of missing information."
        yield from self._deleted_rows()
