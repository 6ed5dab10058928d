"""Profile intervals, ratios and covariances."""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import optimize, special, stats

from stepsel import FitWarning, Imputations, StepselError, coxph, glm, lm, multinom, polr, step

RECORDED = json.loads((Path(__file__).parent / "recorded" / "profiles.json").read_text())
DATA = pd.DataFrame(RECORDED["data"])
RISE = stats.chi2.ppf(0.95, 1)


def profile(model, **options):
    return model.conf_int(method="profile", **options)


@pytest.mark.parametrize("case", RECORDED["cases"], ids=lambda case: f"{case['family']} {case['link']}")
def test_profile_limits_are_rs(case):
    is_ordinal = case["fit"] == "polr"
    model = polr(case["formula"], DATA) if is_ordinal else glm(case["formula"], DATA, case["family"], link=case["link"])
    count = len(case["limits"])
    misses = (profile(model, level=case["level"])[:count] - np.array(case["limits"])).div(model.bse[:count], axis=0)
    assert misses.abs().max(axis=None) < 1e-3


@pytest.mark.parametrize("rows", [14, 25, 60])
def test_statsmodels_deviance_has_risen_by_the_quantile_at_each_limit(rows):
    model = glm("won ~ x + t", DATA[:rows], "binomial")
    exog = sm.add_constant(DATA[["x", "t"]][:rows]).to_numpy()
    for place, limits in enumerate(profile(model).to_numpy()):
        for limit in limits:
            held = sm.GLM(DATA.won[:rows], np.delete(exog, place, 1), sm.families.Binomial(), limit * exog[:, place])
            assert held.fit(method="bfgs", gtol=1e-6).deviance - model.deviance == pytest.approx(RISE, abs=1e-5)


def test_cox_limits_are_where_statsmodels_partial_likelihood_has_fallen():
    model = coxph("Surv(amount, won) ~ x + t", DATA)
    likelihood = sm.PHReg(DATA.amount, DATA[["x", "t"]], DATA.won, ties="efron")
    for limit in profile(model).loc["x"]:
        least = optimize.minimize_scalar(lambda other, x=limit: -2 * likelihood.loglike(np.array([x, other])), (-1, 1))
        assert least.fun - model.deviance == pytest.approx(RISE, abs=1e-5)


def test_two_classes_give_the_logistic_limits_cut_point_included():
    logistic = profile(glm("won ~ x + g", DATA, "binomial")).to_numpy()
    np.testing.assert_allclose(profile(multinom("won ~ x + g", DATA)), logistic, rtol=1e-5)
    np.testing.assert_allclose(profile(polr("won ~ x + g", DATA)), [*logistic[1:], -logistic[0, ::-1]], rtol=1e-5)


def test_an_absorbed_factor_gives_the_limits_of_its_dummies():
    with_dummies = profile(glm("count ~ x + t + g", DATA, "poisson")).loc[["x", "t"]]
    np.testing.assert_allclose(profile(glm("count ~ x + t | g", DATA, "poisson")), with_dummies, rtol=1e-5)


@pytest.mark.parametrize(("family", "apart"), [("gamma", 3), ("inverse_gaussian", 3), ("poisson", 1000)])
def test_absorbed_limits_are_found_where_the_slopes_alone_leave_the_links_range(family, apart):
    rng = np.random.default_rng(0)
    level = np.arange(200) % 5
    within = rng.random(200)
    y = np.ceil(rng.gamma(20, 1 / (0.05 + within**0.5)))
    data = pd.DataFrame({"y": y, "x": within + apart * level, "g": pd.Categorical(level)})
    with_dummies = profile(glm("y ~ x + g", data, family)).loc[["x"]]
    np.testing.assert_allclose(profile(glm("y ~ x | g", data, family)), with_dummies, rtol=1e-5)


def test_limits_follow_a_columns_units_and_skip_an_aliased_one():
    plain = profile(glm("won ~ x + t", DATA, "binomial"))
    harsh = DATA.assign(x=DATA.x * 1e-9, t=DATA.t + 1e7, copy=DATA.x)
    limits = profile(glm("won ~ x + copy + t", harsh, "binomial"))
    np.testing.assert_allclose(limits.loc[["x", "t"]], plain.loc[["x", "t"]] * np.array([[1e9], [1]]), rtol=1e-5)
    assert limits.loc["copy"].isna().all()


def test_a_level_without_events_has_one_infinite_limit():
    data = pd.DataFrame({"g": ["a"] * 10 + ["b"] * 6, "y": [1] * 4 + [0] * 12})
    with pytest.warns(FitWarning, match="separated"):
        model = glm("y ~ g", data, "binomial")
    lower, upper = profile(model).loc["g[T.b]"]

    def deviance(level):
        return -2 * (special.log_expit([level, -level, -level - upper]) @ [4, 6, 6])

    assert lower == -np.inf
    assert optimize.minimize_scalar(deviance).fun - model.deviance == pytest.approx(RISE, abs=1e-5)
    # The other level's odds are as well known as without the empty one.
    np.testing.assert_allclose(profile(model).iloc[0], profile(glm("y ~ 1", data[:10], "binomial")).iloc[0], rtol=1e-5)


