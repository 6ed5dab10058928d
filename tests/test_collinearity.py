import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from designs import redundant, simple
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from stepsel import (
    DataError,
    StepselError,
    StepselWarning,
    alias,
    collinearity,
    condition_indices,
    correlations,
    datasets,
    lm,
    pca,
    pcr,
    prune_by_vif,
    redun,
    vif,
)

NUMBERS = ["x1", "x2", "x3", "square", "total"]
FORMULA = " + ".join(NUMBERS)


@pytest.fixture
def plane():
    """a + b + c is nearly zero, yet each pair's correlation is only about -0.5."""
    noise = np.random.default_rng(0).standard_normal((200, 5))
    spread = noise[:, :3] - noise[:, :3].mean(axis=1, keepdims=True)
    return pd.DataFrame(spread + 0.03 * noise[:, 3:4], columns=list("abc")).assign(d=noise[:, 4])


def test_vif_gives_each_coefficients_variance():
    model = lm(f"y ~ {FORMULA}", redundant(), weights="w")
    table = vif(model)
    np.testing.assert_allclose(model.sigma**2 / ((1 - table["R2"]) * table["SXX"]), model.bse[1:] ** 2)


def test_vif_without_a_response_equals_a_regression_per_column():
    data = redundant()[NUMBERS]
    expected = [1 / (1 - sm.OLS(data[name], sm.add_constant(data.drop(columns=name))).fit().rsquared) for name in data]
    assert vif("~ .", data)["GVIF"].tolist() == pytest.approx(expected)


def test_exact_collinearity_is_infinite_and_named_and_spares_the_rest():
    data = simple().eval("both = x1 - 2 * x2 + 3").assign(flat=7.0)
    with pytest.warns(StepselWarning, match=r"both = 3 \+ x1 - 2\*x2, flat = 7"):
        table = vif("y ~ .", data)
    assert table.index[np.isinf(table["GVIF"])].tolist() == ["x1", "x2", "both", "flat"]
    assert table.loc["g", "GVIF"] == pytest.approx(vif("y ~ .", simple()).loc["g", "GVIF"])
    assert alias("y ~ .", data).equations == ["both = 3 + x1 - 2*x2", "flat = 7"]
    assert not alias("y ~ .", simple())


def test_condition_indices_catch_a_plane_that_correlations_miss(plane):
    assert correlations("~ .", plane).pairs.empty
    found = condition_indices("~ .", plane)
    assert [dependency.variables for dependency in found.dependencies] == [["a", "b", "c"]]
    assert "Entangled: a, b, c." in str(collinearity("~ .", plane))


def test_condition_indices_and_proportions_equal_a_plain_svd():
    columns = sm.add_constant(redundant()[NUMBERS] + 3).to_numpy()
    _, singular, axes = np.linalg.svd(columns / np.linalg.norm(columns, axis=0))
    found = condition_indices("~ .", redundant()[NUMBERS] + 3)
    np.testing.assert_allclose(found.indices, singular[0] / singular)
    parts = (axes / singular[:, None]) ** 2
    np.testing.assert_allclose(found.proportions, parts / parts.sum(axis=0), atol=1e-10)


def test_a_strong_dependency_does_not_hide_a_weaker_one(plane):
    data = plane.assign(twin=plane.d + 1e-4 * np.random.default_rng(1).standard_normal(200))
    assert [one.variables for one in condition_indices("~ .", data).dependencies] == [["d", "twin"], ["a", "b", "c"]]


def test_correlations_equal_pandas():
    found = correlations(f"~ {FORMULA}", redundant(), threshold=0.6)
    pd.testing.assert_frame_equal(pd.DataFrame(found.matrix), redundant()[NUMBERS].corr(), check_index_type=False)
    assert set(zip(found.pairs["first"], found.pairs["second"])) == {("x2", "total"), ("x3", "total")}


def test_components_equal_scikit_learns():
    data = redundant()[NUMBERS]
    found, theirs = pca("~ .", data), PCA().fit(standard := (data - data.mean()) / data.std())
    np.testing.assert_allclose(found.variances, theirs.explained_variance_)
    np.testing.assert_allclose(found.scores.abs(), np.abs(theirs.transform(standard)), atol=1e-10)


def test_rotated_scores_correlate_with_the_variables_as_the_loadings_say():
    data = redundant()[NUMBERS]
    found = pca("~ .", data, n_components=2, rotation="varimax")
    np.testing.assert_allclose(np.corrcoef(data.T, found.scores.T)[:5, 5:], found.loadings)
    assert found.show(0.4).isna().equals((found.loadings.abs() < 0.4).loc[found.show(0.4).index])


