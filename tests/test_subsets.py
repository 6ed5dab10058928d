import _thread
import os
import shutil
import signal
import subprocess
import sys
import threading
from collections import defaultdict
from itertools import combinations
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import patsy
import pytest
from designs import HIGHWAY, SEEDS, crowded, formula, hierarchical_subsets, simple, tangled, term_sets, with_outcomes
from hypothesis import given, settings
from hypothesis import strategies as st

import stepsel
from stepsel import (
    CrossValidation,
    Holdout,
    ScopeError,
    StepselWarning,
    best_model,
    best_subsets,
    datasets,
    extract_aic,
    glm,
    lm,
    near_best,
    step,
)
from stepsel.search.exact.runner import Runner
from stepsel.search.exact.screening import Screen
from stepsel.search.exact.shortlist import STOP


@pytest.fixture(autouse=True, scope="module")
def bound_small_problems_too():
    """Brute force can check only small problems, and by default those are enumerated."""
    with patch("stepsel.search.exact.linear._TEXTBOOK_MODELS", 0):
        yield


def every_model(full, terms, forced=()):
    return [full.update(formula(chosen, ".")) for chosen in hierarchical_subsets(terms, forced)]


def least_by_size(models):
    sizes = sorted({model.rank for model in models})
    return {size: min(model.deviance for model in models if model.rank == size) for size in sizes}


def score(model, criterion):
    return step(model, criterion=criterion, steps=0, trace=False).criterion_values[0]


@settings(max_examples=40)
@given(SEEDS, st.integers(0, 2), st.sampled_from([0, 2**15]))
def test_equals_brute_force_with_factors_interactions_forced_terms_and_collinearity(seed, forced, enumerated):
    data, terms = tangled(seed)
    full = lm(formula(terms), data, weights="w" if seed % 2 else None)
    models, scope = every_model(full, terms, terms[:forced]), {"lower": terms[:forced]}
    with patch("stepsel.search.exact.linear._TEXTBOOK_MODELS", enumerated):
        table = best_subsets(full, scope).table
        winners = {k: best_model(full, scope, k=k) for k in (2, 5)}
    assert dict(zip(table["size"], table["rss"])) == pytest.approx(least_by_size(models), rel=1e-8)
    for k, best in winners.items():
        assert extract_aic(best, k=k)[1] == pytest.approx(min(extract_aic(model, k=k)[1] for model in models))


def losses_by_size(data, terms):
    """Solve the normal equations of every model."""
    response, design = patsy.dmatrices(formula(terms), data)
    x, y = np.asarray(design), np.ravel(response.tolist())
    gram, overlaps, total = x.T @ x, x.T @ y, y @ y
    columns = {term: list(range(len(gram))[part]) for term, part in design.design_info.term_name_slices.items()}
    losses = defaultdict(list)
    for chosen in hierarchical_subsets(terms):
        kept = [column for term in ("Intercept", *chosen) for column in columns[term]]
        losses[len(kept)].append(total - overlaps[kept] @ np.linalg.solve(gram[kept][:, kept], overlaps[kept]))
    return {size: sorted(losses[size]) for size in sorted(losses)}


@settings(max_examples=12)
@given(SEEDS, st.integers(0, 3), st.integers(0, 3), st.integers(1, 3))
def test_equals_brute_force_where_the_relaxation_prunes(seed, factors, products, nbest):
    data, terms = crowded(seed, 14 - factors - products, factors, products)
    full, losses = lm(formula(terms), data), losses_by_size(data, terms)
    with patch("stepsel.search.exact.root._WORTH_RELAXING", 0):
        table, best = best_subsets(full, nbest=nbest).table, best_model(full)
    assert table["rss"].tolist() == pytest.approx([rss for size in losses for rss in losses[size][:nbest]], rel=1e-9)
    least = min(len(data) * np.log(losses[size][0] / len(data)) + 2 * size for size in losses)
    assert extract_aic(best)[1] == pytest.approx(least)


def mixtures(seed, noise, factors):
    """Twenty terms, whose numeric ones are of rank 8 but for the noise."""
    rng = np.random.default_rng(seed)
    amounts = rng.standard_normal((90, 8))
    readings = amounts @ rng.standard_normal((8, 20 - factors)) + rng.normal(0, noise, (90, 20 - factors))
    labels = {f"g{number}": rng.choice(list("abcd"[: 3 + number % 2]), 90) for number in range(factors)}
    return pd.DataFrame(readings).add_prefix("x").assign(**labels, y=amounts[:, 0] + rng.normal(0, 0.3, 90))


