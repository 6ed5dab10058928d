"""A stepwise search's path."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from stepsel.report.plots.canvas import (
    BLUE,
    ORANGE,
    axes,
    draw_lines,
    label_columns,
    legend_beside,
    literal,
    room_for,
    size_for_columns,
)


def plot_criterion(values: Sequence[float], moves: Sequence[str], name: str, chosen: int, ax: Any) -> Any:
    ax = _path_axes(moves, ax)
    ax.plot(values, "o-", color=BLUE, markersize=5)
    ax.plot(chosen, values[chosen], "o", color=ORANGE, markersize=9, label="Selected")
    ax.set_ylabel(literal([name])[0])
    ax.ticklabel_format(axis="y", useOffset=False)
    ax.legend(frameon=False)
    return ax


def plot_coefficients(path: pd.DataFrame, moves: Sequence[str], ax: Any) -> Any:
    ax = _path_axes(moves, ax, beside=room_for(path.columns))
    reach = path.abs().max()
    order = reach[reach > 0].sort_values(ascending=False, kind="stable").index.tolist()
    handles, labels = draw_lines(ax, np.arange(len(path)), path.to_numpy(), path.columns, order, marker=".")
    if handles:
        legend_beside(ax, handles, labels)
    return ax


def _path_axes(moves: Sequence[str], ax: Any, beside: float = 0) -> Any:
    labels = ["Start", *moves[1:]]
    width, below = size_for_columns(labels)
    ax = axes(ax, (width + beside, 4 + below))
    label_columns(ax, labels, beside=beside)
    ax.set_xlim(-0.5, len(labels) - 0.5)
    ax.grid(axis="x", color="0.94")
    return ax
