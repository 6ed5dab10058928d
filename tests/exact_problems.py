"""Ill-conditioned regressions, and their answers in exact rational arithmetic."""

import math
from fractions import Fraction

import numpy as np
import pandas as pd
import statsmodels.api as sm


def problems():
    """Each frame's last column is the response."""
    rng = np.random.default_rng(0)
    longley = sm.datasets.longley.load_pandas()
    x, noise = rng.uniform(1, 3, 60), rng.standard_normal((60, 4))
    tall = rng.standard_normal((3000, 6)) + 8 * rng.standard_normal((3000, 1))
    made = {
        "Longley": np.column_stack([longley.exog, longley.endog]),
        "degree-8 polynomial": np.column_stack(
            [*(x**power for power in range(1, 9)), np.sin(3 * x) + 0.01 * noise[:, 0]]
        ),
        "shifted by 1e6": np.column_stack([noise[:, :3] + 1e6, noise @ [1, -2, 3, 1]]),
        "shifted by 1e9": np.column_stack([noise[:, :3] + 1e9, noise @ [1, -2, 3, 1]]),
        "R² of 1 - 1e-12": np.column_stack([noise[:, :3], 5 + noise @ [1, -2, 3, 3.7e-6]]),
        "correlation 0.985, 3,000 rows": np.column_stack([tall[:, :5], 2 + tall @ [1, -2, 3, -1, 0.5, -1]]),
    }
    return {name: pd.DataFrame(m, columns=[*(f"x{j}" for j in range(1, m.shape[1])), "y"]) for name, m in made.items()}


def exact_fit(frame):
    """Return the coefficients and the RSS of the numbers as they are stored."""
    rows = np.array([[Fraction(1), *map(Fraction, row)] for row in frame.to_numpy().tolist()], object)
    cross = rows.T @ rows
    for pivot in range(len(cross) - 1):
        cross[pivot] /= cross[pivot, pivot]
        for other in set(range(len(cross))) - {pivot}:
            cross[other] -= cross[other, pivot] * cross[pivot]
    return cross[:-1, -1].tolist(), cross[-1, -1]


def digits(computed, exact):
    """The correct significant digits of the worst value; a missing value has none."""
    if any(value is None or math.isnan(value) for value in computed):
        return 0.0
    error = max(abs(Fraction(value) / truth - 1) for value, truth in zip(computed, exact, strict=True))
    return max(0.0, -math.log10(max(float(error), 2**-53)))
