"""What a model predicts as some columns of the data vary, while the others stay at typical values."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from stepsel.arguments import name_list, of_type, share
from stepsel.design.columns import Factor, interpret
from stepsel.design.rows import labels_of
from stepsel.errors import DataError, StepselError, listing, suggestion
from stepsel.report.plots.effect_plots import MOST_CURVES, Panel
from stepsel.sources.in_memory import row_source

if TYPE_CHECKING:
    from stepsel.public.models import Model

_POINTS = 101  # on a curve
_FEW = 2  # a numeric column with no more values than this is shown as a factor
_MOST_LEVELS = 60  # along an axis
_MOST_PANELS = 120


class Effects:
    """`at` gives a column one value to be held at, or a list of values to be shown at."""

    def __init__(self, model: "Model", at: Mapping[str, Any] | None, level: float) -> None:
        spec = model._ordinary.spec
        source = row_source(spec.source, "An effect")
        self._model = model
        self._columns_of = {label: source.variables.columns(label) for label in labels_of(spec.formula)}
        self._columns_of.pop(str(spec.formula.response))
        if outside := [label for label, columns in self._columns_of.items() if not columns]:
            raise DataError(f"An effect varies columns of the data, and {outside[0]} uses none. Make it a column.")
        rows = source.sample.positions
        self._cases = np.ones(len(rows)) if spec.cases is None else spec.cases
        names = dict.fromkeys(name for columns in self._columns_of.values() for name in columns)
        self._data = {name: source.frame.series(name).iloc[rows].reset_index(drop=True) for name in names}
        self._values = {name: interpret(column, name) for name, column in self._data.items()}
        # A number that the formula makes a factor of has only the values that were seen.
        levels = {label: factor.levels for label, factor in source.encoding.factors.items()} | source.absorbed_levels
        self._factor_sizes = {
            name: len(seen) for label, seen in levels.items() for name in self._columns_of.get(label, ())
        }
        of_type("at", at, Mapping | None, "a dict such as {'age': 50}")
        self._at = {self._known(name): _as_list(name, values) for name, values in (at or {}).items()}
        self._held = {name: self._at.get(name) or [self._typical(name)] for name in names}
        offset = source.dataset.options.offset
        self._options: dict[str, Any] = (
            {} if offset is None else {"offset": offset[rows[self._middle(offset[rows])]].mean()}
        )
        if model._ordinary._predicts_intervals:
            self._options |= {"interval": "confidence", "level": share("level", level)}

    def table(self, term: str) -> pd.DataFrame:
        if str(term) not in self._data:  # a column's name may be a number
            of_type("term", term, str, "the name of a term or a column")
        grid, predictions = self._predict(self._columns_in(str(term)))
        return pd.concat([grid, predictions], axis=1)

    def panels(self, terms: Sequence[str] | str | None) -> list[Panel]:
        """By default there is one for each set of columns that a term joins and no larger term does."""
        if terms is None:
            joined = [self._columns_in(label) for label in self._model.terms]
            largest = [one for one in joined if not any(set(one) < set(other) for other in joined)]
            groups = list({frozenset(one): one for one in largest}.values())
        else:
            groups = [self._columns_in(term) for term in name_list("terms", terms)]
        if not groups:
            raise StepselError(f"There is no term whose effect could be drawn; the model is {self._model.formula}.")
        if len(groups) > _MOST_PANELS:
            raise StepselError(
                f"An effect plot holds {_MOST_PANELS} terms; got {len(groups)}. Choose some with terms=."
            )
        return [panel for columns in groups for panel in self._panels_of(columns)]

    def _panels_of(self, columns: list[str]) -> Iterator[Panel]:
        grid, predictions = self._predict(columns, most_levels=(_MOST_LEVELS, MOST_CURVES))
        along, *others = grid.columns
        is_curve = self._is_continuous(along)
        seen = self._data[along].to_numpy() if is_curve else None
        count = len(grid[along].unique())
        values = grid[along].to_numpy()[:count]
        x = values if is_curve else list(map(_printed, values))
        groups = {
            ", ".join(_printed(value) for value in grid[others].iloc[start]): predictions[start : start + count]
            for start in range(0, len(grid), count)
        }
        name = along
        if not is_curve and along not in self._at and count < (levels := self._data[along].nunique()):
            name += f" ({count} commonest of {levels})"
        by = ", ".join(others)
        if list(predictions.columns[:1]) == ["fit"]:
            yield Panel(name, x, seen, groups, by)
            return
        for group, chances in groups.items():
            curves = {str(outcome): pd.DataFrame({"fit": chances[outcome]}) for outcome in chances}
            title = f"{by} = {group}" if others else ""
            yield Panel(name, x, seen, curves, "", title)

    def _predict(
        self, columns: list[str], most_levels: tuple[int | None, int | None] = (None, None)
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The first column of the grid varies fastest. It is the first that is continuous, or has the most levels."""
        along = max(columns, key=lambda name: np.inf if self._is_continuous(name) else self._data[name].nunique())
        others = [name for name in dict.fromkeys([*columns, *self._at]) if name != along]
        others = [name for name in others if name in columns or len(self._at[name]) > 1]
        shown = [self._shown(name, most_levels[1], is_along=False) for name in reversed(others)]
        rows = [row[::-1] for row in product(*shown, self._shown(along, most_levels[0], is_along=True))]
        grid = pd.DataFrame(rows, columns=[along, *others])
        new = pd.DataFrame({name: grid[name] if name in grid else held[0] for name, held in self._held.items()})
        predictions = self._model.predict(new, **self._options)
        return grid, predictions.to_frame("fit") if isinstance(predictions, pd.Series) else predictions

    def _shown(self, name: str, most: int | None, *, is_along: bool) -> list[Any]:
        if name in self._at:
            return self._at[name]
        column = self._data[name]
        firsts, counts = self._distinct(name)
        if not self._is_continuous(name):
            return column[firsts[np.sort(np.argsort(-counts, kind="stable")[:most])]].tolist()
        if not is_along:
            quantiles = column.dropna().quantile([0.1, 0.5, 0.9], interpolation="nearest").unique().tolist()
            return quantiles if len(quantiles) > 1 else column[firsts[[0, -1]]].tolist()
        if column.dtype.kind in "fiu" and name not in self._factor_sizes:
            return np.linspace(column.min(), column.max(), _POINTS).tolist()
        return column[firsts[np.unique(np.linspace(0, len(firsts) - 1, 4 * _POINTS).round().astype(int))]].tolist()

    def _distinct(self, name: str) -> tuple[Any, Any]:
        """The first row that has each value, in the values' order, and how many cases have it."""
        values = self._values[name]
        keys = values.as_numbers() if isinstance(values, Factor) else values
        distinct, firsts, which = np.unique(keys, return_index=True, return_inverse=True)
        return firsts[~np.isnan(distinct)], np.bincount(which, self._cases)[~np.isnan(distinct)]

    def _is_continuous(self, name: str) -> bool:
        if isinstance(self._values[name], Factor):
            return False
        return len(self._distinct(name)[0]) > max(_FEW, self._factor_sizes.get(name, 0))

    def _typical(self, name: str) -> Any:
        """The median, or the commonest level. It is a value that was seen, so that any expression can take it."""
        if not self._is_continuous(name):
            return self._shown(name, 1, is_along=False)[0]
        return self._data[name].iloc[self._middle(self._values[name])[0]]

    def _middle(self, values: Any) -> Any:
        """The rows of the two middle cases, which are one if their number is odd."""
        order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
        reached = np.cumsum(self._cases[order])
        return order[[np.sum(reached < reached[-1] / 2), np.sum(reached <= reached[-1] / 2)]]

    def _columns_in(self, term: str) -> list[str]:
        """Read a term's label, a column's name, or several variables joined by colons."""
        formula = self._model.spec.formula
        parts = dict(zip(formula.labels, formula.terms)).get(term) or ([term] if term in self._data else None)
        columns = (self._columns_of.get(part) or [self._known(part)] for part in parts or term.split(":"))
        return list(dict.fromkeys(name for names in columns for name in names))

    def _known(self, name: str) -> str:
        if name not in self._data:
            hint = suggestion(str(name), self._data) or f" It uses {listing(list(self._data)) or 'none'}."
            raise StepselError(f"The model uses no column named {name!r}.{hint}")
        return name


def _as_list(name: str, values: Any) -> list[Any]:
    listed = list(dict.fromkeys(values)) if pd.api.types.is_list_like(values) else [values]
    if not listed or pd.isna(listed).any():
        raise StepselError(f"at[{name!r}] needs one or more values, none of them missing.")
    return listed


def _printed(value: Any) -> str:
    if isinstance(value, pd.Timestamp) and value == value.normalize():
        return str(value.date())
    return f"{value:g}" if isinstance(value, float) else str(value)
