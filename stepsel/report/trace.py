"""A finished search as R shows it: the trace, each step's table and the path table."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from stepsel.arrays import Floats
from stepsel.formula.printing import wrap
from stepsel.formula.terms import Formula
from stepsel.report import render
from stepsel.report.moves import column_name, move_columns
from stepsel.report.numbers import format_number
from stepsel.report.table import Table
from stepsel.scoring.criteria import shown
from stepsel.scoring.scorer import Space
from stepsel.scoring.significance import PartialF
from stepsel.search.choice import table_order
from stepsel.search.records import Path, Stop
from stepsel.search.stepwise import search

_REASONS = {
    Stop.NO_IMPROVEMENT: "No move improves {name}.",
    Stop.NO_CANDIDATES: "No term is left to add or drop.",
    Stop.STEPS: "The search reached its limit, steps={plan.steps}.",
    Stop.MAX_SIZE: "Any better model would exceed max_size={plan.max_size}.",
    Stop.NO_RESIDUAL_DF: "Adding a term would leave no residual degrees of freedom.",
    Stop.PERFECT_FIT: "The model is a perfect fit: what remains is rounding error.",
    Stop.REVISITED: "The next move would revisit an earlier model, so the search would cycle.",
    Stop.WORSENED: "Once fitted, the best move did not improve {name}, so it was undone.",
}


class Narrative:
    """Everything here is built on first use, so a quiet search pays nothing for it."""

    def __init__(self, path: Path, space: Space, test: str | None) -> None:
        self._path, self._space, self._test = path, space, test
        self._criterion = path.plan.criterion

    @cached_property
    def formulas(self) -> list[Formula]:
        """As in R, each formula is an update of the one before, which decides how interactions are labelled."""
        scope = self._path.plan.scope
        formulas = [scope.formula]
        for model in self._path.models[1:]:
            formulas.append(formulas[-1].with_terms(scope.terms[number] for number in model))
        return formulas

    @property
    def selected_formula(self) -> Formula:
        scope = self._path.plan.scope
        if self._path.end == 0:
            return scope.formula
        return self.formulas[self._path.end] if scope.has_interactions else scope.formula_of(self._path.selected)

    @property
    def stop_reason(self) -> str:
        if self._path.stop == Stop.NO_IMPROVEMENT and isinstance(self._criterion, PartialF):
            return f"No term meets the limits of {self._criterion!r}."
        return _REASONS[self._path.stop].format(name=self._criterion.name, plan=self._path.plan)

    @cached_property
    def moves(self) -> list[str]:
        return [self._move_labels(position, [move])[0] for position, move in enumerate(self._path.moves)]

    @cached_property
    def tables(self) -> list[Table | None]:
        if not self._path.has_tables:
            return Narrative(search(self._path.plan, self._space, with_tables=True), self._space, self._test).tables
        return [self._table(position) for position in range(len(self._path.rounds))]

    @cached_property
    def path_table(self) -> Table:
        path, space = self._path, self._space
        rounds = path.rounds[: path.length]
        deviance = np.array([one.fits.deviance[-1] for one in rounds])
        df_resid = np.array([space.nobs - one.fits.rank[-1] for one in rounds])
        columns = {
            "Step": ["", *self.moves][: path.length],
            "Df": np.append(np.nan, np.diff(df_resid)),
            "Deviance": np.append(np.nan, np.abs(np.diff(deviance)) * (np.diff(df_resid) != 0)),
            "Resid. Df": df_resid,
            "Resid. Dev": deviance,
        }
        if isinstance(self._criterion, PartialF):
            made = [self._columns(position, [move]) for position, move in enumerate(path.moves)]
            for name in list(self._columns(0, [-1]))[-2:]:
                columns[name] = np.array([np.nan, *(row[name][0] for row in made)])
        else:
            columns[column_name(self._criterion, space.method)] = self.values[: path.length]
        footer = ""
        if path.plan.choose is not None and path.choose_values is not None:
            columns[path.plan.choose.name] = shown(path.plan.choose, path.choose_values)
            footer = f"{path.plan.choose.name} chooses the model in row {path.end + 1}."
        return Table.build(columns, range(1, path.length + 1), layout="frame", footer=footer)

    @cached_property
    def values(self) -> Floats:
        """The criterion of each model visited. Partial F tests give a model no score, so its deviance stands in."""
        if isinstance(self._criterion, PartialF):
            return np.array([one.fits.deviance[-1] for one in self._path.rounds])
        return shown(self._criterion, np.array([one.values[-1] for one in self._path.rounds]))

    @property
    def value_name(self) -> str:
        if isinstance(self._criterion, PartialF):
            return "RSS" if self._space.method.is_linear else "Deviance"
        return self._criterion.name

    @cached_property
    def text(self) -> str:
        steps = (
            f"{header}\n{formula}\n\n" + ("" if table is None else f"{table}\n")
            for header, formula, table in self._steps()
        )
        return "\n".join(steps) + self._choice()

    def html(self) -> str:
        titles = ["", *(f"  ({move})" for move in self.moves)]
        return "".join(
            render.html_folded(
                header + title, render.html_text(formula) + ("" if table is None else table._repr_html_())
            )
            for (header, formula, table), title in zip(self._steps(), titles)
        )

    def _steps(self) -> Iterator[tuple[str, str, Table | None]]:
        is_on_log_scale = self._criterion.tie_floor > 0 and not isinstance(self._criterion, PartialF)
        for position, (value, formula, table) in enumerate(zip(self.values.tolist(), self.formulas, self.tables)):
            number = format_number(round(value, 2)) if is_on_log_scale else format_number(value, 5)
            yield f"{'Step' if position else 'Start'}:  {self.value_name}={number}", wrap(str(formula)), table

    def _choice(self) -> str:
        choose = self._path.plan.choose
        return "" if choose is None else f"\nChosen by {choose.name}:\n{wrap(str(self.selected_formula))}\n"

    def _table(self, position: int) -> Table | None:
        one, model = self._path.rounds[position], self._path.models[position]
        is_undone = self._path.stop == Stop.WORSENED and position == len(self._path.moves)
        if one.is_forced or is_undone or not one.tried.any():
            return None
        entering = one.offered[:-1] & ~self._path.plan.scope.mask(model)
        drops, adds = [term for term in model if one.offered[term]], np.flatnonzero(entering).tolist()
        if isinstance(self._criterion, PartialF):
            # The weakest term in the model stands first, and the strongest outside it just below <none>.
            rows = [*_sorted(drops, -one.values, 0), -1, *_sorted(adds, one.values, 0)]
        else:
            rows = _sorted([-1, *drops, *adds], one.values, self._criterion.tie_floor)
        return Table.build(self._columns(position, rows), self._move_labels(position, rows))

    def _columns(self, position: int, rows: list[int]) -> dict[str, Floats]:
        model, fits = self._path.models[position], self._path.rounds[position].fits
        return move_columns(self._space, model, fits, rows, self._criterion, self._test)

    def _move_labels(self, position: int, rows: list[int]) -> list[str]:
        scope = self._path.plan.scope
        present = dict(zip(self._path.models[position], self.formulas[position].labels))
        return ["<none>" if r < 0 else f"- {present[r]}" if r in present else f"+ {scope.label(r)}" for r in rows]


def _sorted(rows: list[int], values: Floats, tie_floor: float) -> list[int]:
    return [rows[place] for place in table_order(values[rows], tie_floor)] if rows else []
