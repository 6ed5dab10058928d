"""R's four residual plots."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from stepsel.arrays import Floats
from stepsel.report.plots.canvas import BLUE, GREY, ORANGE, grid, shortened
from stepsel.tolerances import FULL_LEVERAGE, SAME_RESULT

_LABEL_PLACES = (((4, -8), "left"), ((-4, -2), "right"), ((4, 3), "left"))


class Residuals(NamedTuple):
    """`fitted` is the horizontal axis, and `leverage` is labelled by row."""

    fitted: Floats
    pearson: Floats
    deviance: Floats
    leverage: pd.Series
    dispersion: float
    rank: int


def plot_diagnostics(residuals: Residuals, along: str, upward: str, ax: Any) -> Any:
    from scipy.special import ndtri

    fitted, pearson, deviance, _, dispersion, rank = residuals
    index = residuals.leverage.index
    leverage = residuals.leverage.to_numpy()
    with np.errstate(all="ignore"):
        spread = np.where(leverage < 1 - FULL_LEVERAGE, np.sqrt(dispersion * (1 - leverage)), np.nan)
        distance = (pearson / spread) ** 2 * leverage / (1 - leverage)
    standard = deviance / spread
    panels = grid(ax, 2, 2, (9, 7))
    finite = np.isfinite(standard)
    quantiles = np.full(len(index), np.nan)
    quantiles[finite] = ndtri((standard[finite].argsort().argsort() + 0.5) / finite.sum())
    plots = [
        ("Residuals vs Fitted", along, upward, fitted, pearson),
        ("Normal Q-Q", "Theoretical quantiles", "Standardised residuals", quantiles, standard),
        ("Scale-Location", along, "√|Standardised residuals|", fitted, np.sqrt(np.abs(standard))),
        ("Residuals vs Leverage", "Leverage", "Standardised residuals", leverage, pearson / spread),
    ]
    for panel, (title, x_name, y_name, x, y) in zip(panels.flat, plots):
        panel.plot(x, y, "o", color=BLUE, markerfacecolor="none", markersize=4, alpha=min(1, 0.2 + 300 / len(x)))
        panel.set(title=title, xlabel=x_name, ylabel=y_name)
        extreme = np.argsort(-np.nan_to_num(distance if x is leverage else np.abs(y)))[:3]
        extreme = extreme[np.argsort(y[extreme])]
        # Each label leaves on a side of its own, since the extreme points often lie close together.
        for row, text, (shift, side) in zip(extreme, shortened(index[extreme], 16), _LABEL_PLACES):
            panel.annotate(text, (x[row], y[row]), xytext=shift, textcoords="offset points", ha=side, fontsize="small")
        panel.locator_params(axis="x", nbins=5)
        panel.margins(0.08)
        if x is not quantiles:
            _smooth(panel, x, y)
    panels[0, 0].axhline(0, color=GREY, linestyle=":")
    panels[0, 1].axline((0, 0), slope=1, color=GREY, linestyle=":")
    _cook_contours(panels[1, 1], rank)
    return panels


def _smooth(panel: Any, x: Floats, y: Floats) -> None:
    from statsmodels.nonparametric.smoothers_lowess import lowess

    if np.ptp(x) > SAME_RESULT * np.abs(x).max():
        with np.errstate(all="ignore"):
            panel.plot(*lowess(y, x, it=0, delta=0.01 * np.ptp(x)).T, color=ORANGE)


def _cook_contours(panel: Any, rank: int) -> None:
    limits = panel.get_ylim()
    leverage = np.linspace(1e-3, min(panel.get_xlim()[1], 0.999), 100)
    for level in (0.5, 1):
        edge = np.sqrt(level * rank * (1 - leverage) / leverage)
        lines = panel.plot(leverage, edge, leverage, -edge, color=GREY, linestyle="--", linewidth=0.8)
    panel.legend(lines[:1], ["Cook's distance 0.5, 1"], frameon=False, fontsize="small")
    panel.set(ylim=limits, xlim=(0, None))
