"""Estimates of one or more models by term and level, as a paper prints them."""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd

from stepsel.report.cells import Cells, Column, fixed_p_values
from stepsel.report.numbers import stars
from stepsel.report.table import Table, deliver

_REFERENCE = "ref."
_CODES = "*** p < 0.001, ** p < 0.01, * p < 0.05."


class Row(NamedTuple):
    """`level` is empty for a term of one column. `is_basis` marks a column of a spline or a polynomial."""

    term: str
    level: str = ""
    is_basis: bool = False


class Value(NamedTuple):
    """On the scale that is shown. An aliased coefficient is NaN."""

    estimate: float
    error: float = math.nan
    lower: float = math.nan
    upper: float = math.nan
    p: float = math.nan
    is_reference: bool = False


class Estimates(NamedTuple):
    """One model's values, or one class's of a multinomial model. `scale` says what they are, such as "Odds ratio"."""

    name: str
    scale: str
    is_ratio: bool
    values: Mapping[Hashable, Value]
    measures: Mapping[str, float]


class Sheet(NamedTuple):
    """`rows` are in order, with each term's together. `counts` has the number of observations at a factor's levels."""

    rows: Mapping[Hashable, Row]
    columns: Sequence[Estimates]
    level: float
    notes: Sequence[str]
    counts: Mapping[Hashable, int]

    @property
    def interval_name(self) -> str:
        return f"{100 * self.level:g}% CI"

    def lines(self) -> list[tuple[Hashable, Row]]:
        """The rows, with a heading over each term's levels. A heading's key is None."""
        lines: list[tuple[Hashable, Row]] = []
        for key, row in self.rows.items():
            if row.level and not (lines and lines[-1][1].term == row.term):
                lines.append((None, row._replace(level="")))
            lines.append((key, row))
        return lines


def written(value: Value, digits: int | None) -> tuple[str, str, str]:
    """The estimate, its interval and its standard error. Without `digits`, decimals are added until the error shows."""
    if value.is_reference or (math.isnan(value.estimate) and math.isnan(value.lower)):
        return _REFERENCE if value.is_reference else "aliased", "", ""
    decimals = digits
    if decimals is None:
        margin = float(value.estimate) - float(value.lower)  # of a ratio, the shorter side
        decimals = max(-math.floor(math.log10(margin)), 2) if 0 < margin < math.inf else 2
        if math.isnan(margin) and 0 < (size := min(abs(value.estimate), abs(value.estimate - 1))) < math.inf:
            decimals = min(max(1 - math.floor(math.log10(size)), 2), 8)  # two digits of the distance from no effect
        if 100 <= margin < math.inf and not 0 <= value.lower < 100:
            decimals = 0
    estimate, error, lower, upper = (_number(number, decimals, digits is None) for number in value[:4])
    if math.isfinite(value.estimate) and all(map(math.isnan, value[1:4])):
        return estimate, "", ""
    return estimate, f"{lower}, {upper}", error


def _number(number: float, decimals: int, may_shorten: bool) -> str:
    if not math.isfinite(number):
        return "NA" if math.isnan(number) else "-Inf" if number < 0 else "Inf"
    if abs(number) >= 1e9 or (may_shorten and decimals > 7 and abs(number) < 1e-3):
        return f"{number:.2e}"
    return f"{number:.{decimals}f}"


def _measure(value: float) -> str:
    if not math.isfinite(value):
        return ""
    return f"{value:.0f}" if float(value).is_integer() else f"{value:.3f}" if abs(value) < 10 else f"{value:.1f}"


def _with_error(value: Value, digits: int | None) -> list[str]:
    estimate, _, error = written(value, digits)
    code = (stars([value.p]) or [""])[0].strip(".")
    return [estimate + code, error and f"({error})"]


def _with_interval(value: Value, digits: int | None) -> list[str]:
    return [*written(value, digits)[:2], *fixed_p_values([value.p], 3)]


