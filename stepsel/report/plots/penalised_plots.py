"""A penalised fit's path and the curve that chose its λ."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from stepsel.arrays import Floats, Ints
from stepsel.report.plots.canvas import (
    BLUE,
    MOST_NAMED_LINES,
    axes,
    draw_lines,
    legend_beside,
    room_for,
)


def plot_path(
    lambdas: Floats, slopes: Floats, owners: Sequence[str], order: Sequence[str], marks: Mapping[str, float], ax: Any
) -> Any:
    """`slopes` has a column for each coefficient, whose term is in `owners`. The first terms of `order` are named."""
    ax = axes(ax, (6.8 + room_for([*order[:MOST_NAMED_LINES], *marks]), 4.6))
    handles, labels = draw_lines(ax, lambdas, slopes, owners, order, marker="." if len(lambdas) < 3 else "")
    _lambda_axis(ax, lambdas)
    legend_beside(ax, handles + _mark(ax, marks), [*labels, *marks])
    return ax


def plot_tuning(
    values: pd.Series, errors: Floats | None, sizes: Ints, name: str, marks: Mapping[str, float], ax: Any
) -> Any:
    """Draw a criterion by λ, with the number of terms along the top."""
    ax = axes(ax)
    lambdas = values.index.to_numpy()
    if errors is not None:
        ax.fill_between(lambdas, values - errors, values + errors, color=BLUE, alpha=0.18, linewidth=0)
    ax.plot(lambdas, values, ".-", color=BLUE, markersize=4)
    _lambda_axis(ax, lambdas)
    ax.legend(_mark(ax, marks), marks, frameon=False)
    ax.set_ylabel(name if errors is None else f"{name} ± SE")
    ax.yaxis.set_major_formatter("{x:g}")  # a shared power of ten would stand on the upper axis
    top = ax.secondary_xaxis("top")
    places = np.unique(np.linspace(0, len(lambdas) - 1, 10).round().astype(int))
    top.set_xticks(lambdas[places], sizes[places])
    top.set_xticks([], minor=True)
    top.set_xlabel("Terms")
    return ax


def _lambda_axis(ax: Any, lambdas: Floats) -> None:
    """λ falls to the right, so that terms enter in the order of reading."""
    if lambdas.min() > 0:
        ax.set_xscale("log")
    else:
        ax.set_xscale("symlog", linthresh=lambdas[lambdas > 0].min(initial=1))
    ax.xaxis.set_inverted(True)
    ax.set_xlabel("λ")


def _mark(ax: Any, marks: Mapping[str, float]) -> list[Any]:
    styles = ["--", ":", "-."]
    return [
        ax.axvline(place, color="0.25", linewidth=1, linestyle=style) for place, style in zip(marks.values(), styles)
    ]
