"""Model averaging and the shares of R², against a separate fit of every model."""

import pickle
from fractions import Fraction
from itertools import combinations, permutations

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose

import stepsel
from stepsel import (
    FitWarning,
    ScopeError,
    StepselError,
    average_models,
    best_subsets,
    coxph,
    datasets,
    glm,
    lm,
    multinom,
    near_best,
    polr,
    relative_importance,
)
from stepsel.formula.scope import Scope
from stepsel.search.averaging import by_updating, weighing
from stepsel.search.lattice import Lattice

TERMS = ["a", "b", "c", "g", "a:b", "a:g"]


def frame(rows=120, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(rows, 4)) + rng.normal(size=(rows, 1)), columns=list("abcd"))
    data["g"] = rng.choice(list("pqr"), rows)
    data["firm"] = rng.choice(list("ABCDEFGH"), rows)
    data["w"] = rng.uniform(0.2, 3, rows)
    signal = 0.4 * data.a - 0.2 * data.b + 0.3 * (data.g == "q") + 0.15 * data.a * data.b
    data["y"] = signal + rng.normal(size=rows)
    data["yes"] = (signal + rng.logistic(size=rows) > 0).astype(int)
    data["count"] = rng.poisson(np.exp(signal / 2 + 1) * rng.gamma(2, 0.5, rows))
    data["time"] = rng.exponential(np.exp(-signal)).round(1) + 0.1
    data["grade"] = pd.qcut(signal + rng.logistic(size=rows), 3, labels=["low", "mid", "high"])
    return data.assign(c=1e4 + 100 * data.c)


def contains(outer, inner):
    return set(inner.split(":")) < set(outer.split(":"))


def every_model(full, forced=()):
    terms = full.terms
    subsets = (subset for size in range(len(terms) + 1) for subset in combinations(terms, size))
    allowed = [
        subset
        for subset in subsets
        if set(forced) <= set(subset) and not any(contains(o, i) for o in subset for i in set(terms) - set(subset))
    ]
    return [full.update(" - ".join([". ~ .", *(term for term in terms if term not in subset)])) for subset in allowed]


def weights_of(values):
    likelihoods = np.exp(-(np.array(values) - min(values)) / 2)
    return likelihoods / likelihoods.sum()


def assert_is_average_of(average, models, weights, rtol=1e-6):
    names = average.params.index
    params = np.array([model.params.reindex(names) for model in models])
    errors = np.nan_to_num([model.bse.reindex(names) for model in models])
    has = ~np.isnan(params)
    params = np.nan_to_num(params)
    mean = weights @ params
    bse = np.sqrt(weights @ (errors**2 + (params - mean) ** 2))
    with np.errstate(invalid="ignore"):
        conditional = mean / (weights @ has)
        conditional_bse = np.sqrt(weights @ (has * (errors**2 + (params - conditional) ** 2)) / (weights @ has))
    assert average.n_models == len(models)
    assert (np.abs(average.params - mean) <= rtol * bse).all()
    assert_allclose(average.bse, bse, rtol=10 * rtol)
    assert_allclose(average.conditional / conditional_bse, conditional / conditional_bse, rtol=rtol, atol=rtol)
    assert_allclose(average.conditional_bse, conditional_bse, rtol=10 * rtol)
    importance = [weights @ [term in model.terms for model in models] for term in average.importance.index]
    assert_allclose(average.importance, importance, rtol=rtol)
    assert_allclose(average.table["weight"], np.sort(weights)[::-1][:100], rtol=rtol)


