"""Axes, colours and labels that all plots share. Labels stay legible however many and however long they are."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from stepsel.arguments import import_extra, of_type
from stepsel.arrays import Floats
from stepsel.errors import StepselError
from stepsel.formula.tokens import as_prose

# These are distinct under colour blindness.
BLUE = "#0072B2"
ORANGE = "#D55E00"
GREY = "#8C8C8C"
PALETTE = (BLUE, ORANGE, "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#882255")
MOST_NAMED_LINES = 2 * len(PALETTE)

_LONGEST_LABEL = 40  # characters
_CHARACTER = 0.075  # inches, on average, at the default size
_SMALLEST_FONT = 6  # points


def axes(ax: Any, size: tuple[float, float] = (6.4, 4)) -> Any:
    if ax is None:
        ax = import_extra("matplotlib.pyplot", "plot").subplots(figsize=size, layout="constrained")[1]
        ax.spines[["top", "right"]].set_visible(False)
    _check_axes(ax)
    return ax


def grid(ax: Any, rows: int, columns: int, size: tuple[float, float]) -> Any:
    """A grid of axes: a new one, the one given, or one in the place of a single given axes."""
    if ax is None:
        pyplot = import_extra("matplotlib.pyplot", "plot")
        return pyplot.subplots(rows, columns, figsize=size, layout="constrained", squeeze=False)[1]
    _check_axes(*np.ravel(ax).tolist())
    if np.size(ax) == rows * columns:
        return np.reshape(ax, (rows, columns))
    if np.ndim(ax) > 0:
        raise StepselError(f"This plot needs {rows} x {columns} axes, or one to divide; got {np.size(ax)}.")
    ax.set_axis_off()
    return ax.get_subplotspec().subgridspec(rows, columns, wspace=0.35, hspace=0.5).subplots(squeeze=False)


def panels(ax: Any, count: int, across: int, size: tuple[float, float]) -> Any:
    """A grid for `count` panels, with any spare axes hidden. As many given axes keep their own arrangement."""
    is_given = ax is not None and np.size(ax) == count
    rows, columns = np.atleast_2d(ax).shape if is_given else (math.ceil(count / across), across)
    places = grid(ax, rows, columns, size)
    for spare in places.flat[count:]:
        spare.set_axis_off()
    return places


def _check_axes(*given: Any) -> None:
    for ax in given:
        of_type("ax", ax, import_extra("matplotlib.axes", "plot").Axes, "a matplotlib Axes")


def tall(rows: int, labels: Iterable[Any] = ()) -> tuple[float, float]:
    """A figure size with room for one label in each row, and for the longest of `labels` beside the plot."""
    return max(6.4, 4.8 + room_for(labels)), min(1.4 + row_height(rows) * max(rows, 4), 30)


def row_height(rows: int) -> float:
    """In inches. Many rows are set closer, so that 80 fit on a tall page."""
    return float(np.interp(rows, [20, 60], [0.27, 0.17]))


def room_for(labels: Iterable[Any]) -> float:
    """The inches that the longest label takes, once it is shortened."""
    return _CHARACTER * max(map(len, shortened(labels)), default=0)


def literal(labels: Iterable[Any]) -> list[str]:
    """matplotlib would read text between dollar signs as mathematics."""
    return [str(label).replace("$", r"\$") for label in labels]


def shortened(labels: Iterable[Any], longest: int = _LONGEST_LABEL) -> list[str]:
    """Drop backticks and the middle of long labels, but never so that two of them read alike. They are `literal`.

    >>> shortened(["neighbourhood[T.north]", "neighbourhood[T.south]", "age"], 15)
    ['neighbo….north]', 'neighbo….south]', 'age']
    """
    texts = [" ".join(str(label).split()) for label in labels]
    readings = Counter(map(as_prose, set(texts)))
    texts = [as_prose(text) if readings[as_prose(text)] == 1 else text for text in texts]
    cut = {text: text for text in texts}
    pending = [text for text in cut if len(text) > longest]
    while pending:
        half = longest // 2
        cut |= {text: text if len(text) <= longest else f"{text[:half]}…{text[-half:]}" for text in pending}
        counts = Counter(cut.values())
        pending = [text for text in pending if counts[cut[text]] > 1 and cut[text] != text]
        longest += 8
    return literal(cut[text] for text in texts)


def size_for_columns(labels: Sequence[Any]) -> tuple[float, float]:
    """A figure's width with room for one label under each column, and the height that those labels take."""
    width = float(np.clip(1.6 + 0.15 * len(labels), 6.4, 24))
    return width, 0.0 if _lie_level(labels, width) else 0.85 * room_for(labels)


def label_rows(ax: Any, labels: Iterable[Any], *, below: float = 0) -> None:
    """Name the rows 0, 1, ... from the top down, in a font that fits. If none does, some rows go unnamed.

    `below` is how many inches of the axes' height the layout will give to the columns' labels.
    """
    texts = shortened(labels)
    size, every = _fitting_font(_inches(ax)[1] - below, len(texts), "ytick.labelsize")
    ax.set_yticks(range(0, len(texts), every), texts[::every], fontsize=size)
    ax.set_ylim(max(len(texts), 1) - 0.5, -0.5)


