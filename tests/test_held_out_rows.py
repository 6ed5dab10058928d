"""One held-out row past the limit of a link must not rule a model out."""

import numpy as np
import pandas as pd
import pytest

from stepsel import CrossValidation, FitWarning, best_model, choose_size, glm, lasso, step

FOLDS = np.arange(120) % 3


@pytest.fixture
def data():
    rng = np.random.default_rng(1)
    data = pd.DataFrame(rng.uniform(-1, 1, (120, 3)), columns=["a", "b", "c"])
    data["y"] = rng.gamma(200, 1 / (1 + 0.5 * data.a - 0.3 * data.b) / 200)
    data.loc[0, "a"] = -2.5  # the other rows give it a negative mean
    data.loc[0, "y"] = 5.0
    return data


def held_out_deviance(data, fit):
    """`fit` gives coefficients, with a row for each model, from a frame of training rows."""
    total = 0
    has_strayed = False
    for fold in range(3):
        coefficients = fit(data[fold != FOLDS])
        predictors = (data.assign(Intercept=1)[coefficients.columns] @ coefficients.T).to_numpy()
        own = predictors[fold == FOLDS]
        has_strayed |= (own <= 0).any()
        ratios = data.y[fold == FOLDS].to_numpy()[:, None] * np.where(
            own > 0, own, predictors[fold != FOLDS].min(axis=0)
        )
        total += 2 * (ratios - 1 - np.log(ratios)).sum(axis=0)
    assert has_strayed
    return total


def by_statsmodels(data, right):
    return held_out_deviance(data, lambda rows: glm(f"y ~ {right}", rows, "gamma").results.params.to_frame().T)[0]


@pytest.mark.parametrize("engine", ["auto", "refit"])
def test_a_search_scores_it_at_the_nearest_fitted_mean(data, engine):
    with pytest.warns(FitWarning, match="Some held-out rows"):
        result = step(glm("y ~ 1", data, "gamma"), "all", criterion=CrossValidation(FOLDS), engine=engine, trace=False)
    assert {"a", "b"} <= set(result.terms)
    assert result.criterion_values[-1] == pytest.approx(by_statsmodels(data, " + ".join(result.terms)), rel=1e-5)


def test_so_does_an_exact_search(data):
    with pytest.warns(FitWarning, match="Some held-out rows"):
        assert {"a", "b"} <= set(best_model(glm("y ~ .", data, "gamma"), criterion=CrossValidation(FOLDS)).terms)


def test_so_does_the_choice_of_a_size(data):
    result = step(glm("y ~ .", data, "gamma"), trace=False)
    with pytest.warns(FitWarning, match="Some held-out rows"):
        chosen = choose_size(result, folds=FOLDS, progress=False)
    assert chosen.table["error"][3] == pytest.approx(by_statsmodels(data, "a + b + c") / 120, rel=1e-5)


def test_so_does_the_lasso(data):
    with pytest.warns(FitWarning, match="Some held-out rows"):
        result = lasso(glm("y ~ 1", data, "gamma"), "all", criterion=CrossValidation(FOLDS))

    def path(rows):
        return lasso(glm("y ~ 1", rows, "gamma"), "all", lambdas=result.cv.index, criterion="bic").path

    assert np.allclose(result.cv["error"], held_out_deviance(data, path) / 120, rtol=1e-3)