RIGHT = " + ".join(TERMS)
MODELS = {
    "linear": lambda data: lm(f"y ~ {RIGHT}", data),
    "weighted": lambda data: lm(f"y ~ {RIGHT} + offset(d)", data, weights="w"),
    "no intercept": lambda data: lm("y ~ 0 + a + b + c + g", data),
    "nested": lambda data: lm("y ~ b + g + g:a", data),
    "absorbed": lambda data: lm("y ~ a + b + c + g | firm", data),
    "clustered": lambda data: lm(f"y ~ {RIGHT}", data, cluster="firm"),
    "robust": lambda data: glm("count ~ a + c + g", data, "poisson", cov_type="HC1"),
    "logistic": lambda data: glm(f"yes ~ {RIGHT}", data, "binomial"),
    "probit": lambda data: glm("yes ~ 0 + a + b + d", data, "binomial", link="probit"),
    "cauchit": lambda data: glm("yes ~ a + b + g", data, "binomial", link="cauchit"),
    "poisson": lambda data: glm("count ~ a + b + g + offset(log(w)) | firm", data, "poisson"),
    "gamma": lambda data: glm("time ~ a + b + c + g", data, "gamma", link="log"),
    "negative binomial": lambda data: glm(f"count ~ {RIGHT}", data, "negative_binomial"),
    "cox": lambda data: coxph("Surv(time, yes) ~ a + b + c + g + a:g + strata(firm)", data),
    "ordinal": lambda data: polr("grade ~ a + b + c + g", data),
    "multinomial": lambda data: multinom("grade ~ a + b + c + g", data),
}


@pytest.mark.filterwarnings("ignore:.*dispers")
@pytest.mark.parametrize("kind", MODELS)
def test_the_average_is_that_of_separate_fits(kind):
    data = frame()
    full = MODELS[kind](data)
    models = every_model(full)
    weights = weights_of(list(map(stepsel.aic, models)))
    average = average_models(full)
    assert_is_average_of(average, models, weights, rtol=1e-5)
    assert_allclose(average.table["AIC"], sorted(map(stepsel.aic, models)))
    assert average.model(1).terms == models[np.argsort(-weights)[1]].terms
    new = frame(9, seed=1)
    predicted = pickle.loads(pickle.dumps(average)).predict(new)
    if kind in ("ordinal", "multinomial"):
        link = (lambda p: np.log(p.cumsum(1) / (1 - p.cumsum(1) + 1e-15))[:, :1]) if kind == "ordinal" else None
        link = link or (lambda p: np.log(p / p[:, :1]))
        mean = sum(weight * link(model.predict(new).to_numpy()) for weight, model in zip(weights, models))
        assert_allclose(link(predicted.to_numpy()), mean, atol=1e-5)
    else:
        options = {"type": "lp" if kind == "cox" else "link"} if type(full) is not stepsel.LinearModel else {}
        mean = weights @ [model.predict(new, **options) for model in models]
        assert_allclose(average.predict(new, **options), mean, atol=1e-5)


def test_a_quasi_family_is_weighted_at_the_largest_models_dispersion():
    full = glm("count ~ a + b + c + g", frame(), "quasipoisson")
    models = every_model(full)
    values = [model.deviance / full.dispersion + 2 * model.rank for model in models]
    average = average_models(full)
    assert_is_average_of(average, models, weights_of(values), rtol=1e-5)
    assert_allclose(average.table["QAIC"], sorted(values))


@pytest.mark.parametrize("seed", range(12))
def test_random_linear_scopes_with_forced_terms_and_margins(seed, monkeypatch):
    monkeypatch.setattr(by_updating, "_JOB_BITS", 2)
    rng = np.random.default_rng(seed)
    terms = [term for term in ["a", "b", "c", "g", "firm", "a:b", "b:c", "a:c", "a:b:c"] if rng.random() < 0.75]
    full = lm("y ~ " + " + ".join(terms), frame(40, seed), weights="w")
    forced = [full.terms[rng.integers(len(terms))]]
    margin = [None, 5][seed % 2]
    models = every_model(full, forced)
    best = min(map(stepsel.bic, models))
    models = [model for model in models if stepsel.bic(model) <= best + (margin or np.inf)]
    average = average_models(full, {"lower": forced}, criterion="bic", margin=margin, n_jobs=2)
    assert_is_average_of(average, models, weights_of(list(map(stepsel.bic, models))), rtol=1e-8)


@pytest.mark.parametrize("kind", ["linear", "logistic"])
def test_a_margin_gives_the_same_by_exact_search(kind, monkeypatch):
    full = MODELS[kind](frame())
    enumerated = average_models(full, margin=5)
    monkeypatch.setattr(weighing.Weigher, "is_quick", False)
    searched = average_models(full, margin=5)
    assert 1 < searched.n_models == enumerated.n_models < 26
    assert_allclose(searched.tidy().iloc[:, 1:], enumerated.tidy().iloc[:, 1:], atol=1e-6)


