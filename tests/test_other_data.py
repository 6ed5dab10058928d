"""Summary statistics, Arrow tables and dicts give what the pandas frame gives."""

import math

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from designs import simple

from stepsel import DataError, Moments, PartialF, best_model, datasets, glm, lm, press, step, vif

SAT = "sat ~ takers + income + public + expend + years + rank"


@pytest.fixture
def numbers():
    return simple().drop(columns="g").eval("x4 = 1e6 + x4")


def each_way(data):
    lower_triangle = data.corr().where(np.tri(data.shape[1], k=-1, dtype=bool))
    return [
        Moments.from_frame(data),
        Moments.from_covariance(data.cov(), nobs=len(data), means=data.mean()),
        Moments.from_correlation(lower_triangle, nobs=len(data), means=data.mean()[::-1], sds=data.std().tolist()),
    ]


@pytest.mark.parametrize("criterion", ["aic", "cp", PartialF()], ids=str)
def test_moments_give_the_trace_coefficients_and_predictions_of_the_rows(numbers, criterion):
    expected = step(lm("y ~ .", numbers), criterion=criterion, trace=False)
    for moments in each_way(numbers):
        result = step(lm("y ~ .", moments), criterion=criterion, trace=False)
        assert result.trace == expected.trace
        pd.testing.assert_frame_equal(result.tidy(), expected.tidy())
        pd.testing.assert_series_equal(result.predict(numbers), expected.predict(numbers))


def test_moments_serve_summaries_subsets_and_vif(numbers):
    moments = Moments.from_frame(numbers)
    assert str(lm("y ~ . - 1", moments).summary()).endswith(str(lm("y ~ . - 1", numbers).summary()).split("Coeff")[1])
    assert best_model(lm("y ~ .", moments)).terms == best_model(lm("y ~ .", numbers)).terms
    pd.testing.assert_frame_equal(vif("~ .", moments), vif("~ .", numbers))


def test_an_exact_dependency_survives_the_correlation_matrix(numbers):
    data = numbers.eval("total = x1 + x2")
    assert all(lm("y ~ .", moments).params.isna().tolist() == [False] * 5 + [True] for moments in each_way(data))


def test_without_means_there_are_no_predictions(numbers):
    with pytest.raises(DataError, match="means="):
        lm("y ~ x1", Moments.from_covariance(numbers.cov(), nobs=80)).predict(numbers)


def test_an_impossible_correlation_matrix_is_refused_by_name():
    matrix = [[1, 0.9, 0.9, 0], [0.9, 1, -0.9, 0], [0.9, -0.9, 1, 0], [0, 0, 0, 1]]
    with pytest.raises(DataError, match=r"not positive semidefinite.*entries of [abc], [abc], [abc];"):
        Moments.from_correlation(matrix, nobs=50, names=list("abcd"))


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda data: lm("y ~ log(x1)", data), r"log\(x1\)"),
        (lambda data: lm("y ~ x1 * x2", data), "x1:x2"),
        (lambda data: lm("y ~ x1", data, weights="x2"), "weights"),
        (lambda data: press(lm("y ~ x1", data)), "PRESS"),
        (lambda data: step(lm("y ~ x1", data), criterion="press"), "PRESS"),
        (lambda data: lm("y ~ x1", data).resid, "Residuals"),
        (lambda data: glm("y ~ x1", data), "GLM"),
    ],
)
def test_what_needs_rows_says_so(numbers, call, named):
    with pytest.raises(DataError, match=f"{named} needs the individual rows"):
        call(Moments.from_frame(numbers))


def sat_searches(data):
    full = lm(SAT, data)
    return [
        step(full, trace=False),
        step(lm("sat ~ 1", data), SAT, trace=False),
        step(full, k=math.log(49), trace=False),
    ]


def test_the_bundled_sat_summary_gives_the_published_searches():
    backward, both, bic = sat_searches(datasets.load_sat_summary())
    assert backward.anova["Step"].tolist() == ["", "- takers", "- public"]
    assert both.terms == ["rank", "expend", "years", "income"]
    assert [round(result.criterion_values[-1], 2) for result in (backward, both, bic)] == [313.44, 313.44, 322.90]


def test_the_bundled_sat_summary_gives_the_traces_of_the_rows(sat):
    from_rows = sat_searches(sat[sat.state != "Alaska"])
    assert [result.trace for result in sat_searches(datasets.load_sat_summary())] == [one.trace for one in from_rows]


@pytest.mark.parametrize(
    "convert",
    [pl.from_pandas, pa.table, lambda data: data.to_dict("list"), lambda data: data.to_records(index=False)],
    ids=["polars", "arrow", "dict", "records"],
)
@pytest.mark.filterwarnings("ignore::stepsel.MissingDataWarning")
def test_other_tables_give_the_same_search_and_predictions(convert):
    data = simple().assign(kind=lambda data: pd.Categorical(np.where(data.x3 > 0, "high", "low")))
    data.loc[3, "x4"] = np.nan
    expected, result = (step(lm("y ~ .", table), trace=False) for table in (data, convert(data)))
    assert result.trace == expected.trace
    assert result.predict(convert(data)).tolist() == pytest.approx(expected.predict(data).tolist())
