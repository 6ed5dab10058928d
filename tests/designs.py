"""Data and brute-force references that several tests share."""

from itertools import combinations

import numpy as np
import pandas as pd
from hypothesis import strategies as st

HIGHWAY = "~ log(len) + shld + log(adt) + log(trks) + lane + slim + lwid + itg + log(sigs1) + acpt + htype"
SEEDS = st.integers(0, 10**6)


def simple(rows=80, seed=0):
    """y depends on x1, x2 and g; x3 and x4 are noise."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.standard_normal((rows, 4)), columns=["x1", "x2", "x3", "x4"])
    data["g"] = rng.choice(list("abc"), rows)
    data["y"] = 2 * data.x1 - data.x2 + 1.5 * (data.g == "b") + rng.standard_normal(rows)
    return data


def with_outcomes(data, seed=0):
    rng = np.random.default_rng(seed)
    signal = 0.8 * data.x1 - 0.5 * data.x2 + 0.7 * (data.g == "b")
    exposure = rng.uniform(1, 4, len(data))
    return data.assign(
        won=(rng.random(len(data)) < 1 / (1 + np.exp(-signal))).astype(int),
        exposure=exposure,
        count=rng.poisson(exposure * np.exp(signal / 2)),
        amount=rng.gamma(8, np.exp(signal / 4)),
        w=rng.integers(1, 4, len(data)),
    )


def redundant():
    """Adds a square of x1, a sum of x2 and x3, and bands of x2, each with a little noise."""
    data = with_outcomes(simple(90, 7))
    noise = np.random.default_rng(8).standard_normal((3, 90))
    band = pd.cut(data.x2 + 0.2 * noise[2], 3, labels=list("lmn")).astype(str)
    return data.assign(square=data.x1**2 + 0.1 * noise[0], total=data.x2 + data.x3 + 0.2 * noise[1], band=band)


def tangled(seed, rows=None):
    """Return a frame and a hierarchical list of terms: factors, interactions, near and exact collinearity."""
    rng = np.random.default_rng(seed)
    n = rows or int(rng.integers(40, 90))
    x = rng.standard_normal((4, n)) + rng.uniform(0, 2) * rng.standard_normal(n)
    f, g = rng.integers(0, 3, (2, n))
    if rng.random() < 0.3:
        g[(f == 2) & (g == 2)] = 1
    data = pd.DataFrame(x.T, columns=list("abcd")).assign(
        near=x[0] - x[1] + 10.0 ** -rng.integers(1, 6) * rng.standard_normal(n),
        total=x[1] + x[2],
        f=np.array(list("pqr"))[f],
        g=np.array(list("uvw"))[g],
        w=rng.uniform(0.5, 3, n),
        y=rng.normal(0, 0.5, 4) @ x + rng.normal(0, 0.7, (3, 3))[f, g] + rng.standard_normal(n),
    )
    mains = rng.choice(["a", "b", "c", "d", "near", "total", "f", "g"], rng.integers(3, 8), replace=False).tolist()
    pairs = [":".join(pair) for pair in combinations(mains, 2) if not {"near", "total"} & set(pair)]
    return data, mains + rng.permutation(pairs)[: rng.integers(0, 4)].tolist()


def crowded(seed, numeric, factors, products):
    """Return a frame with many weak, correlated effects, and a hierarchical list of terms."""
    rng = np.random.default_rng(seed)
    n = int(rng.choice([150, 400]))
    x = rng.standard_normal((n, numeric))
    x += rng.uniform(0, 0.7) * np.roll(x, 1, axis=1) + rng.uniform(0, 0.5) * rng.standard_normal((n, 1))
    data = pd.DataFrame(x).add_prefix("x")
    y = x @ (rng.normal(0, 0.3, numeric) * (rng.random(numeric) < 0.6)) + rng.standard_normal(n)
    for number in range(factors):
        levels = rng.integers(0, rng.integers(2, 5), n)
        data[f"g{number}"], y = np.array(list("abcd"))[levels], y + rng.normal(0, 0.2, 4)[levels]
    pairs = [":".join(pair) for pair in combinations(data.columns, 2)]
    return data.assign(y=y), [*data.columns, *rng.permutation(pairs)[:products].tolist()]


def formula(terms, response="y"):
    return f"{response} ~ {' + '.join(terms) or 1}"


def hierarchical_subsets(terms, forced=()):
    for size in range(len(terms) + 1):
        for chosen in combinations(terms, size):
            if set(forced) <= set(chosen) and all(set(term.split(":")) <= set(chosen) for term in chosen):
                yield chosen


def term_sets(labels):
    return {frozenset(label.split(":")) for label in labels}
