"""How well a model predicts, apparent beside validated."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from stepsel.arrays import Floats
from stepsel.report.plots.canvas import BLUE, GREY, ORANGE, axes, legend_above, panels, shortened, whole_ticks

_STYLES: dict[str, dict[str, Any]] = {
    "apparent": {"color": ORANGE, "linestyle": "--"},
    "validated": {"color": BLUE, "linewidth": 2},
}
_PANELS_ACROSS = 3


def plot_calibration(curves: pd.DataFrame, expected: Floats, noun: str, labels: Mapping[str, str], ax: Any) -> Any:
    """`expected` has the model's predictions, a row for each curve."""
    ax = _panels(curves, ax)
    for (panel, curve), predictions in zip(_drawn(curves, labels, ax), expected):
        ends = curve["predicted"].iloc[[0, -1]].to_numpy()
        if ends[0] < ends[1]:
            counts, edges = np.histogram(predictions, 40, ends)
            panel.stairs(
                0.12 * counts / counts.max(), edges, fill=True, color="0.85", transform=panel.get_xaxis_transform()
            )
        panel.plot(ends, ends, color=GREY, linestyle=":")
        panel.set(xlabel=f"Predicted {noun}", ylabel=f"Observed {noun}")
    return ax


def plot_roc(curves: pd.DataFrame, labels: Mapping[str, str], ax: Any) -> Any:
    ax = _panels(curves, ax)
    for panel, _ in _drawn(curves, labels, ax):
        panel.plot([0, 1], [0, 1], color=GREY, linestyle=":")
        panel.set(
            xlabel="1 - specificity", ylabel="Sensitivity", xlim=(-0.01, 1.01), ylim=(-0.01, 1.01), aspect="equal"
        )
    return ax


def plot_error_by_size(table: pd.DataFrame, least: int, simplest: int, name: str, ax: Any) -> Any:
    ax = axes(ax)
    shown = table[np.isfinite(table["error"])]
    errors = shown["error"]
    ax.errorbar(shown.index, errors, shown["se"], color=BLUE, ecolor="0.75", marker="o", markersize=3)
    ax.axhline(errors[least] + shown["se"][least], color=GREY, linestyle=":")
    ax.plot(least, errors[least], "x", color="black", markersize=9, label=f"Least error ({least})", zorder=4)
    ring = {"markersize": 12, "markerfacecolor": "none", "markeredgewidth": 2}
    ax.plot(simplest, errors[simplest], "o", color=ORANGE, label=f"Within one standard error ({simplest})", **ring)
    # Models that overfit wildly would flatten the part that decides.
    ceiling = 3 * errors[: least + 1].max() if errors[least] > 0 else np.inf
    if ax.get_ylim()[1] > ceiling:
        ax.set_ylim(max(ax.get_ylim()[0], 0), ceiling)
    ax.set(xlabel="Size (columns)", ylabel=name)
    whole_ticks(ax)
    legend_above(ax)
    return ax


def _panels(curves: pd.DataFrame, ax: Any) -> Any:
    """One axes, or a grid with one for each class."""
    if curves.index.nlevels == 1:
        return axes(ax, (5.2, 5))
    count = len(curves.index.unique(0))
    across = 2 if count == 4 else min(count, _PANELS_ACROSS)
    return panels(ax, count, across, (3.6 * across, 3.5 * math.ceil(count / across)))


def _drawn(curves: pd.DataFrame, labels: Mapping[str, str], ax: Any) -> Iterator[tuple[Any, pd.DataFrame]]:
    parts = [("", curves)] if curves.index.nlevels == 1 else list(curves.groupby(level=0, sort=False))
    for place, (panel, (title, curve)) in enumerate(zip(np.ravel(ax), parts)):
        for name, style in _STYLES.items():
            # A label's figure is of all the classes together.
            label = labels[name].partition(" (")[0] if title else labels[name]
            panel.plot(curve.iloc[:, 0].to_numpy(), curve[name].to_numpy(), label=label, **style)
        panel.set_title(*shortened([title]))
        if place == 0:
            is_roc = curve.columns[0] != "predicted"
            panel.legend(loc="lower right" if is_roc else "upper left", frameon=False)
        yield panel, curve
