"""Seeded data for the benchmarks."""

import numpy as np
import pandas as pd

from stepsel import datasets

SHAPES = {
    "medium": {"rows": 2000, "columns": 100, "active": 15, "seed": 1, "factors": 5},
    "tall": {"rows": 200_000, "columns": 60, "active": 15, "seed": 2},
    "wide": {"rows": 500, "columns": 2000, "active": 10, "seed": 3},
    "interactions": {"rows": 2000, "columns": 12, "active": 6, "seed": 4, "factors": 2},
    "logistic": {"rows": 20_000, "columns": 40, "active": 12, "seed": 5, "binary": True},
    "subsets40": {"rows": 500, "columns": 40, "active": 12, "seed": 6},
    "subsets50": {"rows": 500, "columns": 50, "active": 15, "seed": 7},
    "large": {"rows": 5000, "columns": 300, "active": 30, "seed": 8},
    "subsets80": {"rows": 500, "columns": 80, "active": 20, "seed": 9},
}
HIGHWAY = "log(rate) ~ log(len) + shld + log(adt) + log(trks) + lane + slim + lwid + itg + log(sigs1) + acpt + htype"


def make(rows, columns, active, seed, factors=0, binary=False, rho=0.5):
    """An AR(1) chain of predictors x1..., six-level factors g1..., and a response y that uses `active` predictors."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((rows, columns))
    for j in range(1, columns):
        x[:, j] = rho * x[:, j - 1] + np.sqrt(1 - rho**2) * x[:, j]
    slopes = rng.uniform(0.2, 1, active) * rng.choice([-1, 1], active) * (0.5 if binary else 1)
    signal = x[:, rng.choice(columns, active, replace=False)] @ slopes
    data = {f"x{j + 1}": x[:, j] for j in range(columns)}
    for j in range(factors):
        level = rng.integers(0, 6, rows)
        data[f"g{j + 1}"] = pd.Categorical.from_codes(level, list("abcdef"))
        if j % 2 == 0:
            signal = signal + rng.normal(0, 0.5, 6)[level]
    if binary:
        data["y"] = (rng.random(rows) < 1 / (1 + np.exp(-signal))).astype(int)
    else:
        data["y"] = signal + 2 * rng.standard_normal(rows)
    return pd.DataFrame(data)


def spectrum(seed):
    """Mixtures of 12 overlapping peaks, read almost without error at 24 wavelengths."""
    rng = np.random.default_rng(seed)
    peaks = np.exp(-50 * (np.linspace(0, 1, 24) - np.linspace(0, 1, 12)[:, None]) ** 2)
    amounts = rng.standard_normal((200, 12))
    data = pd.DataFrame(amounts @ peaks + rng.normal(0, 0.001, (200, 24))).add_prefix("x")
    return data.assign(y=amounts[:, 3] - amounts[:, 8] + rng.normal(0, 0.3, 200))


def load(name, seed_shift=0, **changes):
    if name == "highway":
        highway = datasets.load_highway()
        return highway.assign(sigs1=(highway.sigs * highway.len + 1) / highway.len)
    if name == "spectrum":
        return spectrum(seed_shift)
    shape = SHAPES[name] | changes
    return make(**shape | {"seed": shape["seed"] + seed_shift})
