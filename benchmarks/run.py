"""Times stepsel beside its peers, checks that they choose the same model, and prints the ratios.

uv run python benchmarks/run.py [--only REGEX] [--seed-shift N]
"""

import argparse
import importlib
import os
import re
import statistics
import subprocess
import sys
import time
import tracemalloc
from functools import cache, partial
from pathlib import Path

# The first two would pin an old kernel, for R as well; the last would make every start a cold one.
for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "PYTHONDONTWRITEBYTECODE"):
    os.environ.pop(variable, None)

import workloads  # noqa: E402
from peers import against_r, report, selected, time_python, time_r  # noqa: E402
from workloads import HIGHWAY  # noqa: E402

import stepsel  # noqa: E402
from stepsel import CrossValidation, best_model, best_subsets, datasets, glm, lm  # noqa: E402

step = partial(stepsel.step, trace=False)
FEW = "d[1:200, c(1:5, ncol(d))]"  # enough to warm up a peer that takes seconds


def leaps(method, target, most="10^4"):
    return "leaps", f'columns_of(regsubsets(y ~ ., d, nvmax = {most}, method = "{method}"), SIZE)', target, "d"


def r_step(call, target, warm_up=FEW):
    return "R step", f"terms_of(step({call}, trace = 0))", target, warm_up


def highway(load):
    against_r("highway, backward", load("highway"), lambda d: step(lm(HIGHWAY, d)), r_step(f"lm({HIGHWAY}, d)", 5, "d"))


def medium(load):
    peers = leaps("backward", 2), r_step("lm(y ~ ., d)", 1000)
    against_r("medium, backward", load("medium"), lambda d: step(lm("y ~ .", d)), *peers)


def large(load):
    against_r("large, backward", load("large"), lambda d: step(lm("y ~ .", d)), leaps("backward", 5))


def tall(load):
    data = load("tall")

    def forward(data):
        return step(lm("y ~ 1", data), "all", direction="forward")

    against_r("tall, forward", data, forward, leaps("forward", 8))
    tracemalloc.start()
    selected(forward(data))
    share = tracemalloc.get_traced_memory()[1] / data.memory_usage().sum()
    tracemalloc.stop()
    print(f"| tall, extra memory | {share:.0%} of the data | | | | under 50%{' (short)' * int(share >= 0.5)} | |")


def wide(load):
    def forward(data):
        return step(lm("y ~ 1", data), "all", direction="forward", criterion="bic", steps=20)

    against_r("wide, forward BIC", load("wide"), forward, leaps("forward", 50, 20))


def interactions(load):
    peer = r_step("lm(y ~ ., d), ~ .^2", 20, "d")
    against_r("interactions, both", load("interactions"), lambda d: step(lm("y ~ .", d), "~ .^2"), peer)


def logistic(load):
    peer = r_step("glm(y ~ ., binomial, d)", 50)
    against_r("logistic, backward", load("logistic"), lambda d: step(glm("y ~ .", d, "binomial")), peer)


