"""scikit-learn estimators, thin over `step`. In a DataFrame, a categorical or text column moves whole."""

from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from stepsel.arguments import import_extra
from stepsel.design.encoding import MAX_CELLS
from stepsel.design.frame import to_pandas
from stepsel.errors import DataError, listing
from stepsel.families.glm.glm import glm
from stepsel.families.linear.lm import lm
from stepsel.formula.tokens import quote
from stepsel.public.step import step
from stepsel.scoring.criteria import HeldOut

import_extra("sklearn", "sklearn")

from sklearn import get_config  # noqa: E402
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin  # noqa: E402
from sklearn.feature_selection import SelectorMixin  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets  # noqa: E402
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, column_or_1d, validate_data  # noqa: E402

__all__ = ["StepwiseClassifier", "StepwiseRegressor", "StepwiseSelector"]


def _as_pandas(X: Any) -> Any:
    """Convert Polars and Arrow tables, which scikit-learn's releases treat in different ways."""
    return to_pandas(X) if hasattr(X, "columns") else X


def _has_factors(X: Any) -> bool:
    return isinstance(X, pd.DataFrame) and not all(dtype.kind in "fiu" for dtype in X.dtypes)


def _dense(matrix: Any) -> Any:
    if not sparse.issparse(matrix):
        return matrix
    rows, columns = matrix.shape
    if rows * columns > MAX_CELLS:
        raise DataError(
            f"X is sparse, and would be {rows:,} x {columns:,} numbers in full; the limit is {MAX_CELLS:,}. "
            "Pass factors as categorical columns of a DataFrame, or fewer columns."
        )
    return matrix.toarray(order="F")


class _Stepwise(BaseEstimator):  # type: ignore[misc]
    def __init__(
        self,
        *,
        criterion: Any = "aic",
        direction: str = "both",
        k: float | None = None,
        max_size: int | None = None,
        steps: int = 1000,
        force: Any = None,
    ) -> None:
        self.criterion = criterion
        self.direction = direction
        self.k = k
        self.max_size = max_size
        self.steps = steps
        self.force = force

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @property
    def _folds(self) -> Any:
        return self.criterion.folds.given if isinstance(self.criterion, HeldOut) else None

    def _frame(self, X: Any, *, reset: bool) -> pd.DataFrame:
        """Validate X. Once fitted, only the selected columns are needed."""
        X = _as_pandas(X)
        wanted = slice(None) if reset else self.support_
        if _has_factors(X):
            validate_data(self, X, reset=reset, skip_check_array=True)
            if incomplete := X.columns[X.isna().any()].tolist():
                raise DataError(f"Input X contains NaN, in {listing(incomplete)}. Impute it first.")
            frame = X.loc[:, wanted]
        else:
            least = 2 if reset else 1
            matrix = validate_data(
                self, X, reset=reset, accept_sparse="csc", dtype=np.float64, ensure_min_samples=least
            )
            frame = pd.DataFrame(_dense(matrix[:, wanted]), copy=False)
        names = getattr(self, "feature_names_in_", [f"x{place}" for place in range(self.n_features_in_)])
        return frame.set_axis(np.array(names, object)[wanted], axis=1).reset_index(drop=True)

    def _training_frame(self, X: Any, y: Any) -> pd.DataFrame:
        """Keep the rows' labels, for a Series of folds to align with. Rows that have none take the folds in order."""
        frame = self._frame(X, reset=True)
        for labelled in (X, y, self._folds):
            if isinstance(labelled, pd.DataFrame | pd.Series) and len(labelled) == len(frame):
                return frame.set_axis(labelled.index)
        return frame

    def _target(self, X: Any, y: Any, dtype: Any) -> Any:
        if y is None:
            raise DataError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        y = column_or_1d(check_array(y, ensure_2d=False, dtype=dtype, input_name="y"), warn=True)
        check_consistent_length(X, y)
        return y

    def _two_classes(self, y: Any) -> tuple[Any, Any]:
        check_classification_targets(y)
        classes, codes = np.unique(y, return_inverse=True)
        if len(classes) != 2:
            count = "one class" if len(classes) == 1 else f"{len(classes)} classes"
            raise DataError(f"Only binary classification is supported, and y has {count}.")
        return classes, codes

    def _search(self, frame: pd.DataFrame, y: Any, family: str) -> None:
        terms = [quote(name) for name in frame.columns]
        response = "y"
        while response in frame.columns:
            response += "_"
        forced = self._forced(terms)
        fold_term = quote(self._folds) if isinstance(self._folds, str) else None
        upper = [term for term in terms if term != fold_term or term in forced]
        formula = f"{response} ~ {' + '.join(upper if self.direction == 'backward' else forced) or 1}"
        data = frame.assign(**{response: y})
        model = lm(formula, data) if family == "gaussian" else glm(formula, data, family)
        options = {name: getattr(self, name) for name in ("criterion", "direction", "k", "max_size", "steps")}
        self.result_ = step(model, {"lower": forced, "upper": upper}, trace=False, **options)
        self.support_ = np.isin(terms, self.result_.terms)
        self.selected_features_ = frame.columns[self.support_].tolist()

    def _forced(self, terms: list[str]) -> list[str]:
        given = np.atleast_1d([] if self.force is None else self.force)
        if given.dtype.kind not in "biu":
            return [quote(str(name)) for name in given]
        try:
            return np.array(terms)[given].tolist()
        except IndexError as error:
            raise DataError(
                f"force must be names, positions or a mask of the {len(terms)} columns ({error})."
            ) from error

    def _predict(self, X: Any, **options: Any) -> Any:
        check_is_fitted(self)
        return self.result_.predict(self._frame(X, reset=False), **options).to_numpy(copy=True)


