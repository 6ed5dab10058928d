"""Whatever an option is given, the call either works or raises a StepselError."""

import inspect
from functools import cache, partial
from types import SimpleNamespace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import stepsel as s
from stepsel import StepselError
from stepsel.sklearn import StepwiseSelector

pytestmark = pytest.mark.filterwarnings("ignore::stepsel.StepselWarning")

WRONG = ["3", 2.5, None, [1, 2], -3, float("nan")]
# A refusal of these is about what they hold, such as a term or a column, and need not name them.
DESCRIBED = {"model", "result", "formula", "data", "newdata", "scope", "force", "frames", "corr", "cov", "lambda_"}


@cache
def made():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(60, 3)), columns=["a", "b", "y"]).eval("y = y + a")
    data = data.assign(yes=data.y + data.b**2 > 1, time=rng.exponential(size=60), grade=pd.qcut(data.y, 3))
    linear = s.lm("y ~ a + b", data)
    cox = s.coxph("Surv(time, yes) ~ a + b", data)
    imputations = s.Imputations([data, data.assign(a=data.a + 0.1 * rng.normal(size=60))])
    return SimpleNamespace(
        data=data, linear=linear, cox=cox, search=s.step(linear, trace=False), pooled=s.lm("y ~ a + b", imputations)
    )


def needed(function):
    """Good values for the arguments that have no default, and small ones for those that cost time."""
    m = made()
    usual = {"model": m.linear, "result": m.search, "formula": "y ~ a + b", "data": m.data, "newdata": m.data[:3]}
    usual |= {"term": "a", "path": "model.json", "row": 0, "lambda_": 0.1, "scope": "~ . + time"}
    own = {
        "coxph": {"formula": "Surv(time, yes) ~ a"},
        "polr": {"formula": "grade ~ a"},
        "multinom": {"formula": "grade ~ a"},
        "pca": {"data": m.data},
        "redun": {"data": m.data},
        "cox_zph": {"model": m.cox},
        "step_by_imputation": {"model": m.pooled},
        "compare_selectors": {"selectors": ["Stepwise AIC"]},
    }
    parameters = inspect.signature(function).parameters
    given = {name: usual[name] for name, one in parameters.items() if one.default is one.empty and name in usual}
    given |= {name: 2 for name in ("n", "folds") if name in parameters}
    given |= {name: value for name, value in {"time": 0.5, "newdata": m.data[:3]}.items() if name in parameters}
    return given | own.get(function.__name__, {})


def function_calls(function):
    takes_models = "models" in inspect.signature(function).parameters
    return [(function, partial(function, *[made().linear] * takes_models, **needed(function)))]


def method_calls(outcome):
    methods = (getattr(outcome, name) for name, _ in inspect.getmembers(type(outcome), inspect.isfunction))
    public = [one for one in methods if one.__module__.startswith("stepsel") and not one.__name__.startswith("_")]
    return [(method, partial(method, **needed(method))) for method in public if inspect.ismethod(method)]


def rule_calls(rule):
    return [(rule, lambda **options: s.step(made().linear, criterion=rule(**options)))]


FUNCTIONS = [getattr(s, name) for name in s.__all__ if name.islower() and name != "datasets"]
FUNCTIONS += [s.datasets.load_highway, s.datasets.make_cohort, s.datasets.make_noise]
OUTCOMES = {
    "lm()": lambda m: m.linear,
    "coxph()": lambda m: m.cox,
    "cox_zph()": lambda m: s.cox_zph(m.cox),
    "step()": lambda m: m.search,
    "best_subsets()": lambda m: s.best_subsets(m.linear),
    "lasso()": lambda m: s.lasso(m.linear),
    "average_models()": lambda m: s.average_models(m.linear),
    "bootstrap()": lambda m: s.bootstrap(m.cox, n=3, seed=0),
    "pca()": lambda m: s.pca(m.linear),
    "pcr()": lambda m: s.pcr("y ~ a + b", m.data),
    "vif()": lambda m: s.vif(m.linear),
    "regression_table()": lambda m: s.regression_table(m.linear),
}
CALLS = {function.__name__: partial(function_calls, function) for function in FUNCTIONS}
CALLS |= {name: lambda make=make: method_calls(make(made())) for name, make in OUTCOMES.items()}
CALLS |= {rule.__name__: partial(rule_calls, rule) for rule in (s.PartialF, s.CrossValidation, s.Holdout)}
CALLS["corr"] = lambda: [
    (s.Moments.from_correlation, partial(s.Moments.from_correlation, corr=np.eye(2), nobs=9, names=["a", "b"]))
]
CALLS["StepwiseSelector"] = lambda: [
    (StepwiseSelector, lambda **options: StepwiseSelector(**options).fit(made().data[["a", "b"]], made().data.y))
]


@pytest.mark.parametrize("case", CALLS)
def test_a_wrong_value_is_refused_by_the_name_of_its_option(case, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for path in ("model.json", "3"):
        made().linear.save(path)
    faults = []
    for function, call in CALLS[case]():
        for name, parameter in inspect.signature(function).parameters.items():
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                continue
            for value in (value for value in WRONG if value is not parameter.default):
                try:
                    call(**{name: value})
                except StepselError as error:
                    may_be_names = isinstance(value, str | list)
                    if not (name in str(error) or name in DESCRIBED or may_be_names or "no meaning" in str(error)):
                        faults.append((function.__name__, name, value, error))
                except Exception as error:
                    faults.append((function.__name__, name, value, error))
                plt.close("all")
    assert faults == []


@pytest.mark.parametrize(
    "call",
    [
        lambda m, value: s.pcr("y ~ a + b", m.data, scale=value),
        lambda m, value: s.condition_indices(m.linear, center=value),
        lambda m, value: s.redun(m.linear, tlinear=value),
        lambda m, value: s.regression_table(m.linear, exponentiate=value),
    ],
)
def test_a_flag_that_changes_an_answer_takes_a_numpy_boolean_and_no_text(call):
    assert repr(call(made(), np.False_)) == repr(call(made(), False))
    with pytest.raises(StepselError, match="True, False; got 'no'"):
        call(made(), "no")


def test_an_offset_without_new_rows_is_refused_and_not_ignored():
    with pytest.raises(StepselError, match="offset= goes with newdata"):
        made().linear.predict(offset=1)
