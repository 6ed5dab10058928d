"""The Newton solver and the likelihood engine, on data that broke simpler ones."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from harsh_glms import PAIRS, faults
from numpy.random import default_rng
from numpy.testing import assert_allclose
from scipy import optimize, stats

from stepsel import (
    FitWarning,
    PartialF,
    StepselError,
    add1,
    aic,
    best_model,
    best_subsets,
    drop1,
    glm,
    performance,
    step,
)
from stepsel.scoring import foresight
from stepsel.scoring.engines import Engine

pytestmark = pytest.mark.filterwarnings("ignore:The counts are overdispersed")


@pytest.mark.parametrize(
    "seed", range(2 * len(PAIRS)), ids=lambda seed: "-".join([*PAIRS[seed % len(PAIRS)], str(seed)])
)
def test_harsh_fits_and_tables_cannot_be_improved_by_scipy(seed):
    state, found = faults(seed)
    assert state != "unconverged" and not found


def normal_columns(rows, count, seed):
    return pd.DataFrame(default_rng(seed).normal(size=(rows, count))).add_prefix("x")


def test_a_skewed_predictor_enters_a_poisson_model():
    rng = default_rng(3)
    data = normal_columns(200, 2, 3).assign(skewed=rng.lognormal(size=200))
    data["y"] = rng.poisson(np.exp(4 * data.skewed / data.skewed.max()))
    assert "skewed" in step(glm("y ~ 1", data, "poisson"), "all", trace=False).terms


@pytest.mark.parametrize("seed", range(5))
def test_a_rare_flag_gets_its_groups_means(seed):
    data = pd.DataFrame({"flag": np.arange(300) < 3})
    data["y"] = default_rng(seed).poisson(np.where(data.flag, 60, 1))
    expected = sm.families.Poisson().deviance(data.y, data.groupby("flag").y.transform("mean"))
    assert add1(glm("y ~ 1", data, "poisson"), "~ flag").loc["flag", "Deviance"] == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("engine", ["auto", "refit"])
def test_long_tailed_costs_get_their_groups_means(engine):
    rng = default_rng(8)
    data = pd.DataFrame({"group": rng.choice(list("abcd"), 100), "y": rng.lognormal(7, 2.5, 100)})
    means = data.groupby("group").y.transform("mean")
    result = step(glm("y ~ group", data, "gamma", link="log"), k=0, engine=engine, trace=False)
    assert_allclose(result.fittedvalues, means, rtol=1e-9)
    assert result.anova["Resid. Dev"].iloc[0] == pytest.approx(2 * np.log(means / data.y).sum())


@pytest.mark.parametrize("unit", [1e3, 1e9, 1e14])
def test_huge_counts_are_fitted(unit):
    data = normal_columns(200, 3, 0).assign(y=lambda data: np.round(unit * np.exp(0.3 * data.x0)))
    assert step(glm("y ~ .", data, "poisson"), trace=False).params["x0"] == pytest.approx(0.3, abs=1 / unit + 1e-9)


def test_an_optimum_on_the_edge_has_the_closed_form():
    data = pd.DataFrame({"group": np.repeat(["a", "b"], 10), "y": [1] * 10 + [1, 0] * 5})
    with pytest.warns(FitWarning, match="on the edge"):
        model = glm("y ~ group", data, "binomial", link="log")
    assert model.deviance == pytest.approx(20 * np.log(2), rel=1e-8)


def test_a_model_with_no_valid_coefficients_is_named_and_an_exact_search_goes_on():
    data = normal_columns(80, 2, 1).assign(size=np.linspace(1, 2, 80), y=default_rng(1).gamma(3, size=80))
    with pytest.raises(StepselError, match="No coefficients of this model give every row a mean"):
        glm("y ~ x0 - 1", data, "gamma")
    with pytest.warns(FitWarning, match="No fit could be found"):
        table = best_subsets(glm("y ~ x0 + x1 + size - 1", data, "gamma")).table
    assert all("size" in terms for terms in table["terms"]) and len(table) == 3


@pytest.mark.parametrize("start", [[50, -50], {"x0": 1, "Intercept": 0}])
def test_any_start_ends_at_the_optimum(start):
    data = normal_columns(100, 1, 2).assign(y=default_rng(2).poisson(3, 100))
    assert_allclose(glm("y ~ x0", data, "poisson", start=start).params, glm("y ~ x0", data, "poisson").params)
    with pytest.raises(StepselError, match="start needs 2 numbers"):
        glm("y ~ x0", data, "poisson", start=[1])


@pytest.mark.parametrize("change", ["x0 * 1e150", "x0 * 1e-150", "x0 + 1e9"])
def test_a_columns_units_and_mean_do_not_matter(change):
    data = normal_columns(300, 2, 4).round(3).assign(y=lambda data: data.x0 + default_rng(4).logistic(size=300) > 0)
    plain, changed = (glm("y ~ x0 + x1", frame, "binomial") for frame in (data, data.eval(f"x0 = {change}")))
    assert_allclose(changed.tvalues[1:], plain.tvalues[1:], rtol=1e-5)


def test_a_raw_polynomial_fits_as_the_orthogonal_one():
    data = pd.DataFrame({"x": np.linspace(1, 3, 400)}).assign(
        y=lambda d: default_rng(5).poisson(np.exp(np.sin(3 * d.x)))
    )
    raw, orthogonal = (glm(f"y ~ poly(x, 8{ending})", data, "poisson") for ending in (", raw=TRUE", ""))
    assert_allclose(raw.fittedvalues, orthogonal.fittedvalues, rtol=1e-6)


def test_a_given_scale_means_the_same_in_every_search():
    data = normal_columns(200, 5, 6).assign(
        y=lambda d: default_rng(6).negative_binomial(2, 2 / (2 + np.exp(1 + d.x0 / 2)))
    )
    model = glm("y ~ .", data, "poisson")
    table = best_subsets(model, nbest=10).table
    expected = set(table["terms"][(table["deviance"] / 3 + 2 * table["size"]).idxmin()])
    assert set(step(model, scale=3, trace=False).terms) == set(best_model(model, scale=3).terms) == expected


@pytest.mark.parametrize("family", ["gamma", "inverse_gaussian"])
def test_the_unit_of_the_weights_changes_aic_and_no_choice(family):
    rng = default_rng(4)
    data = normal_columns(200, 4, 4).assign(y=lambda data: rng.gamma(4, np.exp(0.2 * data.x0)))
    weights = rng.uniform(0.5, 1.5, 200)
    models = [glm("y ~ .", data, family, link="log", weights=unit * weights) for unit in (0.01, 1, 1000)]
    assert len({round(aic(model)) for model in models}) == 3
    assert len({tuple(step(model, trace=False).terms) for model in models}) == 1
    assert len({tuple(best_model(model).terms) for model in models}) == 1


def cauchit_problem(rows, seed):
    data = normal_columns(rows, 2, seed)
    return data.assign(y=default_rng(seed + 1).random(rows) < stats.cauchy.cdf(data.x0))


def least_cauchit_deviance(y, columns, offset=0):
    def deviance(slopes):
        return -2 * stats.cauchy.logcdf(np.where(y, 1, -1) * (columns @ slopes + offset)).sum()

    return optimize.minimize(deviance, np.zeros(columns.shape[1]))


def test_a_likelihood_that_is_not_convex_has_a_calibration_slope():
    model = glm("y ~ x0 + x1", cauchit_problem(200, 0), "binomial", link="cauchit")
    new = cauchit_problem(200, 5)
    best = least_cauchit_deviance(new.y, sm.add_constant(new[["x0", "x1"]].to_numpy() @ model.params.to_numpy()[1:]))
    assert performance(model, new)["calibration_slope"] == pytest.approx(best.x[1], rel=1e-4)


def test_a_likelihood_that_is_not_convex_has_profile_limits_far_from_walds():
    data = cauchit_problem(40, 0)
    model = glm("y ~ x0 + x1", data, "binomial", link="cauchit")
    for limit in model.conf_int(method="profile").loc["x0"]:
        held = least_cauchit_deviance(data.y, sm.add_constant(data.x1.to_numpy()), limit * data.x0.to_numpy())
        assert held.fun - model.deviance == pytest.approx(stats.chi2.ppf(0.95, 1), abs=1e-5)


def large_problem(family, seed):
    rng = default_rng(seed)
    data = normal_columns(6000, 10, seed).assign(x9=lambda data: np.exp(data.x9), group=rng.choice(list("abcd"), 6000))
    mean = np.exp(0.5 * data.x0 + 0.06 * data.x1 + 0.03 * data.x2 + 0.1 * (data.group == "b"))
    drawn = {
        "binomial": rng.random(6000) < mean / (1 + mean),
        "poisson": rng.poisson(mean),
        "gamma": rng.gamma(2, mean),
    }
    return glm("y ~ .", data.assign(y=drawn[family]), family, link="logit" if family == "binomial" else "log")


@pytest.mark.parametrize("family", ["binomial", "poisson", "gamma"])
def test_bounds_on_moves_are_below_their_fits_and_near_them(family):
    space = large_problem(family, 0).spec.space
    every = space.scope.mask(space.scope.start)
    bounded, exact = (Engine(may_bound=flag).deviances(space, [0, 3, 4, 9]).try_moves(every) for flag in (True, False))
    assert bounded.is_bound.sum() > 5
    assert (bounded.deviance <= exact.deviance + 1e-6).all()
    assert np.median(exact.deviance - bounded.deviance) < 0.5


@pytest.mark.parametrize("criterion", ["aic", "bic", PartialF()], ids=str)
@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_a_search_that_bounds_moves_prints_the_refits_tables(family, criterion):
    model = large_problem(family, 1)
    result = step(model, direction="both", criterion=criterion, trace=False)
    assert any(one.fits.is_bound is not None for one in result.path.rounds)
    for visited, table in zip(result.models, result.tables):
        expected = drop1(visited)["Deviance"].iloc[1:].rename("- {}".format)
        assert_allclose(table["Deviance"][expected.index], expected, rtol=1e-9)
    assert result.terms == step(model, direction="both", criterion=criterion, max_size=99, trace=False).terms


def test_removals_that_are_fitted_ahead_have_the_deviances_of_their_own_fits(monkeypatch):
    monkeypatch.setattr(foresight, "_CACHED_CELLS", 0)
    monkeypatch.setattr(foresight, "_LEAST_TERMS", 0)
    model = large_problem("binomial", 1)
    result = step(model, direction="backward", trace=False)
    expected = step(model, direction="backward", engine="refit", trace=False)
    assert len(result.anova) > 3
    pd.testing.assert_frame_equal(result.anova, expected.anova, atol=1e-6)