@pytest.mark.parametrize("family", [None, "binomial"])
def test_aliased_columns_count_as_zero_and_are_named(family):
    data = frame().eval("sum = a + b").assign(flat=3.0, is_q=lambda data: (data.g == "q") * 1.0)
    text = "yes ~ a + is_q + b + sum + flat + g"
    full = glm(text, data, family) if family else lm(text, data)
    models = every_model(full)
    with pytest.warns(FitWarning, match="sum, flat.* g are aliased"):
        average = average_models(full)
    assert_is_average_of(average, models, weights_of(list(map(stepsel.aic, models))), rtol=1e-5)


def test_models_without_residual_degrees_of_freedom_do_not_count():
    full = lm("y ~ a + b + c + d + w + time", frame(6))
    models = [model for model in every_model(full) if model.df_resid]
    with pytest.warns(FitWarning, match="aliased"):
        assert_is_average_of(average_models(full), models, weights_of(list(map(stepsel.aic, models))))
    with pytest.warns(FitWarning, match="aliased"):
        assert average_models(full, criterion="aicc").n_models == 1 + 6 + 15


def exact_fit(columns, y):
    """Coefficients, their variances and the RSS, by sweeping in rational arithmetic."""
    data = np.array([[Fraction(value) for value in column] for column in [np.ones(len(y)), *columns, y]])
    cross = data @ data.T
    for pivot in range(len(cross) - 1):
        row = cross[pivot] / cross[pivot, pivot]
        corner = -1 / cross[pivot, pivot]
        cross = cross - np.outer(cross[pivot], row)
        cross[pivot] = cross[:, pivot] = row
        cross[pivot, pivot] = corner
    variances = -np.diagonal(cross)[:-1] * cross[-1, -1] / (len(y) - len(cross) + 1)
    return cross[-1, :-1].astype(float), variances.astype(float), float(cross[-1, -1])


def test_nearly_equal_columns_cost_no_more_digits_than_they_must():
    data = frame(30).eval("near = b + 1e-6 * d")
    terms = ["a", "b", "near", "c"]
    params, variances, values = np.zeros((16, 5)), np.zeros((16, 5)), []
    for code in range(16):
        places = [place for place in range(4) if code >> place & 1]
        own = [0, *np.add(places, 1).astype(int)]
        params[code, own], variances[code, own], rss = exact_fit([data[terms[at]] for at in places], data.y)
        values.append(30 * np.log(rss) + 2 * len(places))
    weights = weights_of(values)
    average = average_models(lm("y ~ a + b + near + c", data))
    assert_allclose(average.params, weights @ params, rtol=1e-7)
    assert_allclose(average.bse**2, weights @ (variances + (params - weights @ params) ** 2), rtol=1e-7)


def test_a_term_with_almost_no_weight_keeps_its_conditional_average():
    data = frame(3000).assign(many=lambda data: pd.Categorical(data.index % 40))
    full = lm("y ~ a + many + b", data)
    models = every_model(full)
    average = average_models(full, criterion="bic")
    assert 0 < average.importance["many"] < 1e-40
    assert_is_average_of(average, models, weights_of(list(map(stepsel.bic, models))))


def test_a_likelihoods_weightless_models_are_left_out_only_where_they_change_nothing():
    data = frame(3000).assign(many=lambda data: pd.Categorical(data.index % 40))
    data["count"] = np.random.default_rng(0).poisson(np.exp((data.a - data.a.mean()) / data.a.std()))
    full = glm("count ~ a + many + b", data, "poisson")
    models = every_model(full)
    average = average_models(full, criterion="bic")
    assert 0 < average.importance["many"] < 1e-40
    assert_is_average_of(average, models, weights_of(list(map(stepsel.bic, models))), rtol=1e-5)


def test_an_interval_includes_the_variance_between_models():
    full, new = MODELS["logistic"](frame()), frame(5, seed=2)
    models = every_model(full)
    weights = weights_of(list(map(stepsel.aic, models)))
    each = np.array([model.predict(new, interval="confidence", type="link") for model in models])
    squares = (each[:, :, 2] - each[:, :, 0]) ** 2 + 1.959964**2 * (each[:, :, 0] - weights @ each[:, :, 0]) ** 2
    bounds = average_models(full).predict(new, interval="confidence", type="link")
    assert_allclose(bounds["upr"] - bounds["fit"], np.sqrt(weights @ squares), rtol=1e-4)