def test_complete_separation_bounds_a_slope_on_one_side_and_noise_on_none():
    x = np.arange(12.0)
    with pytest.warns(FitWarning, match="separated"):
        limits = profile(glm("y ~ x + z", {"x": x, "z": np.sin(3 * x), "y": x > 5}, "binomial"))
    assert 0 < limits.loc["x", "lower"] < 1
    assert limits.loc["x", "upper"] == np.inf
    assert limits.loc["z"].tolist() == [-np.inf, np.inf]


def test_a_limit_stops_at_the_edge_of_the_links_range():
    data = pd.DataFrame({"g": ["a"] * 10 + ["b"] * 5, "y": [1] * 4 + [0] * 6 + [1] * 5})
    with pytest.warns(FitWarning, match="edge"):
        limits = profile(glm("y ~ g - 1", data, "binomial", link="log"))
    np.testing.assert_allclose(limits.loc["g[b]"], [-RISE / 10, 0], atol=1e-5)  # the deviance is -10 log p


@pytest.mark.parametrize("formula", ["y ~ x + g", "y ~ x | g"])
@pytest.mark.parametrize("first", [[1, 0, 2], [0, 0, 1]], ids=["inside", "on the edge"])
def test_a_profile_that_meets_the_edge_of_the_links_range_runs_along_it(formula, first):
    x = np.array([0.0, -0.3, 0.1, 1, 2, 3, 4, 5, 0, 1, 2, 3])
    data = pd.DataFrame({"x": x, "g": ["a"] * 8 + ["b"] * 4, "y": [*first, 3, 2, 4, 5, 6, 0, 4, 3, 6]})
    with warnings.catch_warnings(action="ignore", category=FitWarning):
        model = glm(formula, data, "poisson", link="identity")

    def least_deviance(slope, rows):
        def deviance(lowest):
            mean = lowest + slope * (rows.x - rows.x.min())
            return 2 * special.kl_div(rows.y, mean).sum()

        return optimize.minimize_scalar(deviance, bounds=(0, 20), options={"xatol": 1e-10}).fun

    for limit in profile(model).loc["x"]:
        least = sum(least_deviance(limit, rows) for _, rows in data.groupby("g"))
        assert least - model.deviance == pytest.approx(RISE, abs=1e-5)


def test_linear_robust_and_pooled_models_keep_their_wald_limits():
    imputations = Imputations([DATA, DATA.assign(x=DATA.x.mask(DATA.index < 5, 50))])
    robust = glm("count ~ x", DATA, "poisson", cov_type="HC0")
    for model in lm("amount ~ x", DATA), robust, glm("won ~ x", imputations, "binomial"):
        pd.testing.assert_frame_equal(profile(model), model.conf_int())
        np.testing.assert_allclose(np.diagonal(model.vcov()), model.bse**2)


def test_tidy_gives_brooms_ratios_with_profile_limits_for_a_glm_and_wald_for_cox():
    result = step(glm("won ~ x + g", DATA, "binomial"), trace=False, steps=0)
    tidy = result.tidy(conf_int=True, exponentiate=True)
    np.testing.assert_allclose(tidy[["conf.low", "conf.high"]], np.exp(RECORDED["cases"][0]["limits"]), rtol=1e-3)
    theirs = smf.logit("won ~ x + g", DATA).fit(disp=False)
    np.testing.assert_allclose(tidy["estimate"], np.exp(theirs.params[tidy.term]))
    np.testing.assert_allclose(tidy["std.error"], theirs.bse[tidy.term])
    np.testing.assert_allclose(result.tidy(conf_int=True, method="wald").iloc[:, -2:], theirs.conf_int().loc[tidy.term])
    cox = coxph("Surv(amount, won) ~ x", DATA)
    np.testing.assert_allclose(cox.tidy(conf_int=True).iloc[:, -2:], cox.conf_int())


def test_vcov_is_statsmodels_with_nan_where_aliased():
    matrix = glm("count ~ x + I(2 * x) + t", DATA, "poisson").vcov()
    theirs = smf.poisson("count ~ x + t", DATA).fit(disp=False).cov_params()
    np.testing.assert_allclose(matrix.loc[theirs.index, theirs.columns], theirs, rtol=1e-6)
    assert matrix["I(2 * x)"].isna().all() and matrix.loc["I(2 * x)"].isna().all()
    assert glm("count ~ x", DATA, "negative_binomial").vcov().shape == (2, 2)


def test_level_and_alpha_say_the_same_and_bad_options_are_refused():
    model = lm("amount ~ x", DATA)
    np.testing.assert_allclose(model.conf_int(0.1), model.conf_int(level=0.9))
    for options, words in [
        ({"alpha": 0.1, "level": 0.9}, "not both"),
        ({"level": 95}, "level"),
        ({"method": "t"}, "wald"),
    ]:
        with pytest.raises(StepselError, match=words):
            model.conf_int(**options)
