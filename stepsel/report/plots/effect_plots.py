"""A panel of predictions for each term."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from stepsel.report.plots import canvas
from stepsel.report.plots.canvas import GREY, PALETTE, label_columns, ratio_scale, room_for, shortened

MOST_CURVES = len(PALETTE)

_PANEL = (3.1, 2.5)  # inches
_WIDEST = 20
_MOST_TICKS = 300  # in a rug
_DASHES = ("-", "--", ":", "-.")


class Panel(NamedTuple):
    """Each curve has `fit`, and may have `lwr` and `upr`. `seen` has the data's values, or is None for a factor."""

    name: str
    x: Any
    seen: Any
    curves: Mapping[str, pd.DataFrame]
    legend_title: str = ""
    title: str = ""


def plot_effects(panels: Sequence[Panel], upward: str, ax: Any, *, is_ratio: bool = False) -> Any:
    """The panels share their vertical scale, so that a large effect looks large."""
    count = len(panels)
    width = max(_PANEL[0] * (1 + (count == 1)), *(0.15 * len(panel.x) for panel in panels if panel.seen is None), 0)
    columns = count if count < 4 else 2 if count == 4 else 3 if count <= 12 else 4 if count <= 32 else 5
    columns = min(columns, int(_WIDEST // width))
    rows = math.ceil(count / columns)
    # Upright names of levels take their room from the figure, not from the panels.
    names = sum(max(map(_room, panels[at : at + columns])) for at in range(0, count, columns))
    places = canvas.panels(ax, count, columns, (0.6 + width * columns, max(_PANEL[1] * rows, 3) + names))
    for place, panel in zip(places.flat, panels):
        _draw(place, panel, width)
        if is_ratio:
            place.axhline(1, color=GREY, linewidth=0.8)
    _share_scale(places.ravel()[:count], panels, is_ratio)
    for place in places[:, 0]:
        place.set_ylabel(shortened([upward], 30)[0])
    for place in places[:, 1:].flat:
        place.tick_params(labelleft=False)
    return places[0, 0] if count == 1 else places


def _room(panel: Panel) -> float:
    return 0.0 if panel.seen is not None else 0.8 * room_for(shortened(panel.x, 20))


def _draw(ax: Any, panel: Panel, width: float) -> None:
    handles = []
    for place, curve in enumerate(panel.curves.values()):
        colour = PALETTE[place % len(PALETTE)]
        if panel.seen is None:
            x = np.arange(len(panel.x)) + 0.6 * ((place + 0.5) / len(panel.curves) - 0.5)
            handles += ax.plot(x, curve["fit"], "osD^"[place // len(PALETTE) % 4], color=colour, markersize=4)
            if "lwr" in curve:
                ax.vlines(x, curve["lwr"], curve["upr"], color=colour, linewidth=1.2)
        else:
            handles += ax.plot(panel.x, curve["fit"], color=colour, linestyle=_DASHES[place // len(PALETTE) % 4])
            if "lwr" in curve:
                alpha = 0.2 if len(panel.curves) < 4 else 0.07
                ax.fill_between(panel.x, curve["lwr"], curve["upr"], color=colour, alpha=alpha, linewidth=0)
    if panel.seen is None:
        label_columns(ax, panel.x, longest=20)
        ax.set_xlim(-0.5, len(panel.x) - 0.5)
    else:
        _rug(ax, panel.seen)
    longest = int(11 * width)
    ax.set_xlabel(shortened([panel.name], longest)[0])
    ax.set_title(shortened([panel.title], longest)[0], fontsize="medium")
    ax.spines[["top", "right"]].set_visible(False)
    if len(handles) > 1:
        title = shortened([panel.legend_title], 30)[0] or None
        style = {"fontsize": "x-small", "title_fontsize": "x-small", "framealpha": 0.6}
        legend = ax.legend(handles, shortened(panel.curves, 24), title=title, ncols=-(-len(handles) // 8), **style)
        legend.set_in_layout(False)


def _rug(ax: Any, seen: Any) -> None:
    values = np.sort(seen[~pd.isna(seen)])
    values = values[np.linspace(0, len(values) - 1, min(len(values), _MOST_TICKS)).round().astype(int)]
    limits = ax.get_xlim()
    ax.plot(values, np.zeros(len(values)), "|", color="0.2", alpha=0.4, transform=ax.get_xaxis_transform())
    ax.set_xlim(limits)
    if isinstance(pd.Series(values[:1]).iloc[0], pd.Timestamp):
        from matplotlib.dates import ConciseDateFormatter

        concise = ConciseDateFormatter(ax.xaxis.get_major_locator())  # type: ignore[no-untyped-call]
        ax.xaxis.set_major_formatter(concise)
    else:
        ax.locator_params(axis="x", nbins=4)


def _share_scale(places: Any, panels: Sequence[Panel], is_ratio: bool) -> None:
    """Show every curve whole, and its band up to as far again: a band that explodes would flatten all the rest."""
    curves = pd.concat([curve for panel in panels for curve in panel.curves.values()])
    with np.errstate(all="ignore"):
        scaled = (np.log(curves) if is_ratio else curves).replace([-np.inf, np.inf], np.nan)
    low, high = scaled["fit"].min(), scaled["fit"].max()
    reach = max(high - low, (scaled.max(axis=1) - scaled.min(axis=1)).median())
    low, high = max(scaled.min().min(), low - reach), min(scaled.max().max(), high + reach)
    limits = np.array([low, high]) + np.array([-0.06, 0.04]) * (high - low)
    for place in places if high > low else ():
        if is_ratio:
            ratio_scale(place, "y", *np.exp(limits.clip(-200, 200)))
        else:
            place.set_ylim(limits)
