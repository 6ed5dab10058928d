"""The published figures of the teaching examples."""

import math
import subprocess
import sys

import pandas as pd
import pytest
from designs import HIGHWAY

from stepsel import PartialF, anova, datasets, extract_aic, lm, press, step, step_from_both_ends

SAT = "sat ~ takers + income + public + expend + years + rank"
# Hald's cement data (Woods, Steinour and Starke 1932)
CEMENT = {
    "x1": [7, 1, 11, 11, 7, 11, 3, 1, 2, 21, 1, 11, 10],
    "x2": [26, 29, 56, 31, 52, 55, 71, 31, 54, 47, 40, 66, 68],
    "x3": [6, 15, 8, 8, 6, 9, 17, 22, 18, 4, 23, 9, 8],
    "x4": [60, 52, 20, 47, 33, 22, 6, 44, 22, 26, 34, 12, 12],
    "y": [78.5, 74.3, 104.3, 87.6, 95.9, 109.2, 102.7, 72.5, 93.1, 115.9, 83.8, 113.3, 109.4],
}


@pytest.fixture
def third_edition():
    data = datasets.load_highway(edition=3)
    small = lm("log2(Rate) ~ log2(Len) + log2(Trks) + Slim + Shld + Acpt", data)
    return small, small.update("~ . + log2(ADT) + log2((Sigs * Len + 1) / Len) + Lane + Itg + Lwid + Hwy")


def figures(model):
    edf, aic = extract_aic(model)
    return round(model.deviance, 4), edf, round(aic, 5), round(extract_aic(model, k=math.log(39))[1], 5)


def test_third_edition_full_model(third_edition):
    full = third_edition[1]
    assert figures(full) == (3.5370, 14, -65.61145, -42.32159)
    assert (round(full.rsquared, 3), round(press(full), 5)) == (0.791, 11.27222)


def test_third_edition_small_model(third_edition):
    assert figures(third_edition[0]) == (5.0159, 6, -67.98662, -58.00525)
    assert round(press(third_edition[0]), 6) == 7.688042


def test_third_edition_comparison(third_edition):
    assert anova(*third_edition).iloc[1][["F", "Pr(>F)"]].round(4).tolist() == [1.3067, 0.2852]


def test_highway_searches_from_the_two_ends_do_not_meet(highway):
    ends = step_from_both_ends(lm("log(rate) ~ log(len)", highway), HIGHWAY)
    assert [round(extract_aic(end)[1], 2) for end in (ends.from_smallest, ends.from_largest)] == [-97.53, -103.30]
    assert "do not meet" in str(ends)


def test_sat_backward(sat):
    model = lm(SAT, sat, subset='state != "Alaska"')
    result = step(model, trace=False)
    assert result.anova["Step"].tolist() == ["", "- takers", "- public"]
    assert round(result.anova["AIC"].iloc[-1], 2) == 313.44
    assert round(step(model, k=math.log(49), trace=False).anova["AIC"].iloc[-1], 2) == 322.90


def test_sat_from_nothing_meets_backward(sat):
    ends = step_from_both_ends(lm(SAT, sat, subset='state != "Alaska"'))
    assert ends.from_smallest.terms == ["rank", "expend", "years", "income"]
    assert ends.meet


@pytest.mark.parametrize(("p_enter", "terms"), [(0.05, ["x4", "x1"]), (0.06, ["x1", "x2"])])
def test_cement_depends_on_p_to_enter(p_enter, terms):
    result = step("y ~ 1", "all", data=pd.DataFrame(CEMENT), criterion=PartialF(p_enter=p_enter), trace=False)
    assert result.terms == terms


def test_the_module_runs_the_highway_example():
    printed = subprocess.check_output([sys.executable, "-m", "stepsel"], text=True)
    assert "Step:  AIC=-97.53" in printed and "Step:  AIC=-103.3\n" in printed
