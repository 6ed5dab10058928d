"""A statsmodels fit is accepted with all its settings, or refused for its true cause."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from statsmodels.discrete.truncated_model import HurdleCountModel

from stepsel import StepselError, glm, lm, regression_table, step

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning:statsmodels", "ignore:The counts are overdispersed")


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(120, 2)), columns=["x", "z"])
    frame["answer"] = rng.choice(["no", "Yes", "maybe"], 120)
    frame["school"] = np.arange(120) // 8
    frame["copies"] = rng.integers(1, 4, 120)
    frame["y"] = frame.x + rng.normal(size=120)
    frame["n"] = rng.negative_binomial(2, 2 / (2 + np.exp(1 + frame.x / 2)))
    return frame.assign(cost=frame.n * rng.gamma(2, size=120), amount=rng.gamma(2, np.exp(frame.x / 3)))


def clustered(data, **settings):
    return {"cov_type": "cluster", "cov_kwds": {"groups": data.school, **settings}}


SAME = {
    "z tests": lambda d: smf.ols("y ~ x + z", d).fit(use_t=False),
    "t tests": lambda d: smf.glm("n ~ x + z", d, family=sm.families.Poisson()).fit(use_t=True),
    "mixed case": lambda d: smf.ols("y ~ x + answer", d).fit(),
    "mixed case in C": lambda d: smf.ols("y ~ x + C(answer)", d).fit(),
    "clusters": lambda d: smf.ols("y ~ x + z", d).fit(use_t=True, **clustered(d)),
    "no df correction": lambda d: smf.ols("y ~ x + z", d).fit(use_t=True, **clustered(d, df_correction=False)),
    "no correction": lambda d: smf.ols("y ~ x + z", d).fit(**clustered(d, use_correction=False)),
    "fixed scale": lambda d: smf.ols("y ~ x + z", d).fit(cov_type="fixed scale", cov_kwds={"scale": 4}),
    "gamma": lambda d: smf.glm("amount ~ x + z", d, family=sm.families.Gamma(sm.families.links.Log())).fit(),
    "given alpha": lambda d: smf.glm("n ~ x + z", d, family=sm.families.NegativeBinomial(alpha=0.5)).fit(),
    "tweedie": lambda d: smf.glm("cost ~ x + z", d, family=sm.families.Tweedie(var_power=1.5)).fit(),
    "nb1": lambda d: smf.negativebinomial("n ~ x + z", d, loglike_method="nb1").fit(disp=0, gtol=1e-8),
    "missing rows": lambda d: smf.wls("y ~ x + z", d.assign(x=d.x.mask(d.z > 1)), weights=d.copies).fit(),
}


@pytest.mark.parametrize("fit", SAME.values(), ids=SAME)
def test_coefficients_errors_and_p_values_are_reproduced(data, fit):
    theirs = fit(data)
    ours = step(theirs, steps=0, trace=False)
    for name in ("params", "bse", "pvalues"):
        assert_allclose(getattr(ours, name)[theirs.params.index], getattr(theirs, name), rtol=2e-3)
    assert np.isfinite(step(theirs, trace=False).anova["AIC"]).all()


POISSON = sm.families.Poisson()
REFUSED = {
    "more than one linear predictor": lambda d: HurdleCountModel.from_formula("n ~ x", d).fit(disp=0),
    "ZeroInflatedPoisson model has more": lambda d: sm.ZeroInflatedPoisson.from_formula("n ~ x", d).fit(disp=0),
    "no finite likelihood": lambda d: smf.glm("cost ~ x", d, family=sm.families.Tweedie(var_power=1.5, eql=True)).fit(),
    "its own scale, 3": lambda d: smf.glm("n ~ x", d, family=POISSON).fit(scale=3.0),
    "its own scale, 1.01": lambda d: smf.glm("n ~ x", d, family=POISSON).fit(scale=1.01),
    "its own scale": lambda d: smf.glm("n ~ x", d, family=POISSON).fit(scale="dev"),
    "HAC covariance with freq_weights": lambda d: smf.glm("y ~ x", d, freq_weights=d.copies).fit(
        cov_type="HAC", cov_kwds={"maxlags": 3}
    ),
    "above the optimum's.*not have converged": lambda d: smf.poisson("n ~ x", d).fit([3, 0], maxiter=1, disp=0),
    "rows of zero weight": lambda d: smf.wls("y ~ x", d, weights=d.copies - 1).fit(),
    "cannot refit a RLM": lambda d: smf.rlm("y ~ x", d).fit(),
}


@pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.ModelWarning")
@pytest.mark.parametrize(("cause", "fit"), REFUSED.items(), ids=REFUSED)
def test_a_fit_that_cannot_be_reproduced_is_refused_for_its_cause(data, cause, fit):
    fitted = fit(data)
    with pytest.raises(StepselError, match=cause):
        step(fitted, trace=False)


def test_a_models_own_results_stand_for_it(data):
    for model in (lm("y ~ x + z + answer", data, weights="copies"), glm("n ~ x + z", data, "poisson")):
        assert step(model.results, trace=False).trace == step(model, trace=False).trace


PROBIT = sm.families.Binomial(sm.families.links.Probit())
GAMMA = sm.families.Gamma(sm.families.links.Log())
BY_INFORMATION = {
    "probit": lambda right, d: smf.probit(f"won ~ {right}", d).fit(disp=0),
    "negative binomial": lambda right, d: smf.negativebinomial(f"n ~ {right}", d).fit(disp=0, gtol=1e-9),
    "IRLS": lambda right, d: smf.glm(f"won ~ {right}", d, family=PROBIT).fit(tol=1e-12),
    "Newton": lambda right, d: smf.glm(f"won ~ {right}", d, family=PROBIT).fit(method="newton"),
    "quasi": lambda right, d: smf.glm(f"won ~ {right}", d, family=PROBIT).fit(method="newton", scale="X2"),
    "BFGS": lambda right, d: smf.glm(f"amount ~ {right}", d, family=GAMMA).fit(method="bfgs", gtol=1e-9),
}


@pytest.mark.filterwarnings("ignore:Maximum Likelihood")
@pytest.mark.parametrize("rows", [60, 5000])
@pytest.mark.parametrize("start", ["1", "x"])
@pytest.mark.parametrize("fit", BY_INFORMATION.values(), ids=BY_INFORMATION)
def test_a_search_keeps_the_information_that_the_errors_came_from(fit, start, rows):
    """On many rows the observed one is near the expected, and without terms it is the same."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=rows)})
    data["won"] = (data.x + rng.normal(size=rows) > 0).astype(int)
    data["n"] = rng.negative_binomial(2, 2 / (2 + np.exp(1 + data.x)))
    data["amount"] = rng.gamma(2, np.exp(data.x))
    result = step(fit(start, data), "~ x", trace=False)
    for ours in (result, result.results):
        assert_allclose(ours.bse[["Intercept", "x"]], fit("x", data).bse[["Intercept", "x"]], rtol=1e-6)


