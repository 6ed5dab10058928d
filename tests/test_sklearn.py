import numpy as np
import polars as pl
import pytest
from designs import simple, with_outcomes
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from stepsel import glm, lm, step
from stepsel.sklearn import StepwiseClassifier, StepwiseRegressor, StepwiseSelector

COLUMNS = ["x1", "x2", "x3", "x4", "g"]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", [StepwiseRegressor, StepwiseClassifier, StepwiseSelector])
def test_scikit_learns_own_checks_pass(kind):
    outcomes = check_estimator(kind(), on_fail=None)
    assert len(outcomes) > 30
    assert {one["check_name"]: one["exception"] for one in outcomes if one["status"] == "failed"} == {}


def test_the_regressor_is_step():
    data = simple()
    fitted = StepwiseRegressor(direction="backward", force=["x4"]).fit(data[COLUMNS], data.y)
    expected = step(lm("y ~ .", data), {"lower": "~ x4"}, trace=False)
    assert fitted.selected_features_ == expected.terms
    np.testing.assert_allclose(fitted.predict(data[COLUMNS]), expected.predict(data))


def test_the_classifier_is_step_on_a_logistic_model():
    data = with_outcomes(simple(300))
    fitted = StepwiseClassifier().fit(data[COLUMNS], data.won.map({0: "no", 1: "yes"}))
    expected = step(glm("won ~ 1", data, "binomial"), COLUMNS, trace=False).predict(data)
    np.testing.assert_allclose(fitted.predict_proba(data[COLUMNS])[:, 1], expected)
    assert fitted.predict(data[COLUMNS]).tolist() == np.where(expected > 0.5, "yes", "no").tolist()


def test_a_categorical_column_moves_whole_and_keeps_its_dtype():
    data = simple().astype({"g": "category"})
    kept = StepwiseSelector(criterion="bic").set_output(transform="pandas").fit_transform(data[COLUMNS], data.y)
    assert kept.equals(data[["x1", "x2", "g"]])


@pytest.mark.parametrize("force", ["x3", [2], np.int64(2), [False, False, True, False, False]])
def test_force_by_name_position_or_mask_on_a_polars_frame(force):
    kept = StepwiseSelector(k=500, force=force).fit_transform(pl.from_pandas(simple()[COLUMNS]), simple().y)
    assert kept.columns == ["x3"]


def test_in_a_pipeline_and_a_grid_search():
    data = simple()
    pipeline = make_pipeline(StandardScaler(), StepwiseSelector(), Ridge()).set_output(transform="pandas")
    search = GridSearchCV(pipeline, {"stepwiseselector__max_size": [2, 3]}).fit(data[COLUMNS[:4]], data.y)
    assert search.best_estimator_[:-1].get_feature_names_out().tolist() == ["x1", "x2"]
