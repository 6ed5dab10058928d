"""Every family, on every source, through every function. Run it to rewrite the manual's table.

A cell is "yes" if it gives the refit engine's answer on a pandas frame, and "no" if it is refused by name.
Imputations have answers of their own: the refit engine's on them, or what pooling the ordinary fits by hand gives.
"""

import re
import tempfile
import warnings
from functools import cache, partial
from itertools import combinations
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from statsmodels.miscmodels.ordinal_model import OrderedModel

import stepsel as s

PAGE = Path(__file__).parent.parent / "docs" / "what-works.md"
TERMS = ("a", "b", "c")
RIGHT = " + ".join(TERMS)
ROWS = 160


@cache
def frame():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(ROWS, 3)), columns=TERMS)
    signal = 0.8 * data.a + 0.25 * data.b
    data["y"] = signal + rng.normal(size=ROWS)
    data["won"] = (signal + rng.logistic(size=ROWS) > 0).astype(int)
    data["even"] = rng.poisson(np.exp(signal / 2))
    data["count"] = rng.negative_binomial(1, 1 / (1 + np.exp(1 + signal / 2)))
    data["cost"] = rng.gamma(3, np.exp(signal / 2))
    data["time"] = np.ceil(50 * rng.exponential(np.exp(-signal)))
    data["died"] = (rng.random(ROWS) < 0.8).astype(int)
    data["grade"] = np.digitize(signal + rng.logistic(size=ROWS), [-0.7, 0.7])
    return data.assign(fold=np.arange(ROWS) % 3)


def imputed_frames():
    """Three, which differ in a third of the values of b."""
    rng = np.random.default_rng(1)
    return [frame().assign(b=frame().b + (frame().fold == 0) * rng.normal(0, 0.5, ROWS)) for _ in range(3)]


def of_glm(response, family, **options):
    return lambda right, data: s.glm(f"{response} ~ {right}", data, family, **options)


def of_smf_glm(response, family, **options):
    return lambda data: smf.glm(f"{response} ~ {RIGHT}", data, family=family).fit(**options)


FAMILIES = {  # how stepsel fits it, and how statsmodels does
    "linear": (lambda right, d: s.lm(f"y ~ {right}", d), lambda d: smf.ols(f"y ~ {RIGHT}", d).fit()),
    "binomial": (of_glm("won", "binomial"), lambda d: smf.logit(f"won ~ {RIGHT}", d).fit(disp=0)),
    "Poisson": (of_glm("even", "poisson"), lambda d: smf.poisson(f"even ~ {RIGHT}", d).fit(disp=0)),
    "gamma": (
        of_glm("cost", "gamma", link="log"),
        of_smf_glm("cost", sm.families.Gamma(sm.families.links.Log()), use_t=True),
    ),
    "quasi": (of_glm("count", "quasipoisson"), of_smf_glm("count", sm.families.Poisson(), scale="X2", use_t=True)),
    "neg. binomial": (
        of_glm("count", "negative_binomial"),
        lambda d: smf.negativebinomial(f"count ~ {RIGHT}", d).fit(disp=0),
    ),
    "Cox": (
        lambda right, d: s.coxph(f"Surv(time, died) ~ {right}", d),
        lambda d: smf.phreg(f"time ~ {RIGHT}", d, status=d.died.to_numpy(), ties="efron").fit(),
    ),
    "ordinal": (
        lambda right, d: s.polr(f"grade ~ {right}", d),
        lambda d: OrderedModel.from_formula(f"grade ~ 0 + {RIGHT}", d, distr="logit").fit(method="newton", disp=0),
    ),
    "multinomial": (
        lambda right, d: s.multinom(f"grade ~ {right}", d),
        lambda d: smf.mnlogit(f"grade ~ {RIGHT}", d).fit(disp=0),
    ),
}
SOURCES = {
    "pandas": lambda family: FAMILIES[family][0](RIGHT, frame()),
    "Polars": lambda family: FAMILIES[family][0](RIGHT, pl.DataFrame(frame().to_dict("list"))),
    "statsmodels": lambda family: FAMILIES[family][1](frame()),
    "Dask": lambda family: FAMILIES[family][0](RIGHT, dd.from_pandas(frame(), npartitions=2)),
    "Moments": lambda family: FAMILIES[family][0](RIGHT, s.Moments.from_frame(frame())),
    "Imputations": lambda family: FAMILIES[family][0](RIGHT, s.Imputations(imputed_frames())),
}


