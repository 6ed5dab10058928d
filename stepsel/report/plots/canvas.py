"""Axes and colours that all plots share."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from stepsel.arguments import import_extra
from stepsel.errors import StepselError

BLUE, ORANGE, GREY = "#0072B2", "#D55E00", "#8C8C8C"  # distinct under colour blindness


def axes(ax: Any, size: tuple[float, float] = (6.4, 4)) -> Any:
    if ax is None:
        ax = import_extra("matplotlib.pyplot", "plot").subplots(figsize=size, layout="constrained")[1]
        ax.spines[["top", "right"]].set_visible(False)
    return ax


def grid(ax: Any, side: int, size: tuple[float, float]) -> Any:
    """A square grid of axes: a new one, the one given, or one in the place of a single given axes."""
    if ax is None:
        return import_extra("matplotlib.pyplot", "plot").subplots(
            side, side, figsize=size, layout="constrained", squeeze=False
        )[1]
    if np.size(ax) == side * side:
        return np.reshape(ax, (side, side))
    if np.ndim(ax) > 0:
        raise StepselError(f"This plot needs {side} x {side} axes, or one to divide; got {np.size(ax)}.")
    ax.set_axis_off()
    return ax.get_subplotspec().subgridspec(side, side, wspace=0.35, hspace=0.5).subplots(squeeze=False)


def tall(rows: int) -> tuple[float, float]:
    """A figure size with room for one label in each row."""
    return 6.4, min(1.4 + 0.27 * max(rows, 4), 30)


def literal(labels: Iterable[Any]) -> list[str]:
    """matplotlib would read text between dollar signs as mathematics."""
    return [str(label).replace("$", r"\$") for label in labels]


def label_rows(ax: Any, labels: Iterable[Any]) -> None:
    texts = literal(labels)
    ax.set_yticks(range(len(texts)), texts)
    ax.set_ylim(max(len(texts), 1) - 0.5, -0.5)


def label_columns(ax: Any, labels: Iterable[Any], positions: Any = None) -> None:
    texts = literal(labels)
    ax.set_xticks(
        range(len(texts)) if positions is None else positions, texts, rotation=45, ha="right", rotation_mode="anchor"
    )


def whole_ticks(ax: Any) -> None:
    ax.xaxis.get_major_locator().set_params(integer=True)