@pytest.mark.parametrize(("noise", "factors", "nbest"), [(1e-2, 0, 1), (1e-3, 2, 3), (1e-4, 0, 5), (2e-5, 3, 1)])
def test_equals_enumeration_where_bounds_are_weak_and_subtrees_are_screened(noise, factors, nbest):
    full = lm("y ~ .", mixtures(nbest + factors, noise, factors))
    with patch("stepsel.search.exact.linear._TEXTBOOK_MODELS", 2**20):
        expected = best_subsets(full, nbest=nbest).table
    with patch.object(Screen, "__new__", wraps=Screen.__new__) as made:
        table = best_subsets(full, nbest=nbest).table
        best = best_model(full)
    assert made.called
    assert table["terms"].tolist() == expected["terms"].tolist()
    assert tuple(best.terms) == expected.loc[expected["aic"].idxmin(), "terms"]


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_nbest_lists_each_sizes_runners_up(n_jobs):
    data = datasets.make_noise(60, 26, seed=4)
    terms = list(data.columns[1:])
    table = best_subsets(lm("y ~ .", data), nbest=4, n_jobs=n_jobs).table
    nearly_all = sorted(lm(f"y ~ . - {a} - {b}", data).deviance for a in terms for b in terms if a < b)
    pairs = sorted(lm(f"y ~ {a} + {b}", data).deviance for a in terms for b in terms if a < b)
    assert table.loc[table["size"] == 25, "rss"].tolist() == pytest.approx(nearly_all[:4])
    assert table.loc[table["size"] == 3, "rss"].tolist() == pytest.approx(pairs[:4])


@pytest.mark.filterwarnings("ignore::stepsel.FitWarning", "ignore:The scope has no term")
@pytest.mark.parametrize("criterion", ["bic", "aicc", "press", CrossValidation(4), Holdout(0.4)], ids=str)
@settings(max_examples=4)
@given(SEEDS)
def test_the_optimum_of_each_criterion_equals_brute_force(criterion, seed):
    data, terms = with_outcomes(simple(50, seed)), ["x1", "x2", "x3", "x4", "g", "x1:g"]
    full = lm(formula(terms), data, weights="w")
    expected = min(score(model, criterion) for model in every_model(full, terms))
    assert best_model(full, criterion=criterion).search.value == pytest.approx(expected)


def test_cp_and_adjusted_r2_optima_equal_brute_force():
    terms = ["x1", "x2", "x3", "x4", "g", "x3:x4"]
    full = lm(formula(terms), simple(30, 5))
    models = every_model(full, terms)
    by_cp = min(models, key=lambda model: model.deviance / full.sigma**2 + 2 * model.rank)
    assert best_model(full, criterion="cp").terms == by_cp.terms
    assert best_model(full, criterion="adjr2").terms == max(models, key=lambda model: model.rsquared_adj).terms


@pytest.mark.parametrize(("response", "family"), [("won", "binomial"), ("count", "poisson"), ("amount", "gamma")])
def test_glms_equal_brute_force(response, family):
    terms = ["x1", "x2", "x3", "g", "x1:g", "x2:x3"]
    full = glm(formula(terms, response), with_outcomes(simple(150)), family)
    models, table = every_model(full, terms), best_subsets(full).table
    assert dict(zip(table["size"], table["deviance"])) == pytest.approx(least_by_size(models))
    assert best_model(full).terms == min(models, key=stepsel.aic).terms


def test_a_scope_whose_coding_varies_equals_brute_force():
    data = simple().assign(flag=lambda data: data.x4 > 0)
    terms = ["g", "flag", "x1", "x3"]
    models = [lm(formula(chosen) + " - 1", data) for chosen in hierarchical_subsets(terms)]
    assert best_model(lm(formula(terms) + " - 1", data)).terms == min(models, key=lambda m: extract_aic(m)[1]).terms