class EstimateTable(Table):
    """A table for a paper, from `regression_table` or `univariable_table`.

    It is a DataFrame of the printed text, by term and level. `estimates` has the numbers.
    """

    _metadata = [*Table._metadata, "_sheet", "_digits"]  # noqa: RUF012
    _sheet: Sheet
    _digits: int | None

    @classmethod
    def of(cls, sheet: Sheet, digits: int | None, *, shows_errors: bool = False) -> "EstimateTable":
        lines = sheet.lines()
        measures = list(dict.fromkeys(name for column in sheet.columns for name in column.measures))
        texts = {}
        if sheet.counts:
            texts["", "n"] = [str(sheet.counts.get(key, "")) for key, _ in lines] + [""] * len(measures)
        cells = _with_error if shows_errors else _with_interval
        for column in sheet.columns:
            names = [column.scale, "(SE)"] if shows_errors else [column.scale, sheet.interval_name, "p"]
            blank = [""] * len(names)
            body = [cells(column.values[key], digits) if key in column.values else blank for key, _ in lines]
            body += [[_measure(column.measures.get(name, math.nan)), *blank[1:]] for name in measures]
            if not any(any(line[1:]) for line in body) and any(line[0] for line in body[: len(lines)]):
                names = names[:1]  # as for penalised estimates
            texts |= {(column.name, name): [line[place] for line in body] for place, name in enumerate(names)}
        terms = [*(row.term for _, row in lines), *measures]
        levels = [*(row.level for _, row in lines), *[""] * len(measures)]
        index = pd.MultiIndex.from_arrays([terms, levels], names=["term", "level"])
        table = cls.build(texts, index, footer="\n".join([_CODES] * shows_errors + list(sheet.notes)))
        table._sheet = sheet
        table._digits = digits
        return table

    @property
    def estimates(self) -> pd.DataFrame:
        """The numbers, unrounded: a row for each model, term and level, with the columns of `tidy`."""
        rows = [
            (column.name, row.term, row.level, *column.values[key])
            for column in self._sheet.columns
            for key, row in self._sheet.rows.items()
            if key in column.values
        ]
        numbers = ["estimate", "std.error", "conf.low", "conf.high", "p.value"]
        return pd.DataFrame(rows, columns=["model", "term", "level", *numbers, "reference"])

    def plot(self, ax: Any = None) -> Any:
        """Draw the table as a forest plot, with a colour for each model.

        Parameters
        ----------
        ax : Axes, optional
            By default a new figure, as tall as the rows need.

        Returns
        -------
        Axes
        """
        from stepsel.report.plots.forest import plot_forest

        return plot_forest(self._sheet, self._digits, ax)

    def to_html(self, buf: Any = None) -> str | None:
        """Write the table and its notes as HTML, which a word processor can open.

        Parameters
        ----------
        buf : path or file, optional
            Where to write.

        Returns
        -------
        str or None
            The HTML, unless it was written. It is ASCII, so it needs no declared encoding.
        """
        return deliver(self._repr_html_().encode("ascii", "xmlcharrefreplace").decode() + "\n", buf)

    def _exported_cells(self, digits: int | None) -> Cells:
        return self._cells(digits)  # its labels are prose already, and may be the user's own

    def _cells(self, digits: int | None = None) -> Cells:
        if digits is not None:
            return self.of(self._sheet, digits, shows_errors="(SE)" in self.columns.get_level_values(1))._cells()
        columns = [Column("", [level or term for term, level in self.index], is_left=True)]
        for label, texts in self.items():
            group, name = label
            cells = list(map(str, texts))
            most = max((text.count("*") for text in cells), default=0)
            aligned = [text + " " * (most - text.count("*")) for text in cells]
            columns.append(Column(str(name), aligned, group=str(group)))
        indented = frozenset(place for place, (_, level) in enumerate(self.index) if level)
        return Cells(columns, False, indented, len(self._sheet.lines()), self.footer.splitlines())
