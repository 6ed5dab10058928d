"""The quasi families, and the warning that points to them."""

import re
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

from stepsel import FitWarning, Imputations, StepselError, StepselWarning, aic, best_model, drop1, glm, step

TERMS = ["x0", "x1", "x2", "x3"]


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(150, 4)), columns=TERMS)
    frame["y"] = rng.negative_binomial(1.5, 1.5 / (1.5 + np.exp(1.5 + 0.5 * frame.x0 + 0.15 * frame.x1)))
    return frame.assign(wins=rng.binomial(20, rng.beta(2 * np.exp(frame.x0), 2)))


def poisson(terms, data, **options):
    return smf.glm(f"y ~ {' + '.join(terms) or 1}", data, family=sm.families.Poisson()).fit(tol=1e-13, **options)


def test_errors_and_tests_are_those_of_statsmodels_scaled_fit(data):
    ours, theirs = glm("y ~ x0 + x1", data, "quasipoisson"), poisson(["x0", "x1"], data, scale="X2", use_t=True)
    assert_allclose([ours.params, ours.bse, ours.pvalues], [theirs.params, theirs.bse, theirs.pvalues], rtol=1e-5)
    assert_allclose(ours.results.bse, theirs.bse, rtol=1e-6)


@pytest.mark.parametrize(
    ("criterion", "penalty"),
    [
        ("aic", lambda rank: 2 * rank),
        ("bic", lambda rank: np.log(150) * rank),
        ("aicc", lambda rank: 2 * rank + 2 * (rank + 1) * (rank + 2) / (150 - rank - 2)),
    ],
)
def test_criteria_divide_by_the_upper_models_dispersion(data, criterion, penalty):
    dispersion = poisson(TERMS, data, scale="X2").scale
    subsets = [terms for size in range(5) for terms in combinations(TERMS, size)]
    scores = {terms: poisson(terms, data).deviance / dispersion + penalty(len(terms) + 1) for terms in subsets}
    result = step(glm("y ~ 1", data, "quasipoisson"), TERMS, criterion=criterion, trace=False)
    assert result.criterion_name.startswith("Q")
    assert result.criterion_values[-1] == pytest.approx(scores[tuple(sorted(result.terms))])
    assert tuple(best_model(result, TERMS, criterion=criterion).terms) == min(scores, key=scores.get)


def test_there_is_no_aic(data):
    model = glm("y ~ x0", data, "quasipoisson")
    assert list(drop1(model).columns) == ["Df", "Deviance"] and "AIC: NA" in str(model.summary())
    with pytest.raises(StepselError, match="no likelihood"):
        aic(model)


def test_a_scaled_statsmodels_fit_arrives_as_a_quasi_model_with_its_own_tests(data):
    result = step(poisson(TERMS, data, scale="X2"), trace=False)
    assert result.family == "quasipoisson"
    assert_allclose(result.pvalues, poisson(result.terms, data, scale="X2").pvalues, rtol=1e-5)


@pytest.mark.parametrize(
    ("response", "family", "remedy"),
    [("y", "poisson", "negative_binomial"), ("cbind(wins, 20 - wins)", "binomial", "quasibinomial")],
)
def test_a_search_of_overdispersed_counts_names_the_remedy(data, response, family, remedy):
    model = glm(f"{response} ~ 1", data, family)
    with pytest.warns(FitWarning, match=f"overdispersed.*{remedy}"):
        step(model, TERMS, trace=False)
    assert step(model, TERMS, scale=4, trace=False).terms  # warnings are errors here


def test_poisson_counts_get_no_warning(data):
    data["y"] = np.random.default_rng(1).poisson(np.exp(1 + data.x0))
    assert "x0" in step(glm("y ~ 1", data, "poisson"), TERMS, trace=False).terms


def test_one_unexpected_event_is_not_overdispersion(data):
    data["y"] = np.random.default_rng(1).poisson(np.exp(3 * data.x0 - 2))
    data.loc[data.x0.idxmin(), "y"] = 1
    assert glm("y ~ x0", data, "quasipoisson").dispersion > 10
    assert "x0" in step(glm("y ~ 1", data, "poisson"), TERMS, trace=False).terms


def test_weights_that_count_cases_are_not_overdispersion(data):
    rng = np.random.default_rng(1)
    data = data.assign(even=rng.poisson(4, 150), wins=rng.binomial(20, 0.4, 150), copies=5)
    for response, family in [("even", "poisson"), ("cbind(wins, 20 - wins)", "binomial")]:
        step(glm(f"{response} ~ x0", data, family, weights="copies"), trace=False)  # warnings are errors here
    for response in ("y", "I(y / 5)"):  # copies of a count, and a rate with its exposure
        with pytest.warns(StepselWarning) as caught:
            step(glm(f"{response} ~ x0", data, "poisson", weights="copies"), trace=False)
        stated = float(re.search(r"variance is (\S+) times", str(caught[-1].message))[1])
        assert stated == pytest.approx(glm("y ~ x0", data, "quasipoisson").dispersion, rel=0.02)


def test_a_grouped_binomial_fit_with_statsmodels_scale_gets_pearsons_dispersion(data):
    theirs = smf.glm("wins + I(20 - wins) ~ x0", data, family=sm.families.Binomial()).fit(scale="X2")
    with pytest.warns(StepselWarning, match="numbers of trials"):
        result = step(theirs, trace=False)
    assert result.family == "quasibinomial"
    assert result.dispersion == pytest.approx(theirs.pearson_chi2 / theirs.df_resid)
    assert_allclose(result.bse, theirs.bse * np.sqrt(20), rtol=1e-5)


def test_a_search_of_overdispersed_imputations_warns_unless_its_errors_are_robust(data):
    imputed = Imputations([data, data.assign(x1=data.x1.where(data.index > 5, 0))])
    with pytest.warns(FitWarning, match="overdispersed"):
        step(glm("y ~ x0 + x1", imputed, "poisson"), trace=False)
    assert "x0" in step(glm("y ~ x0 + x1", imputed, "poisson", cov_type="HC0"), trace=False).terms
