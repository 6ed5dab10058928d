"""Intervals and starting values, where the link, the formula or the weights make them awkward."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from stepsel import StepselError, glm, lm


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.uniform(-1, 1, 80), "g": np.arange(80) % 4})
    return frame.assign(cost=rng.gamma(4, 1 / (4 + 2 * frame.x)), n=rng.poisson((2 + frame.x) ** 2))


@pytest.mark.parametrize(
    ("response", "family", "link", "end", "limit"),
    [
        ("cost", "gamma", "inverse", "upr", np.inf),
        ("cost", "inverse_gaussian", "1/mu^2", "upr", np.inf),
        ("I(-cost)", "gaussian", "inverse", "lwr", -np.inf),
        ("n", "poisson", "sqrt", "lwr", 0),
    ],
)
def test_an_interval_stops_where_the_predictor_would_cross_zero(data, response, family, link, end, limit):
    model = glm(f"{response} ~ x", data, family, link=link)
    new = {"x": [-0.99 * model.params["Intercept"] / model.params["x"]]}
    on_link = model.predict(new, interval="confidence", type="link").iloc[0]
    assert on_link.lwr < 0 < on_link.upr
    interval = model.predict(new, interval="confidence").iloc[0]
    assert interval.lwr < interval.fit < interval.upr
    assert interval[end] == limit


def test_start_has_no_intercept_where_factors_are_absorbed(data):
    expected = glm("n ~ x + factor(g)", data, "poisson").params["x"]
    assert_allclose(glm("n ~ x | g", data, "poisson", start=[0.5]).params, expected)


def test_weights_for_the_fits_own_rows_are_not_ignored_in_silence(data):
    with pytest.raises(StepselError, match="weights= goes with newdata"):
        lm("cost ~ x", data).predict(interval="prediction", weights=2)
