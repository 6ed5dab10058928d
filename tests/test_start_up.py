"""A first call imports what it needs and no more, and finds every family whatever was imported before."""

import subprocess
import sys

import pandas as pd
import pytest

from stepsel import coxph

HEAVY = ("statsmodels", "scipy", "numba", "matplotlib", "joblib")
FEATURES = tuple(
    f"stepsel.{name}"
    for name in (
        "design.foreign_frames",
        "diagnostics",
        "families.cox",
        "families.glm",
        "fitting.newton",
        "inference",
        "report.plots",
        "saving",
        "search.averaging",
        "search.exact",
        "search.penalised",
        "sources.moments",
        "sources.partitions",
    )
)


def printed_by(code):
    return subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()[-1]


def loaded_by(code, names):
    return printed_by(f"import sys; {code}; print([name for name in {names} if name in sys.modules])")


@pytest.mark.parametrize("model", ["lm('log(rate) ~ .', data)", "'log(rate) ~ .', data=data"])
def test_a_linear_search_loads_no_other_feature(model):
    code = f"from stepsel import datasets, lm, step; data = datasets.load_highway(); step({model}).params"
    assert loaded_by(code, (*HEAVY, *FEATURES, "patsy")) == "[]"


def test_a_formula_of_plain_columns_loads_no_expression_language():
    code = "from stepsel import datasets, lm, step; step(lm('rate ~ .', datasets.load_highway())).params"
    assert loaded_by(code, ("stepsel.design.expression", "stepsel.design.vectors", "patsy")) == "[]"


def test_importing_every_name_loads_no_heavy_library():
    assert loaded_by("from stepsel import *", HEAVY) == "[]"


def test_a_saved_cox_model_opens_where_no_family_has_been_imported(tmp_path):
    data = pd.DataFrame({"time": [1, 2, 3, 4, 5, 6], "died": [1, 1, 0, 1, 1, 0], "x": [3, 1, 2, 5, 0, 1]})
    coxph("Surv(time, died) ~ x", data).save(path := tmp_path / "model.json")
    assert printed_by(f"from stepsel import load; print(load({str(path)!r}).terms)") == "['x']"