def search(model, engine, scope=None, **options):
    return s.step(model, scope, engine=engine, trace=False, **options)


def path(criterion, model, engine):
    result = search(model, engine, criterion=criterion, direction="both")
    return [len(result.terms), *result.criterion_values, *result.params]


def first_table(function, model, engine):
    """The deviances in a table of moves. The refit engine has them in a search's first table."""
    start = model if function is s.drop1 else s.update(model, "~ a")
    if engine == "auto":
        table = function(start, RIGHT, test="Chisq")
    else:
        table = search(
            start, engine, RIGHT, steps=1, direction="backward" if function is s.drop1 else "forward", test="Chisq"
        ).tables[0]
    return table.filter(like="Pr(").iloc[:, 0].dropna().sort_values()


def every_model(model):
    """By the refit engine: each model's criterion and its deviance, within the whole scope."""
    subsets = [terms for size in range(len(TERMS) + 1) for terms in combinations(TERMS, size)]
    results = [search(s.update(model, f"~ {' + '.join(terms) or 1}"), "refit", RIGHT, steps=0) for terms in subsets]
    columns = {
        "aic": [r.criterion_values[0] for r in results],
        "deviance": [r.anova["Resid. Dev"].iloc[0] for r in results],
    }
    return pd.DataFrame(columns | {"terms": subsets, "count": list(map(len, subsets))})


def best_subsets(model, engine):
    if engine == "auto":
        return s.best_subsets(model).table.iloc[:, 2]
    return every_model(model).groupby("count")["deviance"].min()


def best_model(model, engine):
    models = engine == "refit" and every_model(model)
    terms = s.best_model(model).terms if engine == "auto" else models["terms"][models["aic"].idxmin()]
    return np.isin(TERMS, terms)


def near_best(model, engine):
    if engine == "auto":
        return s.near_best(model, margin=6).table["delta"]
    values = np.sort(every_model(model)["aic"])
    return values[values < values[0] + 6] - values[0]


def average(model, engine):
    if engine == "auto":
        return s.average_models(model).importance[list(TERMS)]
    models = every_model(model)
    weights = np.exp((models["aic"].min() - models["aic"]) / 2)
    return [weights[[term in terms for terms in models["terms"]]].sum() / weights.sum() for term in TERMS]


def is_pooled(model):
    return hasattr(model, "by_imputation")


def d1_of_b_and_c(models):
    """The F of Li, Raghunathan and Rubin (1991)."""
    names = models[0].params.filter(regex="(^|:)[bc]$").index
    estimates = np.array([one.params[names] for one in models])
    precision = np.linalg.inv(np.mean([one.vcov().loc[names, names] for one in models], axis=0))
    increase = (1 + 1 / len(models)) * np.trace(np.cov(estimates.T) @ precision) / len(names)
    mean = estimates.mean(axis=0)
    return mean @ precision @ mean / (len(names) * (1 + increase))


def anova(model, engine):
    if engine == "auto":
        statistics = ["F", "F value"] if is_pooled(model) else ["Sum of Sq", "Deviance", "LR stat.", "Chisq"]
        return s.anova(s.update(model, "~ a"), model).filter(statistics).iloc[1]
    if is_pooled(model):
        return [d1_of_b_and_c(model.by_imputation)]
    deviances = every_model(model)["deviance"]
    return [deviances.iloc[1] - deviances.iloc[-1]]


def lasso(model, engine):
    """Without a penalty it is the ordinary fit."""
    if engine == "auto":
        return s.lasso(model, lambdas=[0.1, 1e-9], criterion="aic").path.iloc[-1]
    return search(model, engine, steps=0).params


def saved(result):
    with tempfile.TemporaryDirectory() as folder:
        result.save(path := Path(folder, "model.json"))
        return s.load(path).predict(frame().head(4))


def on_result(function):
    def of_search(model, engine):
        options = {"criterion": s.PartialF(p_enter=0.3, p_remove=0.3)} if is_pooled(model) else {"k": 1}
        return function(search(model, engine, **options))

    return of_search


