"""Kinds of outcome, and the measures by which predictions of each are judged.

Everything takes a batch of models, each with its own weights on the same rows, because a resample is such weights.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from stepsel.arrays import Floats
from stepsel.design.sample import Sample
from stepsel.errors import DataError, StepselError
from stepsel.fitting.fit import Fit, predictors_of
from stepsel.formula.coding import Block
from stepsel.tolerances import TIED_PREDICTORS


class Forecast(NamedTuple):
    """What a batch of models says of some rows.

    `predictors` and `extras` are as a `Likelihood` takes them, but without the offset. `expected` is what users
    predict: (models, rows) or, with a chance for each class, (models, classes, rows). `deviance` is each model's total.
    """

    predictors: Floats
    extras: Floats
    expected: Floats
    deviance: Floats


class Observed(NamedTuple):
    """What a plot sets predictions against: a row of `values` for each named curve, and the rows' weights."""

    names: list[str]
    values: Floats
    weights: Floats


@dataclass(frozen=True)
class Outcome:
    """`expect` turns a batch's predictors, the offset included, and its extras into `Forecast.expected`."""

    expect: Callable[[Floats, Floats], Floats]

    # Whether the calibration intercept is reported beside the slope.
    has_level = False
    # Whether `plotted` gives chances, which have a ROC curve.
    is_chance = False
    limits = (-math.inf, math.inf)

    @classmethod
    def of_means(cls, inverse_link: Callable[[Floats], Floats]) -> "Outcome":
        return cls(lambda predictors, _: inverse_link(predictors[:, 0]))

    def check(self, y: Floats, label: str) -> None:
        """Refuse new rows whose response cannot be of this kind."""
        low, high = self.limits
        if y.min() < low or y.max() > high:
            raise DataError(f"{label} runs from {y.min():g} to {y.max():g} here, outside {low:g} to {high:g}.")

    def measures(self, sample: Sample, forecast: Forecast, weights: Floats) -> dict[str, Floats]:
        """Each measure, for each model. `weights` has a row for each model, or one for all."""
        return {"mean_deviance": forecast.deviance / weights.sum(axis=1)}

    def plotted(self, sample: Sample, blocks: Sequence[Block], fit: Fit, training: Sample, time: Any) -> Floats:
        """A row of predictions for each curve of a plot, from a fit to `training`. `time` is for survival."""
        predictors = predictors_of(sample, blocks, fit)
        return self.expect(predictors[None], fit.extras[None]).reshape(-1, len(sample))

    def observed(self, sample: Sample, time: Any) -> Observed:
        if time is not None:
            raise StepselError("time= goes with a survival model.")
        return Observed([""], sample.y[None], sample.prior_weights)


class Numbers(Outcome):
    def measures(self, sample: Sample, forecast: Forecast, weights: Floats) -> dict[str, Floats]:
        rmse, mae = _errors(sample.y - forecast.expected, weights)
        moved = sample.y - sample.y[0]
        spread, _ = _errors(moved - mean(moved, weights)[:, None], weights)
        return {"r2": np.where(spread > 0, 1 - (rmse / spread) ** 2, np.nan), "rmse": rmse, "mae": mae}


class Counts(Outcome):
    has_level = True
    limits = (0, math.inf)

    def measures(self, sample: Sample, forecast: Forecast, weights: Floats) -> dict[str, Floats]:
        rmse, mae = _errors(sample.y - forecast.expected, weights)
        return super().measures(sample, forecast, weights) | {"rmse": rmse, "mae": mae}


class YesOrNo(Outcome):
    """A row with a share of successes counts as that share of its weight in yeses, and the rest in noes."""

    has_level = True
    is_chance = True
    limits = (0, 1)

    def measures(self, sample: Sample, forecast: Forecast, weights: Floats) -> dict[str, Floats]:
        y = sample.y
        chances = forecast.expected
        # The deviance has the digits that a chance near 1 has lost, and lacks only the shares' own entropy.
        entropy = -(y * np.log(np.where(y > 0, y, 1)) + (1 - y) * np.log(np.where(y < 1, 1 - y, 1)))
        return {
            "auc": _share_in_order(chances, [(weights * y, weights * (1 - y))]),
            "brier": mean((y - chances) ** 2 + y * (1 - y), weights),
            "log_loss": forecast.deviance / (2 * weights.sum(axis=1)) + mean(entropy, weights),
        }


