"""Best subsets."""

from typing import Any

import pandas as pd

from stepsel.arguments import one_of
from stepsel.report.plots.canvas import BLUE, ORANGE, axes, label_columns, label_rows, tall, whole_ticks

_NAMES = {"rss": "RSS", "r2": "R²", "adjr2": "Adjusted R²", "aic": "AIC", "bic": "BIC", "aicc": "AICc", "cp": "Cp"}


def _best_first(table: pd.DataFrame, criterion: str) -> pd.Series:
    one_of("criterion", criterion, [name for name in table if name not in ("size", "terms")])
    return table[criterion].sort_values(ascending=criterion not in ("r2", "adjr2"), kind="stable")


def plot_by_size(table: pd.DataFrame, criterion: str, ax: Any) -> Any:
    values, ax = _best_first(table, criterion), axes(ax)
    leaders = table.drop_duplicates("size")
    ax.plot(table["size"], table[criterion], "o", color=BLUE, alpha=0.35, markersize=4)
    ax.plot(leaders["size"], leaders[criterion], "o-", color=BLUE, markersize=5)
    ax.plot(table.loc[values.index[0], "size"], values.iloc[0], "o", color=ORANGE, markersize=9, label="Best")
    ax.set(xlabel="Coefficients", ylabel=_NAMES.get(criterion, criterion))
    whole_ticks(ax)
    ax.legend(frameon=False)
    return ax


def plot_inclusion(table: pd.DataFrame, membership: pd.DataFrame, criterion: str, ax: Any) -> Any:
    values = _best_first(table, criterion).head(60)
    ax = axes(ax, (max(6.4, 0.25 * membership.shape[1]), tall(len(values))[1] + 0.6))
    edges = [[place - 0.5 for place in range(count + 1)] for count in (membership.shape[1], len(values))]
    ax.pcolormesh(*edges, membership.loc[values.index], cmap="Blues", vmin=-0.05, vmax=1.3, edgecolors="white")
    label_rows(ax, (f"{value:.4g}" for value in values))
    label_columns(ax, membership.columns)
    ax.set_ylabel(_NAMES.get(criterion, criterion))
    return ax
