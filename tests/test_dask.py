"""A real cluster on loopback, reading Parquet, against pandas on the same rows."""

import os
import signal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from designs import simple, with_outcomes
from distributed import Client, LocalCluster

from stepsel import CrossValidation, DataError, Holdout, MissingDataWarning, aic, best_subsets, glm, lm, step, vif

pytestmark = [pytest.mark.filterwarnings("ignore::stepsel.MissingDataWarning"), pytest.mark.xdist_group("cluster")]
SCOPE = "~ x1 * g + x2 * x3 + log(exposure) + I(x4 > 0) + factor(w) + site"


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture(scope="module")
def data():
    """Sorted by g, so that most partitions lack some levels; one level of site is only in incomplete rows."""
    data = with_outcomes(simple(3000)).sort_values("g", ignore_index=True).eval("x2 = x2 + 1e4")
    data["site"] = np.resize(["north", "south", "west"], 3000)
    data.loc[:599, "x3"], data.loc[:9, "site"], data.loc[2000, "g"] = np.nan, "east", None
    return data.assign(fold=np.arange(3000) // 700)


@pytest.fixture(scope="module")
def lazy(data, client, tmp_path_factory):
    folder = tmp_path_factory.mktemp("parquet")
    dd.from_pandas(data, npartitions=20).to_parquet(folder)
    return dd.read_parquet(folder)


def search(data, **options):
    return step(lm("y ~ x1", data, weights="w", subset="x4 < 2", offset="x4 / 9"), SCOPE, trace=False, **options)


@pytest.mark.parametrize(
    "criterion", ["aic", CrossValidation(5, seed=3), CrossValidation("fold"), Holdout(0.3)], ids=str
)
def test_the_same_path_as_pandas(data, lazy, criterion):
    expected, result = search(data, criterion=criterion), search(lazy, criterion=criterion)
    assert result.trace == expected.trace
    pd.testing.assert_frame_equal(result.tidy(), expected.tidy())
    assert aic(result) == pytest.approx(aic(expected))
    pd.testing.assert_series_equal(result.predict(data[700:710]), expected.predict(data[700:710]))


def test_lost_rows_are_reported_and_stay_lost_after_an_update(data, lazy):
    with pytest.warns(MissingDataWarning, match=r"x3 \(600\)"):
        result = step(lm("y ~ 1", lazy), "~ x1 + x3", trace=False)
    assert result.update("~ x1").nobs == 2400


def test_best_subsets_and_vif(data, lazy):
    pd.testing.assert_frame_equal(*(best_subsets(lm(f"y {SCOPE}", table)).table for table in (data, lazy)))
    pd.testing.assert_frame_equal(*(vif("~ x1 + x2 + g + site", table) for table in (data, lazy)))


def counting(lazy, folder, on_read=None):
    def note(partition, partition_info=None):
        with open(folder / "reads", "a") as file:
            file.write(".")
        if on_read:
            on_read(partition_info["number"])
        return partition

    return lazy.map_partitions(note, meta=lazy._meta)


@pytest.mark.parametrize(("scope", "criterion", "passes"), [("~ x1 + x2", "aic", 1), (SCOPE, CrossValidation(), 2)])
def test_a_search_and_its_summary_read_the_data_at_most_twice(lazy, tmp_path, scope, criterion, passes):
    result = step(lm("y ~ 1", counting(lazy, tmp_path)), scope, criterion=criterion, trace=False)
    assert "Coefficients" in str(result.summary())
    assert len((tmp_path / "reads").read_text()) == passes * lazy.npartitions


def test_a_worker_killed_mid_run_changes_nothing(lazy, tmp_path):
    def die_once(number):
        if number == 11 and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)

    survived = search(counting(lazy, tmp_path, die_once))
    assert (tmp_path / "killed").exists()
    pd.testing.assert_series_equal(survived.params, search(lazy).params, check_exact=True)


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda data: lm("y ~ poly(x1, 2)", data), "poly"),
        (lambda data: lm("y ~ I(x1 - x1.mean())", data), "other rows"),
        (lambda data: lm("y ~ x1", data, weights=np.ones(3000)), "weights"),
        (lambda data: glm("won ~ x1", data, "binomial"), "GLM"),
        (lambda data: step(lm("y ~ x1", data), criterion="press"), "PRESS"),
        (lambda data: step(lm("y ~ x1", data), engine="refit"), "refit"),
        (lambda data: lm("y ~ x1", data).resid, "Residuals"),
        (lambda data: data.map_partitions(lm("y ~ x1", data).predict, meta=(None, float)).compute(), "directly"),
    ],
)
def test_what_cannot_be_done_by_partition_is_refused(lazy, call, named):
    with pytest.raises(DataError, match=named):
        call(lazy)


def test_predictions_by_partition(data, lazy):
    model = lm("y ~ x1 + g", lazy)
    predicted = model.predict(lazy).compute()
    np.testing.assert_allclose(predicted, lm("y ~ x1 + g", data).predict(data))
