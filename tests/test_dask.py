"""A real cluster on loopback, reading Parquet, against pandas on the same rows."""

import os
import pickle
import signal
import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask import delayed
from designs import simple, with_outcomes
from distributed import Client, LocalCluster

from stepsel import (
    CrossValidation,
    DataError,
    Holdout,
    MissingDataWarning,
    Moments,
    StepselError,
    aic,
    best_subsets,
    glm,
    lm,
    step,
    vif,
)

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


def logistic_search(data):
    return step(glm("won ~ x1 + x4 + g", data, "binomial"), trace=False)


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


@pytest.mark.parametrize(("search", "passes_before"), [(search, 0), (logistic_search, 3)])
def test_a_worker_killed_mid_run_changes_nothing(lazy, tmp_path, search, passes_before):
    def die_once(number):
        is_due = number == 11 and len((tmp_path / "reads").read_text()) > passes_before * lazy.npartitions
        if is_due and not (tmp_path / "killed").exists():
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


@pytest.mark.parametrize("make", [lambda table: lm("y ~ x1 + g", table), search, logistic_search])
def test_a_pickle_keeps_the_summaries_and_none_of_the_rows(data, make):
    pickled = pickle.dumps(make(dd.from_pandas(data.assign(note="confidential"), npartitions=3)))
    assert b"confidential" not in pickled and data.y.to_numpy()[-1].tobytes() not in pickled
    loaded, expected = pickle.loads(pickled), make(data)
    pd.testing.assert_frame_equal(loaded.tidy(), expected.tidy())
    pd.testing.assert_series_equal(loaded.predict(data[700:710]), expected.predict(data[700:710]))
    with pytest.raises(DataError, match="another pass"):
        loaded.update("~ . + fold").summary()