class StepwiseRegressor(RegressorMixin, _Stepwise):  # type: ignore[misc]
    """Least squares on the columns that `step` selects.

    Parameters
    ----------
    criterion : str, rule or function, default "aic"
        As in `step`. A Series of folds aligns with the index of `X`, or else of `y`. A column of `X` that holds the
        folds is no candidate.
    direction : {"both", "forward", "backward"}, default "both"
        A backward search starts from all the columns, and the others from those in `force`.
    k : float, optional
        AIC's penalty for each parameter.
    max_size : int, optional
        The largest model, as in `step`.
    steps : int, default 1000
        The most steps to take.
    force : names, positions or a mask, optional
        The columns that always stay.

    Attributes
    ----------
    result_ : StepResult
        The search and its model.
    support_ : array of bool
        Marks the selected columns.
    selected_features_ : list of str
        Names them.

    Examples
    --------
    >>> from stepsel.datasets import load_highway
    >>> highway = load_highway()
    >>> StepwiseRegressor().fit(highway[["lwid", "slim", "acpt"]], highway.rate).selected_features_
    ['slim', 'acpt']
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Search, and fit the selected model.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix
            The candidates, without missing values.
        y : array
            The response.
        """
        frame = self._training_frame(X, y)
        self._search(frame, self._target(frame, y, np.float64), "gaussian")
        return self

    def predict(self, X: Any) -> Any:
        """Return the fitted means.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix
            Rows with the columns that `fit` saw.
        """
        return self._predict(X)


