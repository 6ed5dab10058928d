"""Tables for papers, forest plots and effect plots."""

import pickle
from html.parser import HTMLParser
from itertools import pairwise

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import stepsel
from stepsel import FitWarning, StepselError, coxph, glm, lm, multinom, polr, regression_table, step, univariable_table

NASTY = "<script>$a_b$ & 5% | #1"


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"age": rng.normal(50, 10, 200), "noise": rng.normal(size=200)})
    frame["g"] = rng.choice(["a", "b", "c"], 200, p=[0.2, 0.5, 0.3])
    frame["h"] = rng.choice(["no", "yes"], 200)
    frame["exposure"] = rng.uniform(1, 2, 200)
    signal = (frame.age - 50) / 10 + (frame.g == "c")
    frame["y"] = signal + rng.normal(size=200)
    frame["won"] = (signal + rng.logistic(size=200) > 0).astype(int)
    frame["count"] = rng.negative_binomial(3, 3 / (3 + np.exp(signal / 2)))
    frame["grade"] = np.digitize(frame.y, [-0.5, 1])
    return frame.assign(time=np.exp(-frame.y), event=rng.random(200) < 0.7, site=np.arange(200) % 20)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def imputed(data):
    return stepsel.Imputations([data, data.assign(age=data.age.mask(data.index < 20, 50))])


KINDS = {
    "linear": ("Estimate", lambda right, data: lm(f"y ~ {right}", data)),
    "absorbed": ("Estimate", lambda right, data: lm(f"y ~ {right} | site", data, cluster="site")),
    "logistic": ("Odds ratio", lambda right, data: glm(f"won ~ {right}", data, "binomial")),
    "probit": ("Estimate", lambda right, data: glm(f"won ~ {right}", data, "binomial", link="probit")),
    "quasi": ("Rate ratio", lambda right, data: glm(f"count ~ {right}", data, "quasipoisson", offset="log(exposure)")),
    "theta": ("Rate ratio", lambda right, data: glm(f"count ~ {right}", data, "negative_binomial")),
    "cox": ("Hazard ratio", lambda right, data: coxph(f"Surv(time, event) ~ {right} + strata(h)", data)),
    "ordinal": ("Odds ratio", lambda right, data: polr(f"grade ~ {right}", data)),
    "classes": ("Relative risk ratio", lambda right, data: multinom(f"grade ~ {right}", data)),
    "pooled": ("Odds ratio", lambda right, data: glm(f"won ~ {right}", imputed(data), "binomial")),
}


@pytest.mark.parametrize(("scale", "fit"), KINDS.values(), ids=KINDS)
def test_the_clinical_table_has_the_numbers_of_separate_fits(data, scale, fit):
    result = step(fit("age + g + noise", data), trace=False)
    table = univariable_table(result)
    assert scale in table.columns.get_level_values(1) and "ignore the selection" in str(table)
    numbers = table.estimates.query("not reference")
    assert set(numbers.term[numbers.model.str.startswith("Multi")]) == set(result.terms)
    assert set(numbers.term) == {"age", "g", "noise"}
    for name, model, term in ("Uni", fit("g", data), "g"), ("Uni", fit("age", data), "age"), ("Multi", result, "g"):
        tidy = model.tidy(conf_int=True, exponentiate=scale != "Estimate")
        tidy = tidy[tidy.term.str.contains(rf"\b{term}\b")]
        ours = numbers[numbers.model.str.startswith(name) & (numbers.term == term)]
        columns = ["estimate", "conf.low", "conf.high", "p.value"]
        np.testing.assert_allclose(ours[columns], tidy[columns], rtol=1e-4)
    assert table.plot().has_data()


@pytest.mark.parametrize("fit", [fit for _, fit in KINDS.values()], ids=KINDS)
def test_every_family_draws_its_forest_and_its_effects(data, fit):
    model = fit("rcs(noise, 3) + age * g", data)
    labels = [label.get_text() for label in model.plot_forest().get_yticklabels()]
    assert labels[0].removesuffix(" (a curve)") == "rcs(noise, 3)"
    assert labels[1:9] == ["age", "g", "a", "b", "c", "age × g", "b", "c"]
    panels = model.plot_effects().ravel()
    assert [panel.get_xlabel() for panel in panels[:2]] == ["noise", "age"]
    assert len(panels[1].get_legend().get_texts()) == 3