def test_a_wide_design_needs_max_size_and_then_equals_brute_force():
    data = datasets.make_noise(15, 60, seed=1)
    table = best_subsets("y ~ 1", "all", data=data, max_size=3).table
    pairs = ((f"x{a}", f"x{b}") for a in range(1, 61) for b in range(a + 1, 61))
    assert table["terms"].iloc[-1] == min(pairs, key=lambda pair: lm(formula(pair), data).deviance)
    with pytest.raises(ScopeError, match="max_size"):
        best_subsets("y ~ 1", "all", data=data)


def test_raw_polynomials_equal_brute_force():
    x = np.linspace(1, 3, 50)
    data = {"x": x, "y": np.sin(3 * x) + np.random.default_rng(0).normal(0, 0.01, 50)}
    terms = [f"I(x^{power})" for power in range(1, 9)]
    full = lm(formula(terms), data)
    table = best_subsets(full).table
    assert dict(zip(table["size"], table["rss"])) == pytest.approx(least_by_size(every_model(full, terms)), rel=1e-6)


def test_near_best_lists_exactly_the_models_within_the_margin():
    terms = ["x1", "x2", "x3", "x4", "g", "x1:g", "x3:x4"]
    full = lm(formula(terms), simple(40, 3))
    models = sorted(every_model(full, terms), key=stepsel.aic)
    close = [model for model in models if stepsel.aic(model) <= stepsel.aic(models[0]) + 4]
    weights = np.exp([-stepsel.aic(model) / 2 for model in models])
    near = near_best(full, margin=4)
    assert [model.terms for model in near] == [model.terms for model in close]
    assert near.term_weights["x3"] == pytest.approx(weights @ ["x3" in model.terms for model in models] / weights.sum())


def test_an_aliased_margin_does_not_pad_a_model():
    full, scope = lm("y ~ x1 + twice + x2 + twice:x2", simple().eval("twice = 2 * x1")), {"lower": "~ x1"}
    assert best_model(full, scope).terms == ["x1", "x2"]
    assert best_subsets(full, scope, nbest=10**9).table["size"].tolist() == [2, 3, 4]


def test_an_aliased_margin_does_not_crowd_out_the_runners_up():
    data = simple().eval("twice = 2 * x1")
    table = best_subsets(lm("y ~ x1 + x3 + x4 + twice * x2", data), {"lower": "~ x1"}, nbest=2).table
    expected = sorted(lm(f"y ~ x1 + {term}", data).deviance for term in ("x2", "x3", "x4"))[:2]
    assert table.loc[table["size"] == 3, "rss"].tolist() == pytest.approx(expected)


def test_a_nested_factor_does_not_pad_a_model():
    data = simple().assign(coarse=lambda data: np.where(data.g == "a", "first", "rest"))
    table = best_subsets(lm("y ~ coarse + g + x1", data), nbest=5).table
    assert set(table["terms"]) == {(), ("coarse",), ("g",), ("x1",), ("coarse", "x1"), ("g", "x1")}


def test_a_column_that_is_aliased_only_in_the_largest_model_can_win():
    data = datasets.make_noise(60, 22, seed=0)
    gap, noise = data.pop("y"), data.pop("x22")
    data = data.assign(twin=data.x21 + 1.1e-7 * gap * data.x21.std() / gap.std(), y=gap + noise / 10)
    full, pair = lm("y ~ .", data), lm("y ~ x21 + twin", data)
    assert (full.rank, pair.rank) == (22, 3)
    assert best_model(full, k=50).terms == pair.terms


def test_a_glm_can_choose_a_column_that_is_aliased_only_in_the_largest_model():
    data = datasets.make_noise(100, 7, seed=8).drop(columns="x7")
    gap = data.pop("y")
    won = np.random.default_rng(0).random(100) < 1 / (1 + np.exp(-2 * gap))
    data = data.assign(twin=data.x6 + 1.02e-7 * gap * data.x6.std() / gap.std(), y=won)
    full, pair = glm("y ~ .", data, "binomial"), glm("y ~ x6 + twin", data, "binomial")
    assert (full.rank, pair.rank) == (7, 3)
    assert best_model(full, k=10).terms == pair.terms


