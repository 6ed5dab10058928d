"""Inference after selection."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from stepsel.report.plots.canvas import (
    BLUE,
    GREY,
    ORANGE,
    axes,
    draw_paired_intervals,
    label_rows,
    legend_above,
    stripe_rows,
    tall,
    whole_ticks,
)

_MOST_ROWS = 100
_MOST_STABLE = 40  # terms, of what may be thousands


def plot_null_distribution(null: pd.Series, observed: float, pvalue: float, name: str, ax: Any) -> Any:
    ax = axes(ax)
    ax.hist(null, bins=30, color=GREY, label="The same search on noise")
    ax.axvline(observed, color=ORANGE, linewidth=2, label=f"Observed (p = {pvalue:.3g})")
    ax.set(xlabel=name, ylabel="Reruns")
    legend_above(ax)
    return ax


def plot_resampled_terms(shares: pd.Series, selected: Collection[str], ax: Any) -> Any:
    top = shares.sort_values(ascending=False, kind="stable").head(_MOST_ROWS)
    ax = axes(ax, tall(len(top), top.index))
    is_selected = top.index.isin(selected)
    for rows, colour, label in ((is_selected, BLUE, "In the selected model"), (~is_selected, GREY, "Not in it")):
        if rows.any():
            ax.barh(np.flatnonzero(rows), top[rows], color=colour, label=label)
    label_rows(ax, top.index)
    ax.set(xlabel="Share of resamples", xlim=(0, 1))
    if len(top):
        legend_above(ax)
    return ax


def plot_coefficient_spread(coefficients: pd.DataFrame, ax: Any) -> Any:
    counts = coefficients.count()
    shown = coefficients[counts[counts > 0].sort_values(ascending=False, kind="stable").index[:_MOST_ROWS]]
    ax = axes(ax, tall(shown.shape[1], shown.columns))
    stripe_rows(ax, shown.shape[1])
    ax.axvline(0, color=GREY, linestyle=":")
    low, first, median, third, high = shown.quantile([0.025, 0.25, 0.5, 0.75, 0.975]).to_numpy()
    rows = range(shown.shape[1])
    ax.hlines(rows, low, high, color=BLUE)
    ax.hlines(rows, first, third, color=BLUE, linewidth=5)
    ax.plot(median, rows, "|", color=ORANGE, markersize=9, markeredgewidth=2)
    label_rows(ax, shown.columns)
    ax.set_xlabel("Coefficient x its column's SD, when selected:\nmedian, 50% and 95%")
    return ax


def plot_fold_errors(errors: pd.Series, overall: float, in_sample: float | None, ax: Any) -> Any:
    ax = axes(ax)
    ax.bar(errors.index, errors, color="0.8")
    ax.axhline(overall, color=BLUE, label="Cross-validated")
    if in_sample is not None:
        ax.axhline(in_sample, color=ORANGE, linestyle="--", label="In sample")
    ax.set(xlabel="Fold", ylabel="Mean error")
    whole_ticks(ax)
    legend_above(ax)
    return ax


def plot_intervals(tables: Mapping[str, pd.DataFrame], ax: Any) -> Any:
    """Each table has `estimate`, `lower` and `upper`. A very long interval runs off the plot.

    Coefficients have their own units, so each row is drawn in units of the first table's margin of error.
    """
    naive = next(iter(tables.values()))
    margins = (naive["upper"] - naive["lower"]) / 2
    scaled = {name: table[["estimate", "lower", "upper"]].div(margins, axis=0) for name, table in tables.items()}
    reach = 4 * np.nanmax(next(iter(scaled.values())).abs().to_numpy(), initial=1)
    clipped = {name: table.clip(-2 * reach, 2 * reach) for name, table in scaled.items()}
    ax = draw_paired_intervals(clipped, "Coefficient, in its naive margins of error", ax)
    ax.set_xlim(*np.clip(ax.get_xlim(), -reach, reach))
    return ax


def plot_stability(shares: pd.Series, threshold: float, ax: Any) -> Any:
    top = shares.head(_MOST_STABLE)
    ax = axes(ax, tall(len(top), top.index))
    ax.barh(range(len(top)), top, color=np.where(top >= threshold, BLUE, GREY))
    ax.axvline(threshold, color=ORANGE, linestyle="--")
    label_rows(ax, top.index)
    ax.set(xlabel="Share of half-samples that select it", xlim=(0, 1))
    shown = f"; the first {len(top)} of {len(shares):,} terms" if len(top) < len(shares) else ""
    ax.set_title(f"Threshold {threshold:.2f}{shown}", fontsize="medium")
    return ax


def plot_selectors(errors: pd.Series, standard_errors: pd.Series, sizes: Sequence[int], name: str, ax: Any) -> Any:
    ax = axes(ax, tall(len(errors), errors.index))
    ax.axvline(errors.min(), color=GREY, linestyle=":")
    ax.errorbar(errors, range(len(errors)), xerr=standard_errors, fmt="o", color=BLUE, capsize=3)
    label_rows(ax, [f"{label} ({size})" for label, size in zip(errors.index, sizes)])
    ax.set(xlabel=f"{name} ± standard error", ylabel="Selector (terms)")
    return ax