def test_newtons_method_may_ask_for_the_expected_information(data):
    theirs = smf.glm("amount ~ x + z", data, family=GAMMA).fit(method="newton", cov_type="eim")
    assert_allclose(step(theirs, steps=0, trace=False).bse, theirs.bse, rtol=1e-6)


@pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.ModelWarning", "ignore:.*not overdispersed")
def test_a_negative_binomial_that_statsmodels_has_no_errors_for_gets_the_poisson_ones(data):
    data["n"] = (data.x + data.z > 0).astype(int)
    ours = step(smf.negativebinomial("n ~ x", data).fit(disp=0), steps=0, trace=False)
    assert_allclose(ours.bse, smf.poisson("n ~ x", data).fit(disp=0).bse, rtol=1e-4)


def test_a_poisson_fit_with_t_tests_is_warned_of_overdispersion(data):
    with pytest.warns(UserWarning, match="overdispersed"):
        step(SAME["t tests"](data), trace=False)


def test_a_search_goes_on_past_a_model_that_statsmodels_cannot_fit(data):
    fitted = sm.GeneralizedPoisson.from_formula("n ~ 0 + z", data).fit(disp=0)
    with pytest.warns(UserWarning, match="z"):
        assert step(fitted, k=1e4, trace=False).terms == ["z"]


def test_a_table_names_the_distribution_that_the_tests_use(data):
    assert "Student's t" not in str(regression_table(SAME["z tests"](data)))
    assert "Student's t" in str(regression_table(SAME["t tests"](data), method="wald"))
