"""What fitted models of classes share, as users see them."""

from collections.abc import Iterator
from typing import Any, cast

import numpy as np
import pandas as pd

from stepsel.arguments import one_of
from stepsel.design.frame import is_dask
from stepsel.families.classes.class_family import ClassFamily
from stepsel.fitting.prediction import linear_predictor, new_rows
from stepsel.public.models import Model
from stepsel.report.numbers import format_number


class ClassModel(Model):
    """A model of the chance of each class."""

    _predicts_intervals = False

    @property
    def classes(self) -> list[Any]:
        """The classes that have rows, in the model's order."""
        return list(self.spec.source.classes)

    @property
    def null_deviance(self) -> float:
        """The deviance without any terms."""
        return self.spec.null_deviance

    @property
    def resid(self) -> pd.DataFrame:
        """For each class, 1 if the row has it and 0 if not, less the fitted probability."""
        codes = self.spec.sample("Residuals").y
        return (codes[:, None] == np.arange(len(self.classes))) - self.fittedvalues

    def predict(self, newdata: Any = None, *, offset: Any = None, type: str = "probs") -> Any:
        """Predict each class's probability, the most probable class, or the linear predictors.

        Parameters
        ----------
        newdata : DataFrame, optional
            The rows to predict for; by default those of the fit.
        offset : number, str, array or Series, optional
            Stands in for the `offset` argument of an ordinal fit.
        type : {"probs", "class", "link"}
            What to predict. `"response"` is another name for `"probs"`.

        Returns
        -------
        DataFrame or Series
            Indexed like `newdata`. Probabilities have a column for each class, and classes are a Categorical.
            A row with a missing predictor is missing.
        """
        one_of("type", type, ("probs", "response", "class", "link"))
        family = cast(ClassFamily, self.spec.family)
        if offset is not None and family.has_constant:
            raise family.refusal("An offset")
        if is_dask(newdata):
            return self._by_partition(newdata, offset=offset, type=type)
        rows = new_rows(self.spec, newdata, offset)
        predictors = linear_predictor(self.spec, rows)
        if type == "link":
            return self._linear_predictors(pd.DataFrame(predictors.T, rows.index))
        with np.errstate(all="ignore"):
            probabilities = family.probabilities(predictors, self.spec.fit.extras)
        if type == "class":
            codes = np.where(np.isnan(probabilities).any(axis=0), -1, probabilities.argmax(axis=0))
            return pd.Series(pd.Categorical.from_codes(codes, self.classes, self._is_ordered), rows.index)
        return pd.DataFrame(probabilities.T, rows.index, pd.Index(self.classes, tupleize_cols=False))

    _is_ordered: bool

    def _linear_predictors(self, predictors: pd.DataFrame) -> Any:
        raise NotImplementedError

    def _effect_axis(self) -> tuple[str, bool]:
        return "Probability", False

    def _measures(self) -> dict[str, Any]:
        return {"edf": self.rank} | super()._measures() | {"nobs": self.spec.family.size(self.spec.source)}

    def _closing_lines(self) -> Iterator[str]:
        yield f"\nResidual Deviance: {_with_cents(self.deviance)} "
        yield f"AIC: {_with_cents(self.spec.information(2))} "
        yield from (line.strip() for line in self._deleted_rows())


def _with_cents(value: float) -> str:
    """Seven digits, and at least two decimals."""
    text = format_number(value)
    return text if "e" in text or len(text.partition(".")[2]) >= 2 else f"{value:.2f}"
