"""Survival curves, and coefficients over time."""

import math
from typing import Any

import numpy as np
import pandas as pd

from stepsel.arguments import share
from stepsel.arrays import Floats
from stepsel.design.splines import NaturalSpline
from stepsel.distributions import critical_value
from stepsel.errors import StepselError
from stepsel.linalg.reduction import triangular_factor
from stepsel.report.numbers import format_numbers
from stepsel.report.plots.canvas import BLUE, GREY, ORANGE, PALETTE, axes, legend_beside, panels, room_for, shortened

MOST_CURVES = 20
_DASHES = ("-", "--", ":")  # with the colours, enough to tell MOST_CURVES apart
_MOST_PANELS = 36
_SPLINE_DF = 3  # beside the constant, as in R


def plot_curves(curves: pd.DataFrame, origin: float, has_band: bool, ax: Any) -> Any:
    """`curves` has `fit`, `lwr` and `upr`, each with a column for each time."""
    ax = axes(ax, (6.4 + room_for(curves.index), 4.2))
    opacity = min(0.15, 0.5 / max(len(curves), 1))  # so that overlapping bands hide no curve
    times = np.append(origin, curves["fit"].columns)
    lines = []
    for row in range(len(curves)):
        fit, lower, upper = (np.append(1, curves[part].iloc[row]) for part in ("fit", "lwr", "upr"))
        lap, place = divmod(row, len(PALETTE))
        lines += ax.step(times, fit, where="post", color=PALETTE[place], linestyle=_DASHES[lap])
        if has_band:
            ax.fill_between(times, lower, upper, step="post", color=PALETTE[place], alpha=opacity, linewidth=0)
    ax.set(xlabel="Time", ylabel="Survival", ylim=(0, 1.02))
    legend_beside(ax, lines, curves.index)
    return ax


def plot_coefficients_over_time(
    residuals: pd.DataFrame, params: pd.Series, times: Floats, scale: Floats, ax: Any, level: float
) -> Any:
    """The horizontal axis runs evenly in `scale`, which is a function of the distinct `times`."""
    margin = critical_value(share("level", level), math.inf)
    count = residuals.shape[1]
    if ax is None and count > _MOST_PANELS:
        raise StepselError(f"One figure holds {_MOST_PANELS} coefficients, and there are {count}. Name some of them.")
    across = min(count, 2 if count == 4 else 3)
    grid = panels(ax, count, across, (1 + 3.2 * across, 0.6 + 2.6 * math.ceil(count / across))).ravel()[:count]
    places = np.searchsorted(times, residuals.index)
    along = scale[places]
    basis = _spline_basis(scale)
    inverse = np.linalg.pinv(basis[places])
    spreads = np.linalg.norm(basis @ triangular_factor(inverse.T).T, axis=1)
    ticks = np.unique(
        [float(f"{time:.2g}") for time in np.interp(np.linspace(scale[0], scale[-1], 7)[1:-1], scale, times)]
    )
    ticks = ticks[(ticks >= times[0]) & (ticks <= times[-1])]
    labels = format_numbers(ticks, 7)
    slant = {"rotation": 30, "ha": "right"} if sum(map(len, labels)) > 20 else {}
    for panel, (name, values), title in zip(grid, residuals.items(), shortened(residuals.columns, 30)):
        curve = basis @ (inverse @ values.to_numpy())
        band = margin * spreads * math.sqrt(np.sum((values - curve[places]) ** 2) / max(len(along) - basis.shape[1], 1))
        panel.plot(
            along, values, "o", color=BLUE, markerfacecolor="none", markersize=3, alpha=min(0.8, 0.1 + 80 / len(along))
        )
        panel.fill_between(scale, curve - band, curve + band, color=ORANGE, alpha=0.2, linewidth=0)
        panel.plot(scale, curve, color=ORANGE)
        panel.axhline(params[name], color=GREY, linestyle=":")
        panel.set_xticks(np.interp(ticks, times, scale), labels, **slant)
        panel.set(xlabel="Time", ylabel="Coefficient")
        panel.set_title(title, fontsize="medium")
    return grid


def _spline_basis(scale: Floats) -> Floats:
    if len(scale) <= 2 * _SPLINE_DF:
        return np.column_stack([np.ones(len(scale)), scale - scale[0]])
    spline = NaturalSpline()
    spline.learn(scale, _SPLINE_DF)
    return np.column_stack([np.ones(len(scale)), spline.apply(scale)])