@pytest.mark.parametrize("noise", [1e-3, 1e-5])
def test_a_spectrum_of_nearly_collinear_columns_equals_brute_force(noise):
    rng = np.random.default_rng(0)
    amounts, peaks = rng.standard_normal((60, 5)), np.linspace(0, 1, 5)[:, None]
    x = amounts @ np.exp(-10 * (np.linspace(0, 1, 11) - peaks) ** 2) + rng.normal(0, noise, (60, 11))
    y = amounts[:, 1] - amounts[:, 3] + rng.normal(0, 0.3, 60)
    x, y = x - x.mean(axis=0), y - y.mean()
    expected = [
        min(np.linalg.lstsq(x[:, chosen], y, rcond=None)[1].item() for chosen in combinations(range(11), size))
        for size in range(1, 12)
    ]
    table = best_subsets(lm("y ~ .", pd.DataFrame(x).add_prefix("x").assign(y=y))).table
    assert table["rss"][1:].tolist() == pytest.approx(expected, rel=1e-9)


def test_a_huge_penalty_leaves_the_forced_terms():
    assert best_model(lm("y ~ .", simple()), {"lower": "~ g + x3"}, k=1e5).terms == ["x3", "g"]


def test_a_search_with_no_model_to_offer_says_why():
    with pytest.raises(ScopeError, match="need 3 coefficients"):
        best_subsets(lm("y ~ .", simple()), {"lower": "~ g"}, max_size=2)
    with pytest.raises(stepsel.FitError, match="AICc is undefined"):
        best_model(lm("y ~ x1", simple(3)), criterion="aicc")


@pytest.mark.filterwarnings("ignore:UNPROVEN")
def test_an_enumeration_that_is_cut_short_is_no_worse_than_stepwise():
    start = lm("y ~ 1", datasets.make_noise(60, 100, seed=0).eval("y = y + x96 + x97 + x98 + x99 + x100"))
    best, greedy = best_model(start, "all", max_size=7, time_limit=0), step(start, "all", max_size=7, trace=False)
    assert not best.search.proven and best.search.value <= extract_aic(greedy)[1] + 1e-9


@pytest.mark.filterwarnings("ignore:UNPROVEN")
def test_a_few_wide_factors_heed_the_time_limit():
    rng = np.random.default_rng(0)
    data = {f"g{number}": pd.Categorical(rng.integers(12, size=600)) for number in range(24)}
    assert not best_subsets(lm("y ~ .", data | {"y": rng.standard_normal(600)}), time_limit=0).proven


def test_a_gap_that_is_cut_short_never_offers_a_worse_model():
    result = step("y ~ 1", "all", data=datasets.make_noise(200, 70, seed=1), trace=False)
    assert extract_aic(result.gap(time_limit=0).best)[1] <= extract_aic(result)[1] + 1e-9


def test_near_best_keeps_hundreds_of_models_of_one_size():
    assert len(near_best(lm("y ~ .", datasets.make_noise(50, 10, seed=0)), margin=1000)) == 2**10


def test_highway_optima_and_the_gap_of_forward_selection(highway):
    start, scope = lm("log(rate) ~ log(len)", highway), {"lower": "~ log(len)", "upper": HIGHWAY}
    assert best_model(start, scope).terms == ["log(len)", "log(adt)", "slim", "log(sigs1)", "htype"]
    assert best_model(start, scope, criterion="bic").terms == ["log(len)", "slim", "log(sigs1)", "htype"]
    forward = step(start, scope, direction="forward", trace=False)
    gap = forward.gap()
    assert gap.gap == pytest.approx(103.30 - 97.53, abs=0.01)
    assert term_sets(forward.terms) - term_sets(gap.extra) | term_sets(gap.missing) == term_sets(gap.best.terms)


def test_it_prints_as_a_table_of_stars_and_each_row_is_a_model():
    subsets = best_subsets(lm("y ~ x1 + x2 + g", simple()))
    assert '\n1  ( 1 ) "*" " " " "' in str(subsets)
    assert "&quot;" not in subsets._repr_html_() and ">*<" in subsets._repr_html_()
    assert [model.deviance for model in subsets] == pytest.approx(subsets.table["rss"].tolist())


@pytest.mark.parametrize("options", [{}, {"nbest": 2}, {"scope": {"lower": "~ g"}}])
def test_a_printed_row_starts_with_the_number_of_its_model(options):
    subsets = best_subsets(lm("y ~ x1 + x2 + g", simple()), **options)
    for line in str(subsets).splitlines()[3:]:
        starred = [term for term, mark in zip(["x1", "x2", "g"], line.split('"')[1::2]) if mark == "*"]
        assert subsets.model(int(line.split()[0])).terms == starred


