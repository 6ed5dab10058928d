"""`load`, and the model that it returns."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from stepsel.arguments import share
from stepsel.design.frame import is_dask
from stepsel.distributions import two_sided_p
from stepsel.errors import SavedModelError, StepselError
from stepsel.formula.printing import wrap
from stepsel.public.intervals import wald_limits
from stepsel.public.models import Model, by_partition, mean_prediction, model_of, refuse_intervals
from stepsel.report.table import Report, Table


class SavedModel(Report):
    """A model from `load`. It predicts and prints, and holds no rows.

    Attributes
    ----------
    formula : str
    terms : list of str
    nobs : int
        The number of rows that it was fitted on.
    params, bse, pvalues : Series
        The last two are NaN for penalised and shrunk coefficients.
    anova : Table or None
        The selection's path: a stepwise search's moves, the order of entry in a lasso, or an average's best models.
    """

    def __init__(self, saved: Mapping[str, Any], functions: Mapping[str, Any]) -> None:
        from stepsel.saving.saved_predictors import loaded_predictor

        self._saved = saved
        self._functions = functions
        self._models: list[Model] = []
        for one in saved["predictors"]:
            self._models.append(model_of(loaded_predictor(one, functions)))
            self._models[-1]._restore(one["family_parts"])
        spec = self._models[0].spec
        self.formula = str(spec.formula)
        self.terms = list(spec.formula.labels)
        self.nobs = spec.source.nobs
        coefficients = saved["coefficients"]
        self.params = pd.Series(coefficients["estimates"], coefficients["names"], float)
        self.bse = pd.Series(coefficients["errors"], self.params.index, float)
        self._df = np.broadcast_to(coefficients["df"], len(self.params))
        with np.errstate(all="ignore"):
            p = [float(two_sided_p(t, df)) for t, df in zip((self.params / self.bse).to_numpy(), self._df)]
        self.pvalues = pd.Series(p, self.params.index, float)
        self.anova = None if saved["path"] is None else Table.build(**saved["path"])

    def __reduce__(self) -> tuple[Any, ...]:
        return SavedModel, (self._saved, self._functions)

    @property
    def spec(self) -> NoReturn:
        """Refuse the functions that would take this for a fit with its rows."""
        raise StepselError(
            "A loaded model holds no rows and cannot read a response. It has predict, params, bse and conf_int; "
            "for anything else, use the model that was saved or fit it again."
        )

    def predict(self, newdata: Any, **options: Any) -> Any:
        """Predict, as the model that was saved does.

        Parameters
        ----------
        newdata : DataFrame
            The rows to predict for.
        **options
            Those of that kind of model's own `predict`, such as `interval`, `level`, `type` and `times`.

        Returns
        -------
        Series or DataFrame
        """
        if self._models[0].spec.fit.root is None:
            refuse_intervals(options, "Penalised and shrunk coefficients have no standard errors, and so no intervals.")
        if is_dask(newdata):
            return by_partition(partial(self.predict, **options), newdata)
        return mean_prediction(self._models, newdata, options)

    def conf_int(self, *, level: float = 0.95) -> pd.DataFrame:
        """Wald intervals for the coefficients.

        Parameters
        ----------
        level : float
            The confidence level.

        Returns
        -------
        DataFrame
            The columns are `lower` and `upper`.
        """
        return wald_limits(self.params, self.bse, share("level", level), self._df)

    def summary(self) -> "SavedModel":
        """The model itself, which prints its path and its table of coefficients."""
        return self

    def save(self, path: Any) -> None:
        """Write the model again, in the present format.

        Parameters
        ----------
        path : str or Path
            A file that is there already is replaced.
        """
        from stepsel.saving import files

        files.write(path, dict(self._saved))

    def _parts(self) -> Iterator[str | Table]:
        yield f"Saved model: {self._saved['description']}, fitted on {self.nobs} rows\n{wrap(self.formula)}\n"
        if self.anova is not None:
            yield self.anova
            yield ""
        columns = {"Estimate": self.params}
        if self.bse.notna().any():
            letter = "z" if np.isinf(self._df).all() else "t"
            columns |= {"Std. Error": self.bse, f"{letter} value": self.params / self.bse}
            columns[f"Pr(>|{letter}|)"] = self.pvalues
        yield Table.build(columns, self.params.index, heading="Coefficients:", layout="coefficients")
        yield from (f"\n{note}" for note in self._saved["notes"] if note)


def load(path: Any, *, functions: Mapping[str, Any] | None = None) -> SavedModel:
    """Read a model that `save` wrote. No code in the file is run.

    Parameters
    ----------
    path : str or Path
        The file to read.
    functions : dict, optional
        Your own functions that the formula calls, by the names that it uses.

    Returns
    -------
    SavedModel

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from stepsel import datasets, lm
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     lm("rate ~ slim", datasets.load_highway()).save(path := pathlib.Path(folder, "model.json"))
    ...     model = load(path)
    >>> model.predict({"slim": [50]}).round(2).tolist()
    [5.09]
    """
    from stepsel.saving import files

    try:
        return SavedModel(files.read(path), functions or {})
    except StepselError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, SyntaxError, RecursionError) as error:
        raise SavedModelError(f"{path} was edited: it is not laid out as a saved model ({error!r}).") from error