def test_models_line_up_by_term_and_level_however_they_were_written(data):
    theirs = smf.ols("y ~ h * g", data).fit()
    table = regression_table({"one": lm("y ~ g * h", data), "two": theirs, "three": lm("y ~ g - 1", data)}, digits=4)
    assert table["one"].equals(table["two"])
    assert table.loc[("g × h", "c × yes"), ("one", "Estimate")] == f"{theirs.params['h[T.yes]:g[T.c]']:.4f}"
    means = data.groupby("g").y.mean()
    assert table.loc["g", ("three", "Estimate")].tolist() == ["", *(f"{mean:.4f}" for mean in means)]
    assert table.loc[("g", "a"), ("one", "Estimate")] == "ref."
    assert table.loc[("R²", ""), ("two", "Estimate")] == f"{theirs.rsquared:.3f}"


def test_a_reference_level_stays_in_its_place(data):
    column = regression_table(lm("y ~ C(g, Treatment('b'))", data), digits=3, intercept=False).iloc[1:4, 0]
    means = data.groupby("g").y.mean()
    assert column.tolist() == [f"{means.a - means.b:.3f}", "ref.", f"{means.c - means.b:.3f}"]


def test_per_gives_the_estimates_of_a_rescaled_column(data):
    for per, unit in ({"age": 10}, 10), ("sd", data.age.std()):
        ours = regression_table(glm("won ~ age * h", data, "binomial"), per=per).estimates
        rescaled = regression_table(glm("won ~ age * h", data.assign(age=data.age / unit), "binomial")).estimates
        np.testing.assert_allclose(ours.iloc[:, 3:8], rescaled.iloc[:, 3:8], rtol=1e-5)
        assert ours.term[0] == f"age (per {unit:.3g})"


def test_a_small_estimate_gets_the_decimals_that_it_needs(data):
    model = lm("y ~ age", data.assign(age=data.age * 1e4))
    assert float(regression_table(model).loc["age"].iloc[0, 0]) == pytest.approx(model.params["age"], rel=0.1)
    assert "| age | 0.0 | 0.0, 0.0 |" in regression_table(model).to_markdown(digits=1)


def test_aliased_and_infinite_estimates_are_named_as_such(data):
    with pytest.warns(FitWarning, match="separated"):
        model = glm("won ~ age + I(-age) + g", data.assign(won=data.won * (data.g != "b")), "binomial")
    table = regression_table(model)
    assert table.loc["I(-age)"].iloc[0, 0] == "aliased"
    assert table.estimates.query("level == 'b'")[["estimate", "conf.low"]].to_numpy().tolist() == [[0, 0]]
    assert "separated" in str(table) and model.plot_forest().get_xlim()[0] > 1e-4


def test_more_candidates_and_counts_of_cases(data):
    table = univariable_table(polr("grade ~ age", data, weights=data.site + 1), "~ g")
    assert table.loc["g", ("", "n")].tolist()[1:] == (data.site + 1).groupby(data.g).sum().astype(str).tolist()
    assert table.estimates.groupby("model").term.agg(set).tolist() == [{"age"}, {"age", "g"}]


def test_users_text_stays_text_in_every_format(data):
    frame = data.assign(g=data.g.replace("b", "<img>--≥β")).rename(columns={"age": NASTY})
    table = regression_table({"<b>_1": step(lm(f"y ~ `{NASTY}` + g", frame), trace=False), "two": lm("y ~ g", frame)})
    tags, texts = set(), []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, _: tags.add(tag)
    parser.handle_data = texts.append
    parser.feed(table.to_html())
    assert tags == {"table", "thead", "tbody", "tr", "th", "td", "pre"} and {NASTY, "<img>--≥β", "<b>_1"} <= set(texts)
    latex = table.to_latex(caption="100% & more")
    assert r"\textless{}script\textgreater{}\$a\_b\$ \& 5\% \textbar{} \#1 &" in latex
    assert r"\quad \textless{}img\textgreater{}-{}-$\geq$$\beta$ &" in latex and r"100\% \& more" in latex
    assert latex.count(r"\textless{}b\textgreater{}\_1") == 2  # over its column and in a note
    assert "<" not in table.to_markdown().replace(r"\<", "")
    assert {line.replace(r"\|", "").count("|") for line in table.to_markdown().split("\n\n")[0].splitlines()} == {8}
    assert NASTY in str(table) and str(pickle.loads(pickle.dumps(table))) == str(table)
    table.plot().figure.canvas.draw()


def test_a_forest_plot_draws_the_limits_on_a_log_axis(data):
    model = glm("won ~ age + noise", data, "binomial")
    ax = model.plot_forest(level=0.9)
    ends = np.array(ax.collections[0].get_segments())[:, :, 0]
    np.testing.assert_allclose(ends, np.exp(model.conf_int(level=0.9, method="profile")[1:]))
    assert ax.get_xscale() == "log" and ax.get_xlabel() == "Odds ratio (90% CI)"


