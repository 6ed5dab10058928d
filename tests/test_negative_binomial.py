"""The negative binomial family, against scipy's distribution and statsmodels' fits."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import optimize, stats

from stepsel import FitWarning, add1, aic, compare, drop1, extract_aic, glm, lasso, step, vif


def counts(seed, theta=1.5, level=1.0, rows=200):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        {"x": rng.normal(size=rows), "skewed": rng.lognormal(size=rows), "noise": rng.normal(size=rows)}
    )
    data["group"] = rng.choice(list("abc"), rows)
    mean = np.exp(level + 0.5 * data.x + 2 * data.skewed / data.skewed.max())
    return data.assign(y=rng.poisson(rng.gamma(theta, mean / theta)))


def fit(formula, data, **options):
    return glm(formula, data, "negative_binomial", **options)


@pytest.mark.parametrize(("theta", "level"), [(0.05, 1), (1.5, -1), (1.5, 12), (30, 3), (3000, 9)])
def test_scipy_finds_the_same_likelihood_and_no_better_one(theta, level):
    data = counts(0, theta, level)
    model = fit("y ~ x + skewed", data)

    def deviance(point):
        mean, size = np.exp(point[0] + point[1] * data.x + point[2] * data.skewed), np.exp(point[3])
        return -2 * stats.nbinom.logpmf(data.y, size, size / (size + mean)).sum()

    ours = np.append(model.params, np.log(model.theta))
    assert extract_aic(model) == (3, pytest.approx(deviance(ours) + 6, rel=1e-8))
    assert aic(model) == pytest.approx(deviance(ours) + 8, rel=1e-8)
    assert optimize.minimize(deviance, ours, method="Nelder-Mead").fun > deviance(ours) - 1e-5


def test_errors_deviances_and_vif_are_those_of_the_glm_at_the_fitted_theta():
    data = counts(1)
    model = fit("y ~ x + skewed", data, offset="noise / 9")
    family = sm.families.NegativeBinomial(alpha=1 / model.theta)
    theirs = smf.glm("y ~ x + skewed", data, family=family, offset=data.noise / 9).fit(tol=1e-13)
    assert_allclose([model.params, model.bse], [theirs.params, theirs.bse], rtol=1e-5)
    assert (model.deviance, model.null_deviance) == pytest.approx((theirs.deviance, theirs.null_deviance))
    assert_allclose(model.resid, theirs.resid_deviance, atol=1e-6)
    assert_allclose(model.hatvalues, theirs.get_hat_matrix_diag(observed=False), rtol=1e-5)
    correlation = theirs.cov_params().loc["x", "skewed"] / theirs.bse["x"] / theirs.bse["skewed"]
    assert vif(model).loc["x", "GVIF"] == pytest.approx(1 / (1 - correlation**2))
    assert f"Negative Binomial({round(model.theta, 4)})" in str(model.summary())


@pytest.mark.parametrize("seed", range(4))
def test_each_candidate_has_its_own_theta(seed):
    data = counts(seed, theta=[0.3, 2, 20, 5][seed])
    model = fit("y ~ x + group", data)
    for sign, table in (("-", drop1(model)), ("+", add1(model, "~ . + skewed + noise"))):
        for term, value in table["AIC"].iloc[1:].items():
            assert value == pytest.approx(extract_aic(model.update(f"~ . {sign} {term}"))[1], rel=1e-9)


def test_weights_count_cases():
    data = counts(2).assign(copies=np.resize([1, 2, 3], 200))
    weighted, repeated = fit("y ~ x", data, weights="copies"), fit("y ~ x", data.loc[data.index.repeat(data.copies)])
    assert_allclose(
        [*weighted.params, *weighted.bse, weighted.theta], [*repeated.params, *repeated.bse, repeated.theta]
    )
    assert_allclose(weighted.results.params, weighted.params, rtol=1e-6)


def test_counts_without_overdispersion_give_the_poisson_fit():
    data = counts(3).assign(y=lambda data: np.random.default_rng(3).binomial(8, 1 / (1 + np.exp(-2 * data.x))))
    with pytest.warns(FitWarning, match="not overdispersed"):
        model = fit("y ~ x", data)
    poisson = glm("y ~ x", data, "poisson")
    assert model.theta == np.inf and extract_aic(model) == pytest.approx(extract_aic(poisson))
    assert_allclose([model.params, model.bse, model.results.bse], [poisson.params, poisson.bse, poisson.bse], rtol=1e-6)
    with pytest.warns(FitWarning, match="With x, the counts are not overdispersed"):
        result = step(fit("y ~ 1", data), "~ x + noise", trace=False)
    assert result.tables[0].loc["+ x", "AIC"] == pytest.approx(aic(poisson))


def test_a_predictor_in_millions_is_only_rescaled():
    plain, large = (fit(f"y ~ I(x * {unit})", counts(4)) for unit in (1, 1e6))
    assert_allclose(large.params * [1, 1e6], plain.params)


def test_statsmodels_fit_arrives_as_this_family_and_comes_back():
    data = counts(5)
    result = step(smf.negativebinomial("y ~ x + noise", data).fit(disp=0), k=6, trace=False)
    theirs = smf.negativebinomial("y ~ x", data).fit(disp=0, gtol=1e-9)
    assert result.family == "negative_binomial" and result.theta == pytest.approx(1 / theirs.params["alpha"], rel=1e-5)
    assert_allclose([result.results.params, result.results.bse], [theirs.params, theirs.bse], rtol=1e-4)
    assert_allclose(result.predict(data), theirs.predict(data), rtol=1e-5)


def test_beside_a_poisson_model_the_deviance_is_the_residual_one():
    data = counts(0)
    models = [glm("y ~ x", data, "poisson"), fit("y ~ x", data)]
    families = [sm.families.Poisson(), sm.families.NegativeBinomial(alpha=1 / models[1].theta)]
    expected = [smf.glm("y ~ x", data, family=family).fit().deviance for family in families]
    np.testing.assert_allclose(compare(*models)["Deviance"], expected, rtol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_huge_counts_give_a_whole_lasso_path_and_absorb_a_factor(seed):
    data = counts(seed, theta=5, level=14, rows=60)
    model = fit("y ~ x + noise + group", data)
    path = lasso(model, criterion="aic").path
    assert len(path) == 100
    assert_allclose(path.iloc[-1][model.params.index], model.params, atol=1e-3)
    assert aic(fit("y ~ x + noise | group", data)) == pytest.approx(aic(model), abs=1e-4)


def underdispersed(seed, level):
    data = counts(seed, rows=60)
    mean = np.exp(level + 0.5 * data.x)
    return data.assign(y=np.round(mean + 0.3 * np.sqrt(mean) * np.random.default_rng(seed + 9).normal(size=60)))


def test_huge_counts_without_overdispersion_have_an_infinite_theta():
    for seed in range(20):
        with pytest.warns(FitWarning, match="not overdispersed"):
            assert fit("y ~ x", underdispersed(seed, 14)).theta == np.inf


@pytest.mark.filterwarnings("ignore:.*not overdispersed")
def test_the_refit_engine_asks_for_no_hessian_at_a_negative_alpha(monkeypatch):
    hessian = sm.NegativeBinomial._hessian_nb2

    def checked(model, params):
        assert model._transparams or params[-1] > 0  # just below zero, it would take minutes
        return hessian(model, params)

    monkeypatch.setattr(sm.NegativeBinomial, "_hessian_nb2", checked)
    for seed in range(4):
        model = fit("y ~ x + noise + group", underdispersed(seed, 3))
        assert step(model, engine="refit", trace=False).terms == step(model, trace=False).terms


@pytest.mark.filterwarnings("ignore:.*not overdispersed")
@pytest.mark.parametrize(("theta", "level"), [(1e4, 3), (1e4, 6), (300, 2)])
def test_a_drop_from_a_nearly_poisson_model_finds_its_own_theta(theta, level):
    for seed in range(25):
        model = fit("y ~ x + skewed + noise", counts(seed, theta, level, rows=100))
        refits = [extract_aic(model.update(f"~ . - {term}"))[1] for term in model.terms]
        assert_allclose(drop1(model)["AIC"].iloc[1:], refits, rtol=1e-8)


@pytest.mark.parametrize("theta", [1e-30, 1e30])
def test_a_start_far_from_theta_does_not_end_at_the_poisson_fit(theta):
    spec = fit("y ~ x + skewed", counts(0, theta=30, level=3)).spec
    guess = spec.fit.with_changes(extras=np.log([theta]))
    found = spec.family.fit(spec.source, spec.blocks, intercept=True, guess=guess)
    assert found.deviance == pytest.approx(spec.fit.deviance)


@pytest.mark.filterwarnings("ignore:::statsmodels")
def test_statsmodels_fit_without_overdispersion_arrives_as_the_poisson_fit():
    for seed in range(6):
        data = counts(seed, rows=1000)
        data["y"] = np.random.default_rng(seed).binomial(8, 1 / (1 + np.exp(-data.x)))
        with pytest.warns(FitWarning, match="not overdispersed"):
            result = step(smf.negativebinomial("y ~ x", data).fit(disp=0), trace=False)
        poisson = glm("y ~ x", data, "poisson")
        assert_allclose([result.params, result.bse], [poisson.params, poisson.bse], rtol=1e-6)


def test_theta_is_infinite_beside_a_level_without_counts():
    data = underdispersed(0, 2)
    with pytest.warns(FitWarning, match="separated"):
        assert fit("y ~ x + group", data.assign(y=data.y * (data.group != "a"))).theta == np.inf


@pytest.mark.filterwarnings("ignore:The outcome is separated")
def test_absorbed_levels_settle_under_extreme_overdispersion():
    for seed in range(40):
        rng = np.random.default_rng(seed)
        data = pd.DataFrame({"x": rng.normal(size=120), "site": pd.Categorical(rng.integers(15, size=120))})
        data["y"] = rng.poisson(rng.gamma(0.05, np.exp(6 + data.x + rng.normal(size=15)[data.site]) / 0.05))
        assert aic(fit("y ~ x | site", data)) == pytest.approx(aic(fit("y ~ x + site", data)), abs=1e-4)