def test_clusters_set_the_degrees_of_freedom_of_intervals():
    full, new = lm("y ~ a + b", frame(), cluster="firm"), frame(3, seed=1)
    alone = average_models(full, {"lower": "~ a + b"})
    assert_allclose(alone.conf_int(), full.conf_int())
    assert_allclose(alone.predict(new, interval="confidence"), full.predict(new, interval="confidence"))


def test_a_confidence_set_may_be_longer_than_the_table():
    full = MODELS["linear"](frame())
    held = np.cumsum(np.sort(weights_of(list(map(stepsel.aic, every_model(full)))))[::-1])
    average = average_models(full, nbest=2)
    chosen = average.confidence_set(0.99)
    assert len(average.table) == 2 < len(chosen) == np.sum(held < 0.99) + 1
    assert tuple(average.model(len(chosen) - 1).terms) == chosen["terms"].iloc[-1]


@pytest.mark.parametrize("kind", ["linear", "logistic"])
def test_cross_validation_repeats_the_averaging(kind):
    data = frame().assign(fold=lambda data: data.index % 3)
    predicted = pd.concat(
        average_models(MODELS[kind](data[data.fold != fold])).predict(data[data.fold == fold]) for fold in range(3)
    )
    losses = (data.y - predicted) ** 2 if kind == "linear" else -2 * np.log((1 - data.yes - predicted).abs())
    average = average_models(MODELS[kind](data))
    assert stepsel.cross_validate(average, folds="fold").error == pytest.approx(losses.mean(), rel=1e-6)


def test_a_bootstrap_repeats_the_averaging_and_counts_the_best_models_terms():
    data = frame()
    resampled = stepsel.bootstrap(average_models(MODELS["linear"](data)), n=6, seed=0)
    draws = (np.random.default_rng([0, job]).integers(len(data), size=len(data)) for job in range(6))
    averages = [average_models(MODELS["linear"](data.iloc[rows])) for rows in draws]
    assert_allclose(resampled.coefficients[averages[0].params.index], [average.params for average in averages])
    shrunk = resampled.shrunk()
    whole = average_models(MODELS["linear"](data))
    assert_allclose(np.diff(shrunk.predict(data)), shrunk.factor * np.diff(whole.predict(data)))
    assert_allclose(resampled.inclusion, np.mean([average.membership.iloc[0] for average in averages], axis=0))


@pytest.mark.parametrize("right", ["a * b * c * d", "(a + b + c + g)^2", "a + a:b + a:b:c + d + b:d"])
def test_the_lattice_has_exactly_the_hierarchical_models(right):
    formula = lm(f"y ~ {right}", frame()).spec.formula
    order = np.random.default_rng(0).permutation(len(formula.terms)).tolist()
    lattice = Lattice(Scope(formula, formula.terms), order)
    masks = (np.arange(2 ** len(order))[:, None] >> np.arange(len(order)) & 1).astype(bool)
    for inner, outer in permutations(range(len(order)), 2):
        if contains(formula.labels[outer], formula.labels[inner]):
            masks = masks[masks[:, inner] | ~masks[:, outer]]
    assert lattice.count(10**6) == len(masks)
    assert sorted(lattice.masks(lattice.codes()).tolist()) == sorted(masks.tolist())


def test_a_scope_past_the_limit_is_refused_and_a_margin_serves():
    data = datasets.make_noise(200, 34, seed=1)
    data["y"] += data.iloc[:, 1:30].sum(axis=1)
    full = lm("y ~ .", data)
    with pytest.raises(ScopeError, match="margin="):
        average_models(full)
    near = near_best(full)
    assert average_models(full, margin=2).n_models == len(near)
    assert "too many models" in str(near)
    with pytest.raises(ScopeError, match="weights are unknown"):
        _ = near.term_weights


def test_bad_requests_are_refused():
    data = frame()
    with pytest.raises(StepselError, match="Akaike weights need"):
        average_models(lm("y ~ a", data), criterion="press")
    with pytest.raises(ScopeError, match="cannot be averaged"):
        average_models(lm("y ~ 0 + g + firm", data))
    with pytest.raises(StepselError, match="AIC has no valid pooled form"):
        average_models(lm("y ~ a", stepsel.Imputations([data, data.assign(a=data.a + data.d / 9)])))
    with pytest.raises(StepselError, match="no meaning for a binomial"):
        relative_importance(glm("yes ~ a", data, "binomial"))