def test_a_search_that_is_cut_short_says_so_and_brackets_the_optimum():
    full = lm("y ~ .", datasets.make_noise(120, 90, seed=1))
    with pytest.warns(StepselWarning, match="UNPROVEN"):
        best = best_model(full, time_limit=0)
    assert not best.search.proven and "UNPROVEN" in str(best)
    assert best.search.bound < best.search.value <= extract_aic(step(full, direction="backward", trace=False))[1] + 1e-9


@pytest.mark.parametrize(
    "data", [datasets.make_noise(200, 60, seed=2), mixtures(0, 1e-3, 0)], ids=["noise", "mixtures"]
)
def test_the_bounds_of_a_search_that_is_cut_short_are_below_the_optima(data):
    def out_of_time(runner, jobs):
        runner._signals[STOP] = 1
        jobs[0]()

    full = lm("y ~ .", data)
    optima = best_subsets(full, nbest=2).table.groupby("size")["rss"].min()
    with patch.object(Runner, "run", out_of_time), pytest.warns(StepselWarning, match="UNPROVEN"):
        cut = best_subsets(full, nbest=2, time_limit=60).table.groupby("size")[["bound", "rss"]].min()
    assert (cut["bound"] <= optima * (1 + 1e-12)).all()
    assert (optima <= cut["rss"] * (1 + 1e-12)).all()
    assert (optima < cut["rss"] * (1 - 1e-6)).any() and (cut["bound"] > full.deviance * (1 + 1e-6)).any()


def test_pruning_by_the_criterion_does_not_change_the_optimum():
    data = datasets.make_noise(300, 52, seed=3).eval("y = y + x1 + x2 - x3")
    table = best_subsets(lm("y ~ .", data)).table
    assert tuple(best_model(lm("y ~ .", data)).terms) == table.loc[table["aic"].idxmin(), "terms"]


def test_ctrl_c_stops_a_search_that_would_not_end():
    best_subsets(lm("y ~ .", simple()))  # compile first
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores Ctrl-C
    threading.Timer(0.5, _thread.interrupt_main).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            best_subsets(lm("y ~ .", datasets.make_noise(200, 150, seed=1)))
    finally:
        signal.signal(signal.SIGINT, previous)


def test_too_many_terms_for_enumeration_are_refused():
    data = datasets.make_noise(100, 30, seed=0)
    with pytest.raises(ScopeError, match="at most 22 free terms"):
        best_model(lm("y ~ .", data), criterion="press")
    with pytest.raises(ScopeError, match="at most 20 free terms"):
        best_model(glm("y ~ .", data.assign(x30=data.x1)))
    with pytest.raises(ScopeError, match="at most 30 free terms"):
        best_model(glm("y ~ . + x1:x2", data))


def test_it_works_where_no_cache_can_be_written(tmp_path):
    shutil.copytree(Path(stepsel.__file__).parent, tmp_path / "stepsel", ignore=shutil.ignore_patterns("__pycache__"))
    # Files in place of the folders stop even the superuser.
    for blocker in (tmp_path / "stepsel" / "search" / "exact" / "__pycache__", tmp_path / "home"):
        blocker.touch()
    blocked = {name: str(tmp_path / "home") for name in ("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR")}
    code = "from stepsel import *; print(len(best_subsets(lm('y ~ .', datasets.make_noise(20, 5, seed=0)))))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=os.environ | blocked) == b"6\n"


@pytest.mark.parametrize("noise", [1, 0.1, 1e-5])
@pytest.mark.parametrize("error", [1, 1e-4])
def test_the_table_has_the_digits_of_a_refit_whether_or_not_it_makes_one(noise, error):
    rng = np.random.default_rng(0)
    columns = rng.normal(size=(80, 1)) + noise * rng.normal(size=(80, 12))
    data = pd.DataFrame(columns).add_prefix("x").assign(y=columns[:, :5].sum(axis=1) + error * rng.normal(size=80))
    subsets = best_subsets(lm("y ~ .", data), nbest=2)
    centred = data - data.mean()
    refits = [np.linalg.qr(centred[[*terms, "y"]], mode="r")[-1, -1] ** 2 for terms in subsets.table["terms"]]
    assert np.allclose(subsets.table["rss"], refits, rtol=1e-12 / min(noise, error), atol=0)
    assert subsets.table["r2"].iloc[0] == 0