class StepwiseClassifier(ClassifierMixin, _Stepwise):  # type: ignore[misc]
    """Logistic regression of two classes on the columns that `step` selects.

    Parameters
    ----------
    criterion : str, rule or function, default "aic"
        As in `step`. A Series of folds aligns with the index of `X`, or else of `y`. A column of `X` that holds the
        folds is no candidate.
    direction : {"both", "forward", "backward"}, default "both"
        A backward search starts from all the columns, and the others from those in `force`.
    k : float, optional
        AIC's penalty for each parameter.
    max_size : int, optional
        The largest model, as in `step`.
    steps : int, default 1000
        The most steps to take.
    force : names, positions or a mask, optional
        The columns that always stay.

    Attributes
    ----------
    result_ : StepResult
        The search and its model.
    support_ : array of bool
        Marks the selected columns.
    selected_features_ : list of str
        Names them.
    classes_ : array
        The two classes, sorted.

    Examples
    --------
    >>> from stepsel.datasets import load_highway
    >>> highway = load_highway()
    >>> StepwiseClassifier(max_size=2).fit(highway[["lwid", "slim"]], highway.rate > 4).selected_features_
    ['slim']
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Search, and fit the selected model.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix
            The candidates, without missing values.
        y : array
            Each row's class.
        """
        frame = self._training_frame(X, y)
        self.classes_, codes = self._two_classes(self._target(frame, y, None))
        self._search(frame, codes, "binomial")
        return self

    def decision_function(self, X: Any) -> Any:
        """Return the log odds of the second class.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix
            Rows with the columns that `fit` saw.
        """
        return self._predict(X, type="link")

    def predict_proba(self, X: Any) -> Any:
        """Return each class's probability, in the order of `classes_`.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix
            Rows with the columns that `fit` saw.
        """
        second = self._predict(X)
        return np.column_stack([1 - second, second])

    def predict(self, X: Any) -> Any:
        """Return the likelier class.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix
            Rows with the columns that `fit` saw.
        """
        is_second = self.decision_function(X) > 0
        return self.classes_[is_second.astype(int)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


class StepwiseSelector(SelectorMixin, _Stepwise):  # type: ignore[misc]
    """Keeps the columns that `step` selects.

    Parameters
    ----------
    criterion : str, rule or function, default "aic"
        As in `step`. A Series of folds aligns with the index of `X`, or else of `y`. A column of `X` that holds the
        folds is no candidate.
    direction : {"both", "forward", "backward"}, default "both"
        A backward search starts from all the columns, and the others from those in `force`.
    k : float, optional
        AIC's penalty for each parameter.
    max_size : int, optional
        The largest model, as in `step`.
    steps : int, default 1000
        The most steps to take.
    force : names, positions or a mask, optional
        The columns that always stay.
    family : str, default "auto"
        One of `glm`'s. "auto" is binomial if y has two values, and otherwise least squares.

    Attributes
    ----------
    result_ : StepResult
        The search and its model.
    support_ : array of bool
        Marks the selected columns.
    selected_features_ : list of str
        Names them.

    Examples
    --------
    >>> from stepsel.datasets import load_highway
    >>> highway = load_highway()
    >>> StepwiseSelector().fit_transform(highway[["lwid", "slim", "acpt"]], highway.rate).shape
    (39, 2)
    """

    def __init__(
        self,
        *,
        criterion: Any = "aic",
        direction: str = "both",
        k: float | None = None,
        max_size: int | None = None,
        steps: int = 1000,
        force: Any = None,
        family: str = "auto",
    ) -> None:
        super().__init__(criterion=criterion, direction=direction, k=k, max_size=max_size, steps=steps, force=force)
        self.family = family

    def fit(self, X: Any, y: Any) -> Self:
        """Search, and fit the selected model.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix
            The candidates, without missing values.
        y : array
            The response.
        """
        frame = self._training_frame(X, y)
        y = self._target(frame, y, None)
        values, codes = np.unique(y, return_inverse=True)
        is_binary = len(values) == 2 and self.family in ("auto", "binomial")
        other = "gaussian" if self.family == "auto" else self.family
        self._search(frame, codes if is_binary else y, "binomial" if is_binary else other)
        return self

    def _get_support_mask(self) -> Any:
        check_is_fitted(self)
        return self.support_

    def transform(self, X: Any) -> Any:
        """Return the selected columns. A sparse matrix stays sparse, and a table with factors stays a table.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix
            Rows with the columns that `fit` saw.
        """
        check_is_fitted(self)
        table = _as_pandas(X)
        if not _has_factors(table):
            return super().transform(table)
        # An array would lose the dtypes that mark factors.
        validate_data(self, table, reset=False, skip_check_array=True)
        output = getattr(self, "_sklearn_output_config", {}).get("transform", get_config()["transform_output"])
        if X is table or output == "pandas":  # scikit-learn would convert Polars to pandas through an array
            return table.loc[:, self.support_]
        return X.select(table.columns[self.support_].tolist())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