def label_columns(
    ax: Any,
    labels: Iterable[Any],
    positions: Sequence[float] | None = None,
    *,
    longest: int = _LONGEST_LABEL,
    beside: float = 0,
) -> None:
    """Name columns, as `label_rows` names rows: level if there is room, and otherwise slanted or upright."""
    texts = shortened(labels, longest)
    places = list(range(len(texts)) if positions is None else positions)
    width = _inches(ax)[0] - beside
    if _lie_level(texts, width):
        ax.set_xticks(places, texts)
    elif len(texts) < 3 * width and room_for(texts) <= 1.6:
        ax.set_xticks(places, texts, rotation=45, ha="right", rotation_mode="anchor")
    else:
        size, every = _fitting_font(width, len(texts), "xtick.labelsize")
        ax.set_xticks(places[::every], texts[::every], rotation=90, fontsize=size)


def stripe_rows(ax: Any, rows: int) -> None:
    """Shade every other row, to lead the eye from a label to its mark."""
    for row in range(1, rows, 2):
        ax.axhspan(row - 0.5, row + 0.5, color="0.955", linewidth=0, zorder=0)


def whole_ticks(ax: Any) -> None:
    ax.xaxis.get_major_locator().set_params(integer=True)


def ratio_scale(ax: Any, axis: str, low: float, high: float) -> None:
    """Make the `"x"` or `"y"` axis logarithmic between two ratios, with ticks that read as plain numbers."""
    from matplotlib import ticker

    ax.set(**{f"{axis}scale": "log", f"{axis}lim": (low, high)})
    decades = math.log10(high / low)
    spaced = ticker.LogLocator(subs=(1, 2, 5) if decades < 2.5 else (1,), numticks=7)
    ticks = getattr(ax, f"{axis}axis")
    ticks.set_major_locator(ticker.MaxNLocator(7, steps=[1, 2, 5, 10]) if decades < 0.8 else spaced)
    ticks.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    ticks.set_minor_locator(ticker.NullLocator())


def legend_above(ax: Any, columns: int = 2) -> None:
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=columns, frameon=False)


def legend_beside(ax: Any, handles: Sequence[Any], labels: Iterable[Any], title: str | None = None) -> None:
    """Handles are passed, because matplotlib leaves out any label that starts with an underscore."""
    heading = None if title is None else literal([title])[0]
    place = {"loc": "upper left", "bbox_to_anchor": (1, 1)}
    ax.legend(handles, shortened(labels), title=heading, frameon=False, fontsize="small", **place)


def draw_lines(
    ax: Any, x: Floats, lines: Floats, owners: Sequence[str], order: Sequence[str], marker: str
) -> tuple[list[Any], list[str]]:
    """Draw each column of `lines` in its owner's style, and return a legend's handles and labels.

    The first owners in `order` are named, and the rest are grey.
    """
    styles: dict[str, dict[str, Any]] = {
        owner: {"color": PALETTE[place % len(PALETTE)], "linestyle": "-" if place < len(PALETTE) else "--"}
        for place, owner in enumerate(order[:MOST_NAMED_LINES])
    }
    plain = {"color": "0.82", "linewidth": 0.8, "zorder": 0}
    ax.axhline(0, color=GREY, linewidth=0.8)
    for column in np.flatnonzero(lines.any(axis=0)).tolist():
        ax.plot(x, lines[:, column], marker=marker, **styles.get(owners[column], plain))
    ax.set_ylabel("Coefficient × standard deviation")
    legend = list(styles.items())
    if len(order) > len(styles):
        legend.append((f"{len(order) - len(styles):,} more", plain))
    return [ax.plot([], [], **style)[0] for _, style in legend], [label for label, _ in legend]


def draw_paired_intervals(tables: dict[str, Any], title: str, ax: Any) -> Any:
    """Two intervals in each row. The two tables' columns are the estimates and the lower and upper ends."""
    labels = next(iter(tables.values())).index
    width, height = tall(len(labels), labels)
    ax = axes(ax, (width, min(1.25 * height + 0.3, 30)))
    stripe_rows(ax, len(labels))
    ax.axvline(0, color=GREY, linewidth=0.8)
    for (name, table), shift, colour, marker in zip(tables.items(), (-0.17, 0.17), (BLUE, ORANGE), "os"):
        rows = np.arange(len(labels)) + shift
        estimates, lower, upper = table.to_numpy().T
        ax.hlines(rows, lower, upper, color=colour, linewidth=1.2)
        ax.plot(estimates, rows, marker, color=colour, markersize=4 if len(labels) < 40 else 3, label=name)
    label_rows(ax, labels)
    ax.set_xlabel(title)
    legend_above(ax)
    return ax


def _lie_level(labels: Sequence[Any], width: float) -> bool:
    return (room_for(labels) + 0.1) * len(labels) < 0.9 * width


def _inches(ax: Any) -> tuple[float, float]:
    """The axes' size before any layout, which is near enough."""
    return ax.bbox.width / ax.figure.dpi, ax.bbox.height / ax.figure.dpi


def _fitting_font(inches: float, count: int, setting: str) -> tuple[float, int]:
    """The font size at which so many lines fit, and every how many to print if even the smallest does not."""
    from matplotlib import rcParams
    from matplotlib.font_manager import FontProperties

    usual = FontProperties(size=rcParams[setting]).get_size_in_points()  # type: ignore[index]
    fitting = 0.9 * 72 * max(inches, 0.5) / max(count, 1)
    return min(usual, max(fitting, _SMALLEST_FONT)), math.ceil(_SMALLEST_FONT / fitting)