def test_pcr_equals_scikit_learns_pipeline_and_its_cross_validation():
    data, folds = redundant(), np.arange(90) % 5
    pipelines = [make_pipeline(StandardScaler(), PCA(count), LinearRegression()) for count in range(1, 6)]
    fitted = pcr(f"y ~ {FORMULA}", data, n_components=3)
    expected = pipelines[2].fit(data[NUMBERS], data.y).predict(data[NUMBERS])
    np.testing.assert_allclose(fitted.predict(data), expected)
    np.testing.assert_allclose(sm.add_constant(data[NUMBERS]) @ fitted.params.to_numpy(), expected)
    errors = [
        np.mean((data.y - cross_val_predict(one, data[NUMBERS], data.y, cv=PredefinedSplit(folds))) ** 2)
        for one in pipelines
    ]
    chosen = pcr(f"y ~ {FORMULA}", data, folds=folds)
    assert chosen.cv_errors[1:].tolist() == pytest.approx(errors) and chosen.n_components == np.argmin(errors) + 1


def test_redun_finds_a_square_that_vif_misses():
    assert vif("~ x1 + x2 + square", redundant())["GVIF"].max() < 1.5
    assert redun("~ x1 + x2 + square", redundant()).dropped == ["square"]
    assert "square is largely a curved function" in str(collinearity("~ x1 + x2 + square", redundant()))


def test_redun_copes_with_few_distinct_values_and_exact_copies():
    data = simple().assign(
        two=lambda d: (d.x1 > 0) * 1, three=lambda d: np.sign(d.x2.round()), rare=lambda d: (d.x3 > 1.5) * d.x3
    )
    found = redun("~ x4 + two + three + rare + copy + square", data.eval("copy = x4\nsquare = three ** 2"))
    assert (found.dropped, found.kept) == (["x4", "square"], ["two", "three", "rare", "copy"])


def test_pruning_drops_the_worst_term_that_force_and_marginality_allow():
    model = lm(f"y ~ {FORMULA}", redundant())
    assert prune_by_vif(model, trace=False).dropped == [vif(model)["GVIF"].idxmax()] == ["total"]
    assert "total" in prune_by_vif(model, force=["total"], trace=False).terms
    pruned = prune_by_vif(model.update("~ . + total:x1"), trace=False)
    assert {"total", "x1:total"} <= set(pruned.terms) and vif(pruned)["GVIF"].max() <= 10


def test_one_predictor():
    data = simple()
    assert vif("~ x1", data)["GVIF"].tolist() == pytest.approx([1])
    assert pca("~ x1", data, rotation="varimax").loadings.to_numpy().item() == pytest.approx(1)
    assert redun("~ x1", data).kept == ["x1"] and collinearity("~ x1", data).findings == []
    with pytest.raises(StepselError, match="no predictors"):
        vif(lm("y ~ 1", data))


def test_more_columns_than_rows():
    wide = datasets.make_noise(10, 30, seed=0)
    with pytest.warns(StepselWarning, match="30 columns on 10 rows"):
        assert np.isinf(vif("y ~ .", wide)["GVIF"]).all()
    assert pca("y ~ .", wide).variances.sum() == pytest.approx(30)
    assert pcr("y ~ .", wide, n_components=9).rsquared == pytest.approx(1)
    assert vif(prune_by_vif(lm("y ~ .", wide), trace=False))["GVIF"].max() <= 10
    for diagnostic in (redun, condition_indices, collinearity):
        with pytest.raises(DataError, match="10 rows"):
            diagnostic("y ~ .", wide)


@pytest.mark.parametrize("diagnostic", [pca, redun])
def test_a_constant_column_is_named(diagnostic):
    with pytest.raises(DataError, match="flat"):
        diagnostic("~ x1 + flat", simple().assign(flat=0.1))


@pytest.mark.parametrize("name", ["p", "pvalue", "df"])
def test_a_variable_prints_as_any_other_whatever_it_is_called(highway, name):
    usual = "z" * len(name)
    ours, theirs = (
        correlations(f"~ acpt + {one}", highway.rename(columns={"slim": one})).matrix for one in (name, usual)
    )
    assert str(ours) == str(theirs).replace(usual, name)
    assert ours.to_markdown(digits=2) == theirs.to_markdown(digits=2).replace(usual, name)


def test_a_dependency_on_absorbed_factors_is_not_written_as_a_constant(highway):
    data = highway.assign(both=2 * highway.slim + (highway.htype == "pa"))
    assert alias(lm("rate ~ slim + both | htype", data)).equations == ["both = 2*slim + effects of htype"]


def test_condition_indices_describe_what_absorbed_factors_leave(highway):
    within = highway[["slim", "acpt"]] - highway.groupby("htype", observed=True)[["slim", "acpt"]].transform("mean")
    singular = np.linalg.svd(within / np.linalg.norm(within, axis=0), compute_uv=False)
    np.testing.assert_allclose(
        condition_indices(lm("rate ~ slim + acpt | htype", highway)).indices, singular[0] / singular
    )


def test_component_regression_refuses_absorbed_factors(highway):
    with pytest.raises(StepselError, match="absorbed htype"):
        pcr("rate ~ slim + acpt | htype", highway, n_components=1)


def test_a_variable_that_absorbed_factors_determine_is_redundant(highway):
    model = lm("rate ~ slim + main | htype", highway.assign(main=2.0 * (highway.htype == "pa")))
    assert redun(model).dropped == ["main"]
    assert collinearity(model).alias.equations == ["main = effects of htype"]
