"""Model averaging, and the terms' shares of R²."""

from typing import Any

import numpy as np
import pandas as pd

from stepsel.arrays import Floats
from stepsel.report.plots.canvas import BLUE, axes, draw_paired_intervals, label_rows, tall


def plot_shares(
    shares: pd.Series, title: str, ax: Any, *, limit: float | None = None, bounds: pd.DataFrame | None = None
) -> Any:
    """A bar for each term, the longest on top; `bounds` has the ends of an interval for each."""
    shares = shares.sort_values(ascending=False, kind="stable")
    ax = axes(ax, tall(len(shares), shares.index))
    rows = np.arange(len(shares))
    ax.barh(rows, shares, height=0.7, color=BLUE, alpha=1 if bounds is None else 0.55)
    if bounds is not None:
        ax.hlines(rows, *bounds.loc[shares.index].to_numpy().T, color="black", linewidth=1.2)
    label_rows(ax, shares.index)
    ax.set(xlabel=title, xlim=(0, limit))
    ax.grid(axis="x", color="0.9")
    ax.set_axisbelow(True)
    return ax


def plot_model_weights(membership: pd.DataFrame, weights: Floats, importance: pd.Series, name: str, ax: Any) -> Any:
    """A column for each model, as wide as its weight, filled at the terms that it has."""
    terms = importance.sort_values(ascending=False, kind="stable").index
    ax = axes(ax, tall(len(terms), terms))
    edges = np.append(0, np.cumsum(weights))
    rows = np.arange(len(terms) + 1) - 0.5
    ax.pcolormesh(edges, rows, membership[terms].to_numpy(float).T, cmap="Blues", vmin=-0.08, vmax=1.3)
    ax.hlines(rows, 0, edges[-1], color="white", linewidth=1.5)
    # Lines between models too narrow to tell apart would only hide them.
    ax.vlines(edges[1:][weights > 0.008 * edges[-1]], rows[0], rows[-1], color="white", linewidth=0.8)
    label_rows(ax, terms)
    ax.set(xlim=(0, edges[-1]), xlabel=f"Cumulative {name} weight of the best {len(weights):,} models")
    return ax


def plot_coefficients(full: pd.DataFrame, conditional: pd.DataFrame, title: str, ax: Any) -> Any:
    """The frames have broom's columns."""
    columns = ["estimate", "conf.low", "conf.high"]
    return draw_paired_intervals({"Full average": full[columns], "Where present": conditional[columns]}, title, ax)
