"""A table's cells as text, in one of R's layouts or two of stepsel's own. Every output format starts from these."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from stepsel.report.numbers import format_numbers, format_p_values, rounded, stars, zap

Layout = Literal["anova", "coefficients", "matrix", "tests", "frame", "plain", "decimals"]
# Other layouts name their columns after the user's variables, one of which may be called p.
_P_COLUMNS = {"coefficients": ["p"], "tests": ["p"], "plain": ["pvalue", "naive_pvalue"]}


class Column(NamedTuple):
    """Neighbours with the same `group` have it as a heading over their names."""

    name: str
    cells: list[str]
    is_left: bool = False
    group: str = ""


class Cells(NamedTuple):
    """The first column holds the row labels. `has_stars` says that the last holds significance codes.

    A table for a paper also has rows that are `indented`, a rule before the row `foot`, and `notes`.
    """

    columns: list[Column]
    has_stars: bool
    indented: frozenset[int] = frozenset()
    foot: int | None = None
    notes: Sequence[str] = ()


def cells_of(table: pd.DataFrame, layout: Layout, digits: int | None = None) -> Cells:
    """With `digits`, each column but those of whole numbers has so many decimals, whatever the layout."""
    columns = [Column("", list(map(str, table.index.tolist())), is_left=True)]
    estimates = _estimates(table) if layout == "coefficients" else {}
    for label, series in table.items():
        name = str(label)
        is_p = name.startswith("Pr(") or name in _P_COLUMNS.get(layout, ())
        if series.dtype.kind not in "fiu":
            texts = [" + ".join(item) or "1" if isinstance(item, tuple) else str(item) for item in series]
            columns.append(Column(name, texts, is_left=layout != "frame"))
            continue
        values = series.to_numpy(dtype=float, na_value=np.nan).tolist()
        if digits is not None:
            texts = fixed_p_values(values, max(digits, 1)) if is_p else _fixed(values, digits)
        elif is_p and layout != "frame":
            texts = _p_values(values, layout)
        elif layout == "decimals" and series.dtype.kind != "f":
            texts = _plain(values)
        else:
            texts = estimates.get(name) or _numbers(name, values, layout)
        columns.append(Column(name, texts))
    ends_in_test = layout in ("anova", "coefficients") and columns[-1].name.startswith("Pr(")
    codes = stars(table.iloc[:, -1]) if ends_in_test else None
    return Cells(columns if codes is None else [*columns, Column("", codes, is_left=True)], codes is not None)


def _p_values(values: list[float], layout: Layout) -> list[str]:
    if layout == "tests":
        return format_p_values(values, 2, "NA")
    if layout == "coefficients":
        return format_p_values(values, 3, "NA")
    return format_p_values(values, 4)


def _numbers(name: str, values: list[float], layout: Layout) -> list[str]:
    if layout == "frame":
        return format_numbers(values, 7, "NA")
    if layout == "matrix":
        return format_numbers(values, 4, "NA")
    if layout == "tests":
        return format_numbers(rounded(values, 4), 3, "NA")
    if layout == "coefficients":
        return format_numbers(rounded(values, 3), 4, "NA")
    if layout == "decimals":
        return [_each(round(value, 3), ".3f") for value in values]
    if layout == "plain":
        return _plain(values)
    if name in ("F", "F value", "Cp", "Chisq"):
        return format_numbers(rounded(values, 4), 5)
    return format_numbers(values if name.endswith("Df") else zap(values, 5), 5)


def fixed_p_values(values: list[float], digits: int) -> list[str]:
    least = 10.0**-digits
    return [f"<{least:.{digits}f}" if p < least else _each(p, f".{digits}f") for p in values]


def _fixed(values: list[float], digits: int) -> list[str]:
    is_whole = all(value.is_integer() for value in values if math.isfinite(value))
    return [_each(value, f".{0 if is_whole else digits}f") for value in values]


def _plain(values: list[float]) -> list[str]:
    """Share the decimals that give the largest value five digits and the smallest three, unless they are too many."""
    sizes = [abs(value) for value in values if math.isfinite(value) and value]
    if all(size.is_integer() and size < 1e15 for size in sizes):
        return [_each(value, ".0f") for value in values]
    largest, smallest = (math.floor(math.log10(size)) for size in (max(sizes), min(sizes)))
    decimals = max(4 - largest, 2 - smallest, 2)
    pattern = f".{decimals}f" if max(largest, 0) + decimals <= 8 else ".5g"
    return [_each(value, pattern) for value in values]


def _each(value: float, pattern: str) -> str:
    return format(value + 0.0, pattern) if math.isfinite(value) else format_numbers([value], 1)[0]


def _estimates(table: pd.DataFrame) -> dict[str, list[str]]:
    """Estimates and their errors share one format, with enough decimals for the smallest."""
    names = [name for name in ("Estimate", "Std. Error", "coef", "exp(coef)", "se(coef)", "robust se") if name in table]
    values = table[names].to_numpy(dtype=float).ravel(order="F").tolist()
    smallest = min((abs(value) for value in values if math.isfinite(value) and value), default=1)
    texts = format_numbers(rounded(values, max(1, 3 - math.floor(math.log10(smallest)))), 4, "NA")
    width = max(map(len, texts), default=0)
    texts = [text if text == "NA" else text.rjust(width) for text in texts]
    return {name: texts[place * len(table) : (place + 1) * len(table)] for place, name in enumerate(names)}