def outcome(formula, table, **options):
    """The coefficients or the refusal, and the warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = lm(formula, table, **options).params.round(7).astype(str).to_dict()
        except StepselError as error:
            result = str(error).partition(" in the rows labelled")[0]
    return result, sorted(str(one.message) for one in caught if "stepsel" in one.category.__module__)


ROWS = np.arange(60)
RANKS = pd.CategoricalDtype(["low", "mid", "high", "unused"], ordered=True)


@pytest.mark.parametrize(
    ("formula", "columns", "options"),
    [
        ("y ~ x1 * t", {"t": lambda d: d.x2 + 1e9}, {}),
        ("y ~ g * t", {"t": lambda d: d.x2 + 1e9}, {}),
        ("y ~ x1 * t", {"t": np.where(ROWS < 20, 1e9 + ROWS, ROWS)}, {}),
        ("y ~ s:t", {"s": lambda d: d.x1 * 1e200, "t": lambda d: d.x2 * 1e200}, {}),
        ("y ~ s:t", {"s": lambda d: d.x1 * 1e-200, "t": lambda d: d.x2 * 1e-200}, {}),
        ("y ~ x1", {"y": 0.1}, {}),
        ("y ~ x1 - 1", {"y": 0.1}, {}),
        ("y ~ x1", {"y": ROWS // 20}, {}),
        ("y ~ x1", {}, {"offset": "y"}),
        ("y ~ x1", {"y": lambda d: d.y * 1e200}, {}),
        ("y ~ x1", {"y": lambda d: d.y * 1e-200}, {}),
        ("g ~ x1", {"g": "a"}, {}),
        ("y ~ t", {"t": np.where(ROWS == 50, np.inf, ROWS)}, {}),
        ("y ~ t", {"t": np.nan}, {}),
        ("y ~ t", {"t": [f"row {row}" for row in ROWS]}, {}),
        ("y ~ t", {"t": [f"{row},5" for row in ROWS]}, {}),
        ("y ~ t", {"t": np.repeat(["north", "North", "south"], 20)}, {}),
        ("y ~ t", {"t": "same"}, {}),
        ("y ~ t", {"t": np.repeat(["Yes", "no", "maybe"], 20)}, {}),
        ("y ~ t", {"t": pd.Series(np.repeat(["mid", "high", "low"], 20), dtype=RANKS)}, {}),
        ("y ~ t", {"t": ROWS < 20}, {}),
        ("y ~ t", {"t": pd.date_range("2020", periods=60)}, {}),
        ("y ~ relevel(t, 'b')", {"t": np.repeat(["c", "b", "a"], 20)}, {}),
        ("y ~ relevel(factor(t), ref='1')", {"t": ROWS // 20}, {}),
        ("y ~ relevel(factor(t), ref='2')", {"t": ROWS // 20 * 1.0}, {}),
        ("y ~ C(t, Sum)", {"t": 2 - ROWS // 20}, {}),
        ("y ~ I(t == 'a')", {"t": np.repeat([None, "b", "a"], 20)}, {}),
        ("y ~ x1", {"w": 50 - ROWS}, {"weights": "w"}),
        ("y ~ x1", {"w": ROWS // 20}, {"weights": "w"}),
        ("y ~ x1", {}, {"subset": "x1 > 99"}),
        ("y ~ x1", {"t": np.repeat([None, "b", "a"], 20)}, {"subset": "t == 'a'"}),
    ],
)
def test_partitions_get_the_answer_or_the_refusal_that_pandas_gets(formula, columns, options):
    table = simple(60).assign(**columns)
    assert outcome(formula, dd.from_pandas(table, npartitions=3), **options) == outcome(formula, table, **options)


def test_a_product_that_only_the_scope_has_is_checked():
    model = lm("y ~ x1 + x2", dd.from_pandas(simple().eval("x2 = x2 + 1e9"), npartitions=3))
    assert model.nobs == len(simple())
    with pytest.raises(DataError, match=r"center\(x2\)"):
        step(model, "~ x1 * x2", trace=False)


@pytest.mark.parametrize(("formula", "y"), [("y ~ x1 - 1", "0.1"), ("y ~ x1", "y * 1e200"), ("y ~ x1", "y * 1e-200")])
def test_moments_refuse_the_responses_that_rows_refuse(formula, y):
    table = simple()[["y", "x1"]].eval(f"y = {y}")
    refusal, _ = outcome(formula, table)
    assert outcome(formula, Moments.from_frame(table))[0] == refusal
    assert "response y" in refusal


def held_out_error(table, criterion):
    return step(lm("y ~ x1 + g", table), criterion=criterion, steps=0, trace=False).anova.iloc[0, -1]


@pytest.mark.parametrize("criterion", [CrossValidation(5, seed=3), Holdout(0.3)], ids=str)
def test_random_folds_do_not_depend_on_the_order_that_a_shuffle_leaves(data, lazy, criterion, tmp_path):
    sites = dd.from_pandas(pd.DataFrame({"site": ["north", "south", "west", "east"], "size": 1}), npartitions=2)
    dd.from_pandas(data[::-1].reset_index(drop=True), npartitions=12).to_parquet(tmp_path)
    errors = [
        held_out_error(table, criterion)
        for table in (
            lazy.shuffle("site"),
            lazy.shuffle("x1", shuffle_method="tasks").repartition(npartitions=7),
            lazy.shuffle("w").persist(),
            lazy.merge(sites.astype({"site": lazy.site.dtype}), on="site", broadcast=False),
            lazy.set_index("w"),
            dd.read_parquet(tmp_path, filesystem="arrow"),
        )
    ]
    assert errors == pytest.approx([errors[0]] * len(errors), rel=1e-12)


def test_folds_drawn_by_content_follow_the_seed_and_spread_equal_rows():
    # Were equal rows to share a fold, each would be predicted from the other cell of its level alone.
    cells = pd.DataFrame({"g": list("aabbcc"), "y": [0, 1, 2, 3, 4, 5], "x1": 0.0})
    table = dd.from_pandas(pd.concat([cells] * 500, ignore_index=True), npartitions=2).shuffle("g")
    errors = [held_out_error(table, CrossValidation(5, seed=seed)) for seed in (1, 2)]
    assert errors[0] != errors[1]
    assert errors == pytest.approx([held_out_error(table.compute(), CrossValidation(5))] * 2, rel=0.01)


def test_a_unique_index_fixes_the_order_and_gives_the_folds_of_pandas(data, lazy):
    criterion = CrossValidation(5, seed=3)
    expected = held_out_error(data.sort_values("x4"), criterion)
    assert held_out_error(lazy.set_index("x4").persist(), criterion) == pytest.approx(expected, rel=1e-12)


def test_random_folds_survive_a_read_of_more_columns_which_dask_fuses_differently(data, lazy):
    model = lm("y ~ x1 + g", lazy)
    for criterion in (CrossValidation(5, seed=3), CrossValidation("fold"), CrossValidation("w"), Holdout(0.3)):
        error = step(model, criterion=criterion, steps=0, trace=False).anova.iloc[0, -1]
        assert error == pytest.approx(held_out_error(data, criterion), rel=1e-12)


@pytest.mark.parametrize("verify", [True, False])
@pytest.mark.parametrize("spoil", [lambda d: d.assign(x1="text"), lambda d: d.drop(columns="x1")])
def test_metadata_that_disagree_with_a_partition_are_named(spoil, verify):
    table = simple()[["y", "x1"]]
    parts = dd.from_delayed([delayed(table), delayed(spoil)(table)], meta=table[:0], verify_meta=verify)
    with pytest.raises(DataError, match=r"(?s)meta=.*x1|x1.*meta="):
        lm("y ~ x1", parts).summary()


def test_partitions_that_change_between_passes_are_refused(tmp_path):
    def read(_):
        is_first = not (tmp_path / "read").exists()
        (tmp_path / "read").touch()
        return simple() if is_first else simple().replace({"g": {"a": "z"}})

    with pytest.raises(DataError, match="levels of g changed"):
        lm("y ~ g", dd.from_map(read, [0], meta=simple()[:0])).summary()


def test_means_without_spreads_are_refused():
    with pytest.raises(DataError, match="means need sds"):
        Moments.from_correlation([[1, 0.5], [0.5, 1]], nobs=9, means=[3, 40], names=["x", "y"])


def test_a_search_among_a_columns_values_is_not_made_partition_by_partition():
    table = dd.from_pandas(simple().round(1), npartitions=4)
    with pytest.raises(DataError, match="may depend on other rows"):
        lm("y ~ I(x1 %in% x2)", table)
