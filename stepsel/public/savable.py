"""`save`, for every model and result that predicts."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from stepsel.report.table import Table

if TYPE_CHECKING:
    from stepsel.public.models import Model


class Contents(NamedTuple):
    """A prediction is the mean of those of the `predictors`; there is one unless a model is pooled.

    `made_by` follows the kind of model in a description, and `df` are those of the coefficients' tests.
    """

    predictors: Sequence["Model"]
    params: pd.Series
    errors: pd.Series | None = None
    df: Any = np.inf
    made_by: str = ""
    path: Table | None = None
    notes: Sequence[str] = ()


class Savable:
    def _contents(self) -> Contents:
        raise NotImplementedError

    def save(self, path: Any, *, survival_intervals: bool = False) -> None:
        """Write what is needed to predict and to print the coefficients, as JSON that `load` reads. It has no rows.

        Parameters
        ----------
        path : str or Path
            A file that is there already is replaced, and only once the new one is complete.
        survival_intervals : bool
            For a Cox model, adds the mean predictors of those at risk at each event time, which the intervals of a
            survival curve need. Single rows can be worked out from those means, so keep such a file as you do the data.

        Examples
        --------
        >>> import pathlib, tempfile
        >>> from stepsel import datasets, lm, load
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     lm("rate ~ slim", datasets.load_highway()).save(path := pathlib.Path(folder, "model.json"))
        ...     load(path).terms
        ['slim']
        """
        from stepsel.saving import files
        from stepsel.saving.saved_predictors import saved_predictor

        contents = self._contents()
        params = contents.params
        errors = np.full(len(params), np.nan) if contents.errors is None else contents.errors.to_numpy()
        coefficients = {"names": list(params.index), "estimates": params.to_numpy(), "errors": errors}
        predictors = [
            saved_predictor(one.spec, has_covariance=contents.errors is not None)
            | {"family_parts": one._saved_parts(may_reveal_rows=survival_intervals)}
            for one in contents.predictors
        ]
        model = {
            "description": f"{contents.predictors[0].spec.family.name} {contents.made_by}".strip(),
            "coefficients": coefficients | {"df": np.asarray(contents.df, float)},
            "path": None if contents.path is None else _saved_table(contents.path),
            "notes": list(contents.notes),
            "predictors": predictors,
        }
        files.write(path, model)


def _saved_table(table: Table) -> dict[str, Any]:
    columns = {str(name): column.tolist() for name, column in table.items()}
    text = {name: getattr(table, name) for name in ("heading", "footer", "layout")}
    return {"columns": columns, "index": table.index.tolist(), **text}