def summary(model, engine):
    if engine == "refit" and is_pooled(model):
        terms = " + ".join(on_result(lambda result: result.terms)(model, engine))
        return np.mean([s.update(one, f"~ {terms}").params for one in model.by_imputation], axis=0)
    return on_result(lambda result: result.summary().coefficients.iloc[:, 0])(model, engine)


SEEDED = {"seed": 0, "progress": False}
FUNCTIONS = {
    "`step` by AIC, AICc, BIC": lambda *given: [
        value for name in ("aic", "aicc", "bic") for value in path(name, *given)
    ],
    "`step` by Cp, adjusted R²": lambda *given: path("cp", *given) + path("adjr2", *given),
    "`step` by PRESS": partial(path, "press"),
    "`step` by `PartialF`": partial(path, s.PartialF()),
    "`step` by cross-validation": partial(path, s.CrossValidation("fold")),
    "`add1`": partial(first_table, s.add1),
    "`drop1`": partial(first_table, s.drop1),
    "`anova`": anova,
    "`best_subsets`": best_subsets,
    "`best_model`": best_model,
    "`near_best`": near_best,
    "`average_models`": average,
    "`lasso`": lasso,
    "`vif`": on_result(lambda result: s.vif(result)["GVIF"]),
    "`summary`": summary,
    "`predict`": on_result(lambda result: result.predict(frame().head(4))),
    "`results`": on_result(lambda result: result.results.params),
    "`regression_table`": on_result(lambda result: s.regression_table(result).estimates["estimate"]),
    "`save`": on_result(saved),
    "`performance`": on_result(s.performance),
    "`performance` on new rows": on_result(lambda result: s.performance(result, frame().head(60))),
    "`choose_size`": on_result(lambda result: s.choose_size(result, folds=2, **SEEDED).table["error"]),
    "`bootstrap`": on_result(lambda result: s.bootstrap(result, n=3, **SEEDED).optimism["test"]),
    "`cross_validate`": on_result(lambda result: s.cross_validate(result, folds=2, **SEEDED).error),
    "`permutation_test`": on_result(lambda result: s.permutation_test(result, n=3, **SEEDED).null),
    "`split_sample`": on_result(lambda result: s.split_sample(result, seed=0).params),
    "`selective_inference`": on_result(lambda result: s.selective_inference(result, progress=False)["pvalue"]),
}
# A refusal must name what stands in the way: the kind of data, or the kind of model.
CAUSES = r"Dask|imputations|summary statistics|(linear|binomial|poisson|gamma|Cox|ordinal|multinomial)\b.* (model|GLM)"


@cache
def expected(family, function, source):
    return FUNCTIONS[function](SOURCES[source](family), "refit")


@cache
def column(family, source):
    """Whether each function works. A wrong answer, or a refusal that names no cause, is an error."""
    works = {}
    reference = source if source == "Imputations" else "pandas"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for name, function in FUNCTIONS.items():
            try:
                ours = function(SOURCES[source](family), "auto")
            except s.StepselError as refusal:
                assert re.search(CAUSES, str(refusal)), f"{name}: {refusal}"
                works[name] = False
            else:
                theirs = expected(family, name, reference)
                assert_allclose(np.asarray(ours, float), np.asarray(theirs, float), 2e-5, 1e-6, err_msg=name)
                works[name] = True
    return works


def tables():
    """One table for each source, but for those whose table an earlier source has already."""
    by_text = {}
    for source in SOURCES:
        columns = {family: works for family in FAMILIES if any((works := column(family, source)).values())}
        lines = [f"| | {' | '.join(columns)} |", "|---" * (len(columns) + 1) + "|"]
        for name in FUNCTIONS:
            lines.append(f"| {name} | {' | '.join('yes' if works[name] else 'no' for works in columns.values())} |")
        by_text.setdefault("\n".join(lines), []).append(source)
    return "\n".join(f"## {', '.join(sources)}\n\n{text}\n" for text, sources in by_text.items())


def documented(family, source):
    """The manual's column; a family that a table lacks is refused throughout."""
    section = next(part for part in PAGE.read_text("utf-8").split("## ")[1:] if source in part.splitlines()[0])
    head, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in section.splitlines() if "|" in line)
    return {row[0]: family in head and row[head.index(family)] == "yes" for row in rows}


if __name__ == "__main__":
    PAGE.write_text(PAGE.read_text("utf-8").partition("## ")[0] + tables(), "utf-8")
