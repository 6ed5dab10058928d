"""scikit-learn estimators, thin over `step`. In a DataFrame, a categorical or text column moves whole."""

from typing import Any, Self

import numpy as np
import pandas as pd

from stepsel.arguments import import_extra, one_of
from stepsel.design.frame import to_pandas
from stepsel.errors import DataError, listing
from stepsel.formula.tokens import quote
from stepsel.public.fit import glm, lm
from stepsel.public.stepwise import step

import_extra("sklearn", "sklearn")

from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin  # noqa: E402
from sklearn.feature_selection import SelectorMixin  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets  # noqa: E402
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, column_or_1d, validate_data  # noqa: E402

__all__ = ["StepwiseClassifier", "StepwiseRegressor", "StepwiseSelector"]


def _with_factors(X: Any) -> pd.DataFrame | None:
    """Return a table that has columns other than numbers as a DataFrame; scikit-learn validates anything else."""
    frame = to_pandas(X) if hasattr(X, "columns") else None
    return None if frame is None or all(dtype.kind in "fiu" for dtype in frame.dtypes) else frame


class _Stepwise(BaseEstimator):  # type: ignore[misc]
    """A backward search starts from all the columns, and the others from those in `force`."""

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
        self.criterion, self.direction, self.k = criterion, direction, k
        self.max_size, self.steps, self.force = max_size, steps, force

    def _frame(self, X: Any, *, reset: bool) -> pd.DataFrame:
        least = 2 if reset else 1
        if (frame := _with_factors(X)) is not None:
            validate_data(self, X, reset=reset, skip_check_array=True)
            if incomplete := frame.columns[frame.isna().any()].tolist():
                raise DataError(f"Input X contains NaN, in {listing(incomplete)}. Impute it first.")
        else:
            frame = pd.DataFrame(
                validate_data(self, X, reset=reset, dtype=np.float64, ensure_min_samples=least), copy=False
            )
        names = getattr(self, "feature_names_in_", [f"x{place}" for place in range(self.n_features_in_)])
        return frame.set_axis(names, axis=1).reset_index(drop=True)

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
        formula = f"{response} ~ {' + '.join(terms if self.direction == 'backward' else forced) or 1}"
        data = frame.assign(**{response: y})
        model = lm(formula, data) if family == "gaussian" else glm(formula, data, family)
        options = {name: getattr(self, name) for name in ("criterion", "direction", "k", "max_size", "steps")}
        self.result_ = step(model, {"lower": forced, "upper": terms}, trace=False, **options)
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

    Options are `step`'s, and `force` gives the columns that always stay, by name, position or mask. After `fit`,
    `result_` is the `StepResult`, `support_` marks the selected columns, and `selected_features_` names them.
    """

    def fit(self, X: Any, y: Any) -> Self:
        self._search(frame := self._frame(X, reset=True), self._target(frame, y, np.float64), "gaussian")
        return self

    def predict(self, X: Any) -> Any:
        return self._predict(X)


class StepwiseClassifier(ClassifierMixin, _Stepwise):  # type: ignore[misc]
    """Logistic regression of two classes on the columns that `step` selects; otherwise as `StepwiseRegressor`."""

    def fit(self, X: Any, y: Any) -> Self:
        frame = self._frame(X, reset=True)
        self.classes_, codes = self._two_classes(self._target(frame, y, None))
        self._search(frame, codes, "binomial")
        return self

    def decision_function(self, X: Any) -> Any:
        return self._predict(X, type="link")

    def predict_proba(self, X: Any) -> Any:
        second = self._predict(X)
        return np.column_stack([1 - second, second])

    def predict(self, X: Any) -> Any:
        is_second = self.decision_function(X) > 0
        return self.classes_[is_second.astype(int)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


class StepwiseSelector(SelectorMixin, _Stepwise):  # type: ignore[misc]
    """Keeps the columns that `step` selects; otherwise as `StepwiseRegressor`.

    `family` is one of `glm`'s, or `"auto"`: binomial if y has two values, and otherwise least squares.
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
        one_of("family", self.family, ("auto", "gaussian", "binomial", "poisson", "gamma", "inverse_gaussian"))
        frame = self._frame(X, reset=True)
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
        check_is_fitted(self)
        if _with_factors(X) is not None:
            # An array would lose the dtypes that mark factors.
            validate_data(self, X, reset=False, skip_check_array=True)
            return X.loc[:, self.support_] if isinstance(X, pd.DataFrame) else X.select(self.selected_features_)
        return super().transform(X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
