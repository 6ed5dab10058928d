"""Inference after selection."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from stepsel.report.plots.canvas import BLUE, GREY, ORANGE, axes, label_rows, tall, whole_ticks

_MOST_ROWS = 30


def plot_null_distribution(null: pd.Series, observed: float, pvalue: float, name: str, ax: Any) -> Any:
    ax = axes(ax)
    ax.hist(null, bins=30, color=GREY, label="The same search on noise")
    ax.axvline(observed, color=ORANGE, linewidth=2, label=f"Observed (p = {pvalue:.3g})")
    ax.set(xlabel=name, ylabel="Reruns")
    _legend_above(ax)
    return ax


def plot_shares(shares: pd.Series, selected: Collection[str], name: str, ax: Any) -> Any:
    top = shares.sort_values(ascending=False, kind="stable").head(_MOST_ROWS)
    ax = axes(ax, tall(len(top)))
    is_selected = top.index.isin(selected)
    for rows, colour, label in ((is_selected, BLUE, "In the selected model"), (~is_selected, GREY, "Not in it")):
        if rows.any():
            ax.barh(np.flatnonzero(rows), top[rows], color=colour, label=label)
    label_rows(ax, top.index)
    ax.set(xlabel=name, xlim=(0, 1))
    _legend_above(ax)
    return ax


def plot_coefficient_spread(coefficients: pd.DataFrame, ax: Any) -> Any:
    counts = coefficients.count()
    shown = coefficients[counts[counts > 0].nlargest(_MOST_ROWS).index]
    ax = axes(ax, tall(shown.shape[1]))
    ax.axvline(0, color=GREY, linestyle=":")
    low, first, median, third, high = shown.quantile([0.025, 0.25, 0.5, 0.75, 0.975]).to_numpy()
    rows = range(shown.shape[1])
    ax.hlines(rows, low, high, color=BLUE)
    ax.hlines(rows, first, third, color=BLUE, linewidth=5)
    ax.plot(median, rows, "|", color=ORANGE, markersize=11, markeredgewidth=2)
    label_rows(ax, shown.columns)
    ax.set_xlabel("Coefficient when selected: median, 50% and 95%")
    return ax


def plot_fold_errors(errors: pd.Series, overall: float, in_sample: float, ax: Any) -> Any:
    ax = axes(ax)
    ax.bar(errors.index, errors, color="0.8")
    ax.axhline(overall, color=BLUE, label="Cross-validated")
    ax.axhline(in_sample, color=ORANGE, linestyle="--", label="In sample")
    ax.set(xlabel="Fold", ylabel="Mean error")
    whole_ticks(ax)
    _legend_above(ax)
    return ax


def plot_intervals(tables: Mapping[str, pd.DataFrame], ax: Any) -> Any:
    """Each table has `estimate`, `lower` and `upper`. A very long interval runs off the plot."""
    naive = next(iter(tables.values()))
    ax = axes(ax, tall(2 * len(naive)))
    ax.axvline(0, color=GREY, linestyle=":")
    reach = 4 * np.nanmax(naive[["lower", "upper"]].abs().to_numpy(), initial=1e-300)
    for (name, table), shift, colour in zip(tables.items(), (-0.15, 0.15), (ORANGE, BLUE)):
        rows = np.arange(len(table)) + shift
        ax.hlines(rows, table["lower"].clip(-reach, reach), table["upper"].clip(-reach, reach), color=colour)
        ax.plot(table["estimate"], rows, "o", color=colour, label=name)
    if len(naive):
        ax.set_xlim(*np.clip(ax.get_xlim(), -reach, reach))
    label_rows(ax, naive.index)
    ax.set_xlabel("Coefficient")
    _legend_above(ax)
    return ax


def _legend_above(ax: Any) -> None:
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
