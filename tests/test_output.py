"""HTML, LaTeX, Markdown, tidy frames and plots."""

import pickle
import sys
from html.parser import HTMLParser

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from designs import simple, with_outcomes

import stepsel
from stepsel import MissingExtraError, anova, drop1, glm, lm, step

NASTY = "<script>$a_b$ & 5% | #1"


@pytest.fixture
def data():
    data = with_outcomes(simple()).drop(columns=["exposure", "count", "amount", "w"])
    return data.assign(g=data.g.replace("b", "<img>")).rename(columns={"x1": NASTY})


@pytest.fixture
def result(data):
    return step(lm("y ~ . - won", data), trace=False)


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(html)

    def handle_starttag(self, tag, _):
        self.tags.append(tag)

    def handle_data(self, text):
        self.texts.append(text)


SHOWN = {
    "result": lambda r: r,
    "model": lambda r: r.model,
    "summary": lambda r: r.summary(),
    "anova": anova,
    "subsets": lambda r: stepsel.best_subsets(r.start),
    "near_best": lambda r: stepsel.near_best(r.start),
    "gap": lambda r: r.gap(),
    "vif": stepsel.vif,
    "collinearity": stepsel.collinearity,
    "condition_indices": stepsel.condition_indices,
    "redun": stepsel.redun,
    "bootstrap": lambda r: stepsel.bootstrap(r, n=10, seed=0),
    "split": lambda r: stepsel.split_sample(r, seed=0),
    "selective": stepsel.selective_inference,
}


@pytest.mark.parametrize("make", SHOWN.values(), ids=SHOWN)
def test_names_stay_text_in_html(result, make):
    parsed = Parsed(make(result)._repr_html_())
    assert set(parsed.tags) <= {"div", "pre", "table", "thead", "tbody", "tr", "th", "td", "details", "summary"}
    assert NASTY in "".join(parsed.texts)


def test_the_trace_folds_by_step(result):
    assert Parsed(result._repr_html_()).tags.count("details") == 1 + len(result.anova)


def test_latex_and_markdown_escape_names_and_keep_the_printed_digits(result):
    table = drop1(result, test="F")
    printed = next(line for line in str(table).splitlines() if line.startswith("x2")).split()[:-1]
    assert " & ".join(printed).replace("<", r"\textless{}").replace(r"{} & ", "{} ") + r" \\" in table.to_latex()
    assert r"\textless{}script\textgreater{}\$a\_b\$ \& 5\% \textbar{} \#1" in table.to_latex()
    assert r"\<script\>\$a\_b\$ \& 5% \| #1" in table.to_markdown()
    assert f"| {' | '.join(printed[:5])} |" in table.to_markdown()


def test_a_table_is_a_data_frame_that_survives_pickling(result):
    table = anova(result)
    assert isinstance(table, pd.DataFrame) and type(table.head(2)) is pd.DataFrame
    assert str(pickle.loads(pickle.dumps(table))) == str(table)


def test_tidy_and_glance_have_brooms_columns_and_statsmodels_numbers():
    ours, theirs = lm("y ~ x1 + x2", simple()), smf.ols("y ~ x1 + x2", simple()).fit()
    tidy = ours.tidy(conf_int=True)
    assert list(tidy) == ["term", "estimate", "std.error", "statistic", "p.value", "conf.low", "conf.high"]
    np.testing.assert_allclose(
        tidy.iloc[:, 1:],
        np.column_stack([theirs.params, theirs.bse, theirs.tvalues, theirs.pvalues, theirs.conf_int()]),
    )
    expected = {"r.squared": theirs.rsquared, "adj.r.squared": theirs.rsquared_adj, "sigma": theirs.scale**0.5}
    expected |= {"statistic": theirs.fvalue, "p.value": theirs.f_pvalue, "df": 2, "logLik": theirs.llf}
    expected |= {"AIC": theirs.aic + 2, "BIC": theirs.bic + np.log(80), "deviance": theirs.ssr}
    assert ours.glance().iloc[0].to_dict() == pytest.approx(expected | {"df.residual": 77, "nobs": 80})


PLOTS = {
    "path": lambda r: r.plot,
    "coefficients": lambda r: r.plot_coefficients,
    "by size": lambda r: stepsel.best_subsets(r.start, nbest=2).plot,
    "inclusion grid": lambda r: stepsel.best_subsets(r.start).plot_inclusion,
    "heat map": lambda r: stepsel.correlations(r).plot,
    "vif": lambda r: stepsel.vif(r).plot,
    "scree": lambda r: stepsel.pca(r.update("~ . - g")).plot_scree,
    "loadings": lambda r: stepsel.pca(r.update("~ . - g")).plot_loadings,
    "pcr": lambda r: stepsel.pcr("y ~ .", simple()).plot,
    "permutation": lambda r: stepsel.permutation_test(r, n=9, seed=0).plot,
    "inclusion": lambda r: stepsel.bootstrap(r, n=9, seed=0).plot,
    "spread": lambda r: stepsel.bootstrap(r, n=9, seed=0).plot_coefficients,
    "folds": lambda r: stepsel.cross_validate(r, folds=3, seed=0).plot,
    "split": lambda r: stepsel.split_sample(r, seed=0).plot,
    "selective": lambda r: stepsel.selective_inference(r).plot,
}


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.mark.parametrize("find", PLOTS.values(), ids=PLOTS)
def test_a_plot_draws_on_the_axes_given_and_returns_them(result, find):
    figure, ax = plt.subplots()
    assert find(result)(ax=ax) is ax and ax.has_data()
    figure.canvas.draw()


def test_the_path_plot_shows_the_criterion_and_the_moves(result):
    ax = result.plot()
    assert ax.lines[0].get_ydata().tolist() == result.anova["AIC"].tolist()
    assert [label.get_text() for label in ax.get_xticklabels()][1:] == result.anova["Step"].tolist()[1:]


def test_residual_plots_show_statsmodels_influence_measures(data):
    model = lm("y ~ x2 + g", data)
    influence = smf.ols("y ~ x2 + g", data).fit().get_influence()
    points = model.plot_diagnostics()[1, 1].lines[0].get_xydata()
    np.testing.assert_allclose(points.T, [influence.hat_matrix_diag, influence.resid_studentized_internal])
    assert all(ax.has_data() for ax in glm("won ~ x2", data, "binomial").plot_diagnostics(plt.gca()).flat)
    assert stepsel.correlations(model).plot_scatter().shape == (3, 3)


def test_a_missing_extra_gives_the_install_command(result, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(MissingExtraError, match=r'pip install "\.\[plot\]"'):
        result.plot()