class Classes(Outcome):
    is_chance = True

    def measures(self, sample: Sample, forecast: Forecast, weights: Floats) -> dict[str, Floats]:
        chances = forecast.expected
        has_class = sample.y == np.arange(chances.shape[1])[:, None]
        mean_deviance = forecast.deviance / weights.sum(axis=1)
        return self._ranking(chances, has_class, weights) | {
            "accuracy": mean(chances.argmax(axis=1) == sample.y, weights),
            "brier": mean(((has_class - chances) ** 2).sum(axis=1), weights),
            "log_loss": mean_deviance / 2,
            "mean_deviance": mean_deviance,
        }

    def observed(self, sample: Sample, time: Any) -> Observed:
        has_class = sample.y == np.arange(len(sample.classes))[:, None]
        return super().observed(sample, time)._replace(names=list(map(str, sample.classes)), values=1.0 * has_class)

    def _ranking(self, chances: Floats, has_class: Floats, weights: Floats) -> dict[str, Floats]:
        """The mean, over the classes that occur, of each one's AUC against the rest."""
        areas = [
            _share_in_order(chances[:, code], [(weights * is_own, weights * ~is_own)])
            for code, is_own in enumerate(has_class.astype(bool))
            if is_own.any()
        ]
        return {"auc": np.mean(areas, axis=0)}


class OrderedClasses(Classes):
    def _ranking(self, chances: Floats, has_class: Floats, weights: Floats) -> dict[str, Floats]:
        """The concordance of the expected class with the observed, and the ranked probability score."""
        at_most = np.cumsum(has_class, axis=0)[:-1]
        pairs = [(weights * (1 - lower), weights * is_own) for lower, is_own in zip(at_most, has_class)]
        misses = (np.cumsum(chances, axis=1)[:, :-1] - at_most) ** 2
        return {
            "concordance": _share_in_order(np.arange(len(has_class)) @ chances, pairs),
            "rps": mean(misses.mean(axis=1), weights),
        }


def mean(values: Floats, weights: Floats) -> Floats:
    """Weighted means along the rows."""
    return np.einsum("...i,...i->...", values, weights) / weights.sum(axis=-1)


def _errors(residuals: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The root mean square and the mean size, whatever the units."""
    absolute = mean(np.abs(residuals), weights)
    unit = np.where(absolute > 0, absolute, 1)
    return unit * np.sqrt(mean((residuals / unit[:, None]) ** 2, weights)), absolute


def _share_in_order(scores: Floats, pairs: list[tuple[Floats, Floats]]) -> Floats:
    """The share of pairs in which the row that should score higher does, a tie counting a half.

    Each of `pairs` has the weights of the rows that should be higher, and of those that should be lower.
    """
    order = np.argsort(scores, axis=1)
    ranked = np.take_along_axis(scores, order, axis=1)
    is_edge = np.ones((len(scores), scores.shape[1] + 1), bool)
    is_edge[:, 1:-1] = np.diff(ranked) > TIED_PREDICTORS * np.abs(ranked[:, 1:])
    wins = np.zeros(len(scores))
    total = np.zeros(len(scores))
    for pair in pairs:
        higher, lower = (np.take_along_axis(np.broadcast_to(one, order.shape), order, axis=1) for one in pair)
        passed = np.pad(np.cumsum(lower, axis=1), ((0, 0), (1, 0)))
        below = np.maximum.accumulate(passed * is_edge, axis=1)[:, :-1]
        up_to = np.minimum.accumulate(np.where(is_edge, passed, np.inf)[:, ::-1], axis=1)[:, -2::-1]
        wins += np.einsum("ij,ij->i", higher, below + up_to) / 2
        total += higher.sum(axis=1) * passed[:, -1]
    return wins / total