def test_an_effect_is_statsmodels_prediction_at_typical_values(data):
    formula = "won ~ age * h + I(age ** 2) + g + noise"
    effect = glm(formula, data, "binomial").effect("age:h", level=0.9)
    rows = effect.assign(g="b", noise=data.noise.quantile(0.5, interpolation="lower"))
    theirs = smf.logit(formula, data).fit(disp=False).get_prediction(rows).summary_frame(alpha=0.1)
    np.testing.assert_allclose(effect[["fit", "lwr", "upr"]], theirs[["predicted", "ci_lower", "ci_upper"]], rtol=1e-6)
    assert (effect.age.min(), effect.age.max(), set(effect.h)) == (data.age.min(), data.age.max(), {"no", "yes"})


def test_effects_take_dates_booleans_categories_and_numbers_made_factors(data):
    frame = data.assign(day=pd.Timestamp("2020-01-01") + pd.to_timedelta(data.index, "D"), flag=data.h == "yes")
    frame["g"] = pd.Categorical(data.g, ["c", "unused", "a", "b"])
    model = lm("y ~ day * g + flag + factor(site) + cut(age, 3) + I(noise / exposure)", frame.convert_dtypes())
    assert model.effect("g").g.tolist() == ["c", "a", "b"]
    assert model.effect("factor(site)").site.tolist() == list(range(20))
    assert model.effect("age").fit.round(9).nunique() == 3
    held = model.effect("flag", at={"site": [3, 4]})
    assert held.fit[1] - held.fit[0] == pytest.approx(model.params["flag[T.True]"]) and len(held) == 4
    model.plot_effects()[0, 0].figure.canvas.draw()


def test_bad_requests_name_their_cause(data):
    model = lm("y ~ age + g", data)
    requests = {
        "at least one model": regression_table,
        "no term 'agee'. Did you mean 'age'": lambda: regression_table(model, terms=["agee"]),
        "numeric variables are age": lambda: regression_table(model, per={"g": 2}),
        "holds many models": lambda: regression_table(stepsel.best_subsets(model)),
        "digits": lambda: regression_table(model, digits=-1),
        "measures must be one of": lambda: regression_table(model, measures=["aic"]),
        "cannot share an axis": regression_table(model, glm("won ~ age", data, "binomial")).plot,
        "no column named 'noise'": lambda: model.effect("noise"),
        "has the level 'z'": lambda: model.plot_effects(at={"g": "z"}),
        "label cannot hold": lambda: regression_table(model).to_latex(label="a}"),
    }
    for words, request in requests.items():
        with pytest.raises(StepselError, match=words):
            request()


CROWDED = {
    "forest": lambda result: result.start.plot_forest(),
    "path": lambda result: result.plot(),
    "coefficients": lambda result: result.plot_coefficients(),
    "vif": lambda result: stepsel.vif(result.start).plot(),
    "correlations": lambda result: stepsel.correlations(result.start).plot(),
}


@pytest.mark.parametrize("draw", CROWDED.values(), ids=CROWDED)
def test_with_80_long_names_no_label_is_clipped_or_overprinted(draw):
    noise = stepsel.datasets.make_noise(200, 80, seed=0)
    noise.columns = ["y", *(f"Above_Ground_Living_Area_{place}_In_Square_Feet_Finished" for place in range(80))]
    ax = draw(step(lm("y ~ .", noise), trace=False))
    ax.figure.draw_without_rendering()
    legend = ax.get_legend()
    for texts in ax.get_xticklabels(), ax.get_yticklabels(), legend.get_texts() if legend else []:
        names = [text for text in texts if "Above" in text.get_text()]
        boxes = [text.get_window_extent() for text in names]
        assert len({text.get_text() for text in names}) == len(names)
        assert not any(one.overlaps(other) for one, other in pairwise(boxes))
        assert all(ax.figure.bbox.contains(*corner) for box in boxes for corner in box.corners())
    assert max(len(ax.get_xticks()), len(ax.get_yticks())) > 40


@pytest.mark.filterwarnings("error")
def test_a_ratio_that_overflows_is_printed_as_infinite():
    rng = np.random.default_rng(0)
    x = rng.normal(size=100)
    tiny = pd.DataFrame({"x": x * 1e-8, "won": x + rng.logistic(size=100) > 0})
    assert "Inf, Inf" in str(regression_table(glm("won ~ x", tiny, "binomial")))


def test_a_standard_deviation_is_the_same_whether_a_factor_is_absorbed_or_a_term(highway):
    absorbed = lm("rate ~ slim | htype", highway)
    (estimate,) = regression_table(absorbed, per="sd").estimates["estimate"]
    assert estimate == pytest.approx(lm("rate ~ slim + htype", highway).params["slim"] * highway.slim.std())
