"""A first call imports what it needs and no more, and finds every family whatever was imported before."""

import pickle
import subprocess
import sys

import pandas as pd
import pytest

from stepsel import coxph, datasets, lm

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


WHILE_PATSY_LOADS = """
import pickle, sys, threading
from stepsel import datasets, lm
data = datasets.load_highway()
lm("rate ~ log(len)", data).params
other = threading.Thread(target=lambda: {job})
def pause(event, arguments):
    if event == "import" and arguments[0] == "patsy.highlevel" and other.ident is None:
        before = set(sys.modules)
        other.start()
        other.join(0.5)
        print([name for name in set(sys.modules) - before if name.startswith("patsy")])
sys.addaudithook(pause)
import patsy
other.join()
"""


@pytest.mark.parametrize(
    "job",
    [
        "lm('rate ~ center(len)', data).params",
        "pickle.dumps(lm('rate ~ np.log(len)', data))",
        "pickle.loads({pickled})",
        "__import__('stepsel.saving.saved_variables')",
        "__import__('stepsel.fitting.from_statsmodels')",
    ],
)
def test_a_thread_waits_while_another_imports_patsy(job, tmp_path):
    """If it went on to one of patsy's modules, the two would import them in different orders, and could deadlock."""
    (path := tmp_path / "model").write_bytes(
        pickle.dumps(lm("rate ~ C(lane, Sum()) + center(len)", datasets.load_highway()))
    )
    job = job.format(pickled=f"open({str(path)!r}, 'rb').read()")
    assert printed_by(WHILE_PATSY_LOADS.format(job=job)) == "[]"
