"""Calibration and ROC curves, at fixed points so that those of different rows can be added and subtracted."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from stepsel.arrays import Floats
from stepsel.design.sample import Sample
from stepsel.fitting.family import Family
from stepsel.fitting.fit import Fit
from stepsel.fitting.outcomes import Observed
from stepsel.formula.coding import Block
from stepsel.tolerances import SMOOTHER_RIDGE

_POINTS = 50
_BINS = 200
_SPAN = 2 / 3  # the share of rows behind each point of a calibration curve, as in R's lowess
_TRIMMED = 0.01  # the share of rows at each end whose predictions are off that curve
_RATES = np.linspace(0, 1, 201)


def expected_on(
    family: Family, sample: Sample, blocks: Sequence[Block], fit: Fit, training: Sample, time: Any
) -> Floats:
    """A row of predictions for each curve."""
    with np.errstate(all="ignore"):
        return family.outcome().plotted(sample, blocks, fit, training, time)


class Roc:
    """The share of the yeses that a threshold catches, by the share of the noes that it does."""

    def __init__(self, expected: Floats) -> None:
        self.points = np.tile(_RATES, (len(expected), 1))

    def __call__(self, expected: Floats, observed: Observed) -> Floats:
        curves = []
        for chances, y in zip(expected, observed.values):
            _, places = np.unique(-chances, return_inverse=True)
            caught, alarms = (
                np.append(0, np.bincount(places, part * observed.weights).cumsum()) for part in (y, 1 - y)
            )
            with np.errstate(all="ignore"):
                curves.append(np.interp(_RATES, alarms / alarms[-1], caught / caught[-1]))
        return np.array(curves)


class Calibration:
    """The mean outcome by prediction: a local line through narrow bins. `expected` sets the bins and the points."""

    def __init__(self, expected: Floats) -> None:
        low, high = np.quantile(expected, [_TRIMMED, 1 - _TRIMMED], axis=1)
        self.points = np.linspace(low, high, _POINTS, axis=1)
        self._edges = np.quantile(expected, np.linspace(0, 1, _BINS + 1)[1:-1], axis=1).T
        distances = np.abs(self._edges[:, None] - self.points[:, :, None])
        # Predictions that take few values would otherwise leave some points without neighbours.
        widest_gaps = np.diff(np.clip(self._edges, low[:, None], high[:, None])).max(axis=1, keepdims=True)
        self._widths = 1.1 * np.maximum(np.quantile(distances, _SPAN, axis=2), widest_gaps)

    def __call__(self, expected: Floats, observed: Observed) -> Floats:
        with np.errstate(all="ignore"):
            return np.array([self._smooth(n, x, observed.values[n], observed.weights) for n, x in enumerate(expected)])

    def _smooth(self, curve: int, x: Floats, y: Floats, weights: Floats) -> Floats:
        bins = np.searchsorted(self._edges[curve], x)
        sums = np.array([np.bincount(bins, weights * values) for values in (1, x, y)])
        mass, x_sums, y_sums = sums[:, sums[0] > 0]
        gaps = (x_sums / mass - self.points[curve, :, None]) / self._widths[curve, :, None]
        shares = mass * np.maximum(1 - np.abs(gaps) ** 3, 0) ** 3
        shares /= shares.sum(axis=1, keepdims=True)
        centre = (shares * gaps).sum(axis=1)
        moved = gaps - centre[:, None]
        slope = (shares * moved) @ (y_sums / mass) / ((shares * moved**2).sum(axis=1) + SMOOTHER_RIDGE)
        is_within = (self.points[curve] >= x.min()) & (self.points[curve] <= x.max())
        return np.where(is_within, shares @ (y_sums / mass) - slope * centre, np.nan)


def as_frame(names: Sequence[str], columns: dict[str, Floats]) -> pd.DataFrame:
    """One curve under the other. Several are told apart by the index's first level."""
    frames = {name: pd.DataFrame({key: rows[n] for key, rows in columns.items()}) for n, name in enumerate(names)}
    return pd.concat(frames, names=["class", None]) if len(names) > 1 else frames[names[0]]