@pytest.mark.parametrize("options", [{"criterion": "cp"}, {"k": 3, "max_size": 4}])
@pytest.mark.parametrize("right", [RIGHT, "0 + a + g + firm"])
def test_term_weights_follow_the_criterion_and_the_largest_size(right, options):
    full = lm(f"y ~ {right}", frame())
    models = [model for model in every_model(full) if model.rank <= options.get("max_size", 99)]
    scale = full.deviance / full.df_resid * ("k" not in options)
    weights = weights_of([stepsel.extract_aic(model, scale=scale, k=options.get("k", 2))[1] for model in models])
    expected = {term: weights @ [term in model.terms for model in models] for term in full.terms}
    assert near_best(full, margin=0.5, **options).term_weights.to_dict() == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", ["logistic", "gamma", "negative binomial", "cox", "ordinal", "multinomial"])
def test_the_batched_search_finds_the_best_of_every_size(kind, seed):
    full = MODELS[kind](frame(seed=seed))
    forced = ["b"] * (seed == 1)
    fits = pd.DataFrame([(model.rank, model.spec.fit.deviance) for model in every_model(full, forced)])
    expected = fits.sort_values([0, 1]).groupby(0).head(2)
    assert_allclose(best_subsets(full, {"lower": forced}, nbest=2).table.iloc[:, [0, 2]], expected, rtol=1e-8)


@pytest.mark.parametrize("right", ["a + b + g + a:b + a:g", "a + b + I(a + b) + d", "0 + a + g + firm"])
def test_shares_are_the_mean_gains_over_the_allowed_orders(right):
    full = lm(f"y ~ {right}", frame(), weights="w")
    rss = {frozenset(model.terms): model.deviance for model in every_model(full)}
    gains = [
        {term: rss[frozenset(order[:at])] - rss[frozenset(order[: at + 1])] for at, term in enumerate(order)}
        for order in permutations(full.terms)
        if not any(contains(first, second) for first, second in combinations(order, 2))
    ]
    result = relative_importance(full)
    assert_allclose(result.shares, pd.DataFrame(gains).mean()[full.terms] / rss[frozenset()])
    assert result.rsquared == pytest.approx(full.rsquared)


def test_each_resample_has_the_shares_of_its_rows():
    data = frame()
    result = relative_importance(lm("y ~ a + b + g", data), n=40, seed=3, level=0.9)
    rows = np.random.default_rng([3, 7]).integers(len(data), size=len(data))
    assert_allclose(result.resamples.iloc[7], relative_importance("y ~ a + b + g", data=data.iloc[rows]).shares)
    assert_allclose(result.table["upper"], np.quantile(result.resamples, 0.95, axis=0))


def test_resamples_draw_clusters_whole():
    data = frame()
    copies = pd.concat([data.assign(row=data.index)] * 3, ignore_index=True)
    clustered = relative_importance(lm("y ~ a + b", copies, cluster="row"), n=5, seed=1)
    assert_allclose(clustered.resamples, relative_importance(lm("y ~ a + b", data), n=5, seed=1).resamples)


def test_plots_draw_the_numbers():
    full = MODELS["linear"](frame())
    average = average_models(full)
    assert [bar.get_width() for bar in average.plot().patches] == sorted(average.importance, reverse=True)
    assert average.plot_weights().get_xlim() == pytest.approx((0, 1))
    assert_allclose(average.plot_coefficients(scale="raw").lines[1].get_xdata(), average.params.iloc[1:])
    shares = relative_importance(full, n=20, seed=0)
    assert sum(bar.get_width() for bar in shares.plot().patches) == pytest.approx(full.rsquared)
    pyplot.close("all")


@pytest.mark.parametrize("option", ["conf_int", "conditional", "exponentiate"])
def test_a_text_is_no_flag_for_the_tidy_table(option):
    average = average_models(lm("rate ~ slim + acpt", datasets.load_highway()))
    with pytest.raises(StepselError, match=option):
        average.tidy(**{option: "no"})