def folds(load):
    from sklearn.feature_selection import SequentialFeatureSelector
    from sklearn.linear_model import LinearRegression

    data = load("medium").select_dtypes("number")
    rule = CrossValidation(data.index.to_numpy() // 400)  # scikit-learn's five folds
    seconds, terms = time_python(
        lambda: selected(step("y ~ 1", "all", data=data, direction="forward", criterion=rule, steps=15))
    )

    def theirs(count):
        selector = SequentialFeatureSelector(
            LinearRegression(), n_features_to_select=count, scoring="neg_mean_squared_error"
        )
        return selector.fit(data.drop(columns="y"), data.y).get_feature_names_out()

    peer, answer = time_python(partial(theirs, 15), partial(theirs, 1))
    report("medium, 5-fold, 15 steps", seconds, "scikit-learn", peer, 200, set(terms) == set(answer))


def press(load):
    def search(data=load("medium"), **options):  # noqa: B008
        return selected(step("y ~ 1", "all", data=data, criterion="press", **options))

    (seconds, terms), (peer, answer) = (
        time_python(search),
        time_python(partial(search, engine="refit"), partial(search, engine="refit", steps=1), repeats=3),
    )
    report("medium, PRESS", seconds, "refit engine", peer, 200, terms == answer)


@cache
def exhaustive(load, name):
    code = 'sprintf("%.15g", summary(regsubsets(y ~ ., d, nvmax = 100, really.big = TRUE))$rss)'
    return time_r(code, load(name), FEW)


def every_size(load, name, target):
    data = load(name)
    seconds, table = time_python(lambda: best_subsets(lm("y ~ .", data)).table)
    peer, rss = exhaustive(load, name)
    report(
        f"{name}, every size",
        seconds,
        "leaps",
        peer,
        target,
        bool(abs(table["rss"][1:] / list(map(float, rss)) - 1).max() < 1e-7),
    )


def subsets40(load):
    every_size(load, "subsets40", 400)


def subsets50(load):
    every_size(load, "subsets50", 3000)


def subsets80(load):
    data = load("subsets80")
    seconds, _ = time_python(lambda: selected(best_model(lm("y ~ .", data), criterion="bic")))
    report("subsets80, best BIC", seconds, "leaps on subsets40", exhaustive(load, "subsets40")[0], 8, None)


def hard_subsets(load):
    for name, changes in {
        "pure noise": {"active": 0},
        "correlation 0.9": {"rho": 0.9},
        "30 terms, 10 factors": {"columns": 20, "active": 6, "factors": 10},
    }.items():
        data = load("subsets40", **changes)
        seconds, _ = time_python(lambda data=data: best_subsets(lm("y ~ .", data)).table)
        print(f"| every size, {name} | {seconds * 1e3:,.1f} ms | | | | | |")


def spectrum(load):
    every_size(load, "spectrum", 2)


def bootstrap(load):
    data = load("highway")
    seconds, _ = time_python(lambda: stepsel.bootstrap(step(lm(HIGHWAY, data)), seed=0).inclusion)
    once = f"step(lm({HIGHWAY}, d[sample(nrow(d), replace = TRUE), ]), trace = 0)"
    loop = f"for (i in seq_len(if (nrow(d) < 39) 3 else 1000)) {once}"
    report(
        "highway, 1,000 bootstrap searches",
        seconds,
        "R step",
        time_r(f"set.seed(1); {loop}", data, "d[-1, ]")[0],
        50,
        None,
    )


def permutations(_):
    data = datasets.make_noise(100, 99, seed=1)

    def search():
        return step(lm("y ~ 1", data), "all", direction="forward", criterion="bic", steps=10)

    seconds, _ = time_python(lambda: stepsel.permutation_test(search(), seed=0, progress=False))
    once = 'step(lm(y ~ 1, d), reformulate(names(d)[-1]), direction = "forward", k = log(100), steps = 10, trace = 0)'
    peer, _ = time_r(f"set.seed(1); for (i in 1:10) {{ d$y <- sample(d$y); {once} }}", data)
    report("999 permutations, 100 x 99", seconds, "10 R searches", peer, 1, None)


def vif(load):
    from statsmodels.stats.outliers_influence import variance_inflation_factor

    data = load("large")
    seconds, table = time_python(lambda: stepsel.vif("y ~ .", data))
    columns = data.assign(y=1.0).to_numpy()
    peer, answer = time_python(
        lambda: [variance_inflation_factor(columns, j) for j in range(300)],
        lambda: variance_inflation_factor(columns, 0),
    )
    report("large, vif", seconds, "statsmodels", peer, 50, bool(abs(table["GVIF"] / answer - 1).max() < 1e-9))


def redun(load):
    data = load("large", columns=40, rho=0.92).drop(columns="y")
    seconds, dropped = time_python(lambda: stepsel.redun("~ .", data).dropped)
    peer, answer = time_r("Hmisc::redun(~ ., data = d)$Out", data, FEW)
    report("5,000 x 40, redun", seconds, "Hmisc", peer, 20, dropped == answer)


def startup(_):
    search = "step(lm('log(rate) ~ .', datasets.load_highway()), trace=False).params"
    codes = {
        "import pandas, patsy": "import pandas, patsy",
        "start-up": f"from stepsel import datasets, lm, step; {search}",
        "start-up, importing every name": f"from stepsel import *; {search}",
    }
    times = {name: [] for name in codes}
    for _ in range(30):
        for name, code in codes.items():
            start = time.perf_counter()
            subprocess.run([sys.executable, "-c", code], check=True)
            times[name].append(time.perf_counter() - start)
    medians = {name: statistics.median(taken[1:]) for name, taken in times.items()}
    peer = medians.pop("import pandas, patsy")
    for name, ours in medians.items():
        verdict = " (short)" * (ours >= 1.5 * peer)
        print(
            f"| {name} | {ours * 1e3:.0f} ms | import pandas, patsy | {peer * 1e3:.0f} ms | {ours / peer:.2f} as "
            f"long | 1.5{verdict} | |"
        )


JOBS = [highway, medium, large, tall, wide, interactions, logistic, folds, press, subsets40, subsets50, subsets80]
JOBS += [hard_subsets, spectrum, bootstrap, permutations, vif, redun, startup]
for path in sorted(Path(__file__).parent.glob("jobs_*.py")):
    JOBS += importlib.import_module(path.stem).JOBS

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help=", ".join(job.__name__ for job in JOBS))
    parser.add_argument("--seed-shift", type=int, default=0, help="draw other data of the same shapes")
    args = parser.parse_args()
    loader = partial(workloads.load, seed_shift=args.seed_shift)
    print("| Job | stepsel | Peer | Its time | Ratio | Target | Same answer |\n|---|--:|---|--:|--:|---|---|")
    for job in JOBS:
        if re.search(args.only, job.__name__):
            job(loader)
