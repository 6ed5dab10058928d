import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from designs import simple, with_outcomes
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from stepsel import CrossValidation, DataError, glm, lm, step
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


@pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array])
def test_sparse_input_gives_what_dense_input_gives(kind):
    data = simple()
    dense = pd.get_dummies(data[COLUMNS], dtype=float).to_numpy()
    kept = StepwiseSelector().fit_transform(kind(dense), data.y)
    np.testing.assert_array_equal(kept.toarray(), StepwiseSelector().fit_transform(dense, data.y))
    predicted = StepwiseRegressor().fit(kind(dense), data.y).predict(kind(dense))
    np.testing.assert_allclose(predicted, StepwiseRegressor().fit(dense, data.y).predict(dense))


def test_after_a_one_hot_encoder_the_levels_predict_their_means():
    data = simple()
    pipeline = make_pipeline(OneHotEncoder(), StepwiseRegressor(k=0.001)).fit(data[["g"]], data.y)
    np.testing.assert_allclose(pipeline.predict(data[["g"]]), data.groupby("g").y.transform("mean"))


def test_a_sparse_matrix_too_large_to_fill_in_is_refused():
    with pytest.raises(DataError, match="100,000 x 10,000"):
        StepwiseRegressor().fit(sparse.eye(100_000, 10_000), np.arange(100_000))


@pytest.mark.parametrize("way", ["frame", "part of a frame", "array and Series", "arrays", "column"])
def test_folds_stay_with_their_rows(way):
    data = simple().assign(fold=lambda d: np.arange(len(d)) // 20).sample(frac=1, random_state=0)
    rows = data[:70] if way == "part of a frame" else data
    X, y, folds = {
        "array and Series": (rows[COLUMNS[:4]].to_numpy(), rows.y, data.fold.sort_index()),
        "arrays": (rows[COLUMNS[:4]].to_numpy(), rows.y.to_numpy(), data.fold),
        "column": (rows[[*COLUMNS[:4], "fold"]], rows.y, "fold"),
    }.get(way, (rows[COLUMNS[:4]], rows.y, data.fold.sort_index()))
    fitted = StepwiseRegressor(criterion=CrossValidation(folds), direction="backward").fit(X, y)
    criterion = CrossValidation(rows.fold.to_numpy())
    expected = step(lm("y ~ x1 + x2 + x3 + x4", rows), criterion=criterion, direction="backward", trace=False)
    np.testing.assert_allclose(fitted.result_.anova.iloc[:, -1], expected.anova.iloc[:, -1])


@pytest.mark.parametrize("output", ["default", "pandas", "polars"])
@pytest.mark.parametrize("dtype", [None, pl.String, pl.Categorical, pl.Enum(["d", "c", "b", "a"])], ids=str)
def test_a_polars_frame_gives_the_selected_columns(dtype, output):
    data = simple()
    table = pl.DataFrame({name: data[name].tolist() for name in ["x4", "x1", "x3", "x2", "g"]})
    table = table.drop("g") if dtype is None else table.cast({"g": dtype})
    selector = StepwiseSelector(criterion="bic").set_output(transform=output)
    kept = selector.fit_transform(table, pl.Series(data.y.to_numpy()))
    expected = ["x1", "x2"] if dtype is None else ["x1", "x2", "g"]
    assert selector.get_feature_names_out().tolist() == list(getattr(kept, "columns", expected)) == expected
    assert np.asarray(kept).tolist() == data[expected].to_numpy().tolist()
    if output == "pandas":
        assert kept.x1.dtype == float


def test_an_arrow_table_predicts_as_pandas_does():
    data = simple()
    for columns in (COLUMNS, COLUMNS[:4]):
        table = pa.Table.from_pandas(data[columns])
        expected = StepwiseRegressor().fit(data[columns], data.y).predict(data[columns])
        np.testing.assert_allclose(StepwiseRegressor().fit(table, data.y).predict(table), expected)


@pytest.mark.parametrize("family", ["negative_binomial", "quasipoisson"])
def test_the_selector_takes_every_family_of_glm(family):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(200, 2)), columns=["a", "b"])
    y = rng.negative_binomial(2, 2 / (2 + np.exp(1 + X.a)))
    selector = StepwiseSelector(family=family, criterion="bic").fit(X, y)
    assert selector.selected_features_ == ["a"]
    np.testing.assert_allclose(selector.result_.params, glm("y ~ a", X.assign(y=y), family).params, rtol=1e-6)
