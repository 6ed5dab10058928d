"""The simulations behind docs/inference.md: uv run python scripts/simulate_inference.py

With --check it fails if a rate is further from its nominal value than chance allows, which CI runs on fewer data sets.
"""

import argparse
import sys
import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import stats

from stepsel import StepselWarning, datasets, lm, permutation_test, selective_inference, split_sample, step

UPPER = "y ~ x1 + x2 + x3 + x4 + x5 + x6 + g"
DIRECTIONS = ("forward", "backward", "both")


def noise_run(seed):
    """Forward BIC over 99 useless predictors."""
    data = datasets.make_noise(100, 99, seed=seed)
    result = step(lm("y ~ 1", data), "all", direction="forward", criterion="bic", steps=10, trace=False)
    naive = result.glance()["p.value"].item()
    return not result.terms, naive <= 0.05, permutation_test(result, n=99, seed=seed, progress=False).pvalue <= 0.05


def design(seed, signal):
    """100 rows; six predictors, neighbours correlated at 0.5; a three-level factor; errors with sd 1."""
    rng = np.random.default_rng(seed)
    x = rng.multivariate_normal(
        np.zeros(6), 0.5 ** np.abs(np.subtract.outer(range(6), range(6))), 100, method="cholesky"
    )
    data = pd.DataFrame(x, columns=[f"x{j}" for j in range(1, 7)]).assign(
        g=rng.permutation(np.resize(list("abc"), 100))
    )
    mean = signal * (0.35 * data.x1 - 0.3 * data.x4 + 0.5 * (data.g == "b"))
    return data.assign(mean=mean, y=mean + rng.standard_normal(100))


def search(data, direction):
    return step(lm(UPPER if direction == "backward" else "y ~ 1", data), UPPER, direction=direction, trace=False)


def inference_run(seed, direction, signal):
    """One row for each selected term and method. Targets are the true mean's projection on the selected terms."""
    warnings.simplefilter("ignore", StepselWarning)
    result, rows = search(design(seed, signal), direction), []
    for known, sigma in (("known", 1), ("estimated", None)):
        split = split_sample(result, seed=seed, sigma=sigma)
        table = selective_inference(result, sigma=sigma, progress=False)
        naive = table[["naive_pvalue", "naive_lower", "naive_upper"]].set_axis(["pvalue", "lower", "upper"], axis=1)
        numeric = split.table.filter(regex=r"^x\d", axis=0)
        for method, found, model in (("selective", table, result), ("split", numeric, split), ("naive", naive, result)):
            targets = model.update("mean ~ .").params if signal else 0 * model.params
            for term, row in found.iterrows():
                covers = row.lower <= targets[term] <= row.upper if term != "g" else np.nan
                rows.append((seed, direction, method, known, term, row.pvalue, covers, row.upper - row.lower))
    return rows


def rejection_sample(direction, draws):
    """Redraw the response along a term's direction, under its null, and keep the draws that select the same model."""
    data, rng = design(3, 0.5), np.random.default_rng(0)
    result = search(data, direction)
    table, rows = selective_inference(result, sigma=1), []
    for term in result.terms:
        others = result.update(f"~ . - {term}").formula.partition("~")[2]
        own = pd.get_dummies(data[[term]], drop_first=True, dtype=float)
        basis = np.linalg.qr(np.column_stack([lm(f"own ~ {others}", data.assign(own=own[c])).resid for c in own]))[0]
        observed = np.linalg.norm(effects := basis.T @ data.y)
        unit = basis @ effects / observed
        sizes = np.sqrt(rng.chisquare(2, draws)) if term == "g" else rng.standard_normal(draws)
        is_same = [
            set(search(data.assign(y=data.y + (s - observed) * unit), direction).terms) == set(result.terms)
            for s in sizes
        ]
        above = np.mean(sizes[is_same] > observed)
        error = np.sqrt(above * (1 - above) / sum(is_same)) * (1 if term == "g" else 2)
        rows.append(
            (direction, term, table.loc[term, "pvalue"], above if term == "g" else 2 * min(above, 1 - above), error)
        )
    return rows


def summarise(null, signal, count):
    keys = ["sigma", "method", "direction"]
    # One term from each data set, so that the p-values are independent.
    one_each = null.sample(frac=1, random_state=0).drop_duplicates([*keys, "seed"]).groupby(keys)["pvalue"]
    found = signal[signal.term.isin(["x1", "x4"])].assign(found=lambda rows: rows.pvalue <= 0.05)
    intervals = signal.dropna(subset="covers").astype({"covers": float}).groupby(keys)
    columns = {
        "null: rejected at 5%": null.groupby(keys)["pvalue"].agg(lambda p: np.mean(p <= 0.05)),
        "null: KS p": one_each.agg(lambda p: stats.kstest(p, "uniform").pvalue),
        "coverage": intervals["covers"].mean(),
        "power": found.groupby(keys)["found"].sum() / (2 * count),
        "median length": intervals["length"].median(),
        "infinite": intervals["length"].agg(lambda lengths: np.isinf(lengths).mean()),
    }
    return pd.DataFrame(columns).sort_index(ascending=[False, True, True])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-sets", type=int, default=1000)
    parser.add_argument("--check", action="store_true")
    args = parser.parse_args()
    count, run = args.data_sets, Parallel(n_jobs=-1)
    empty, naive, permuted = np.mean(run(delayed(noise_run)(seed) for seed in range(count)), axis=0)
    print(f"Pure noise: {empty:.1%} end empty; the naive F rejects in {naive:.1%}, permutation in {permuted:.1%}\n")
    names = ["seed", "direction", "method", "sigma", "term", "pvalue", "covers", "length"]
    tables = []
    for signal in (0, 1):
        jobs = (
            delayed(inference_run)(seed + 10**6 * at, one, signal)
            for at, one in enumerate(DIRECTIONS)
            for seed in range(count)
        )
        tables.append(pd.DataFrame([row for rows in run(jobs) for row in rows], columns=names))
    summary = summarise(*tables, count)
    print(summary.round(3).to_string())
    factor = tables[0].query("method == 'selective' and sigma == 'known' and term == 'g'")["pvalue"]
    print(
        f"\nThe factor alone, under the null: {len(factor)} p-values, KS p {stats.kstest(factor, 'uniform').pvalue:.3f}"
    )
    sampled = [row for rows in run(delayed(rejection_sample)(one, 6 * count) for one in DIRECTIONS) for row in rows]
    sampled = pd.DataFrame(sampled, columns=["direction", "term", "selective p", "rejection sampling", "its error"])
    print(f"\n{sampled.round(4).to_string(index=False)}")
    valid, slack = summary.loc["known"].drop("naive"), 3 * np.sqrt(0.05 * 0.95 / count)
    holds = abs(permuted - 0.05) < slack and (abs(valid["coverage"] - 0.95) < slack).all()
    return args.check and not (holds and naive > 0.5 and (valid["null: KS p"] > 0.001).all())


if __name__ == "__main__":
    sys.exit(main())
