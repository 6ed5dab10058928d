"""What searches return: the selected model, and the search that can be run again."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from stepsel.arguments import number
from stepsel.errors import StepselError
from stepsel.fitting.space import Space
from stepsel.fitting.specification import Specification
from stepsel.formula.printing import wrap
from stepsel.public.models import Model, model_of, selection_note
from stepsel.public.procedure import Procedure
from stepsel.public.savable import Contents, Savable
from stepsel.public.searching import as_criterion
from stepsel.report import render
from stepsel.report.table import Report, Table
from stepsel.report.trace import Trace
from stepsel.search.account import Account
from stepsel.search.records import Path
from stepsel.search.selector import Stepwise

if TYPE_CHECKING:
    from stepsel.public.subset_results import Gap


class Selected(Report):
    """A result that answers everything its `model` does."""

    model: Model

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "model" or not vars(self):
            raise AttributeError(name)
        return getattr(self.model, name)

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *dir(self.model)})


class StepResult(Selected, Savable):
    """The outcome of `step`. It answers everything that its final model does.

    `keep` lists what the `keep` function returned for each model on the path.
    """

    def __init__(self, start: Specification, space: Space, path: Path, test: str | None = None) -> None:
        self.space = space
        self.path = path
        self.procedure = Procedure(start, space, Stepwise(path.plan), path.selected)
        self.keep: list[Any] | None = None
        self._account = Account(path, space, test)

    def __getstate__(self) -> dict[str, Any]:
        source = self.space.source
        source.before_saving(lambda: self.model.params)
        remade = ("model", "start") if source.has_rows else ()
        return {name: value for name, value in vars(self).items() if name not in remade}

    @cached_property
    def model(self) -> Model:  # type: ignore[override]
        """The final model, on the search's rows."""
        spec = self.procedure.start.with_formula(self._account.selected_formula)
        if self.path.guess is not None and self.path.end and spec.blocks == self.space.blocks_of(self.path.selected):
            spec = replace(spec, guess=self.path.guess)
        note = selection_note(spec, is_stepwise=True)
        return model_of(spec, note, procedure=self.procedure)

    @cached_property
    def start(self) -> Model:
        """The starting model, on the search's rows."""
        return model_of(self.procedure.start)

    @cached_property
    def anova(self) -> Table:
        """R's path table: one row for each model visited."""
        choose = self.path.plan.choose
        footer = "" if choose is None else f"{choose.name} chooses the model in row {self.path.end + 1}."
        return Table.build(self._account.path_columns, range(1, self.path.length + 1), layout="frame", footer=footer)

    def _contents(self) -> Contents:
        return self.model._contents()._replace(made_by="from a stepwise search", path=self.anova)

    @property
    def trace(self) -> str:
        """The text that `trace=True` prints."""
        choose = self.path.plan.choose
        chosen = "" if choose is None else f"\nChosen by {choose.name}:\n{wrap(self.formula)}\n"
        note = self.procedure.start.covariance_note
        return self._trace.text + chosen + (note and f"\n{note}\n")

    @property
    def tables(self) -> list[Table]:
        """The candidate tables in the trace."""
        return [table for table in self._trace.tables if table is not None]

    @property
    def stop_reason(self) -> str:
        """Why the search ended."""
        return self._account.stop_reason

    @property
    def models(self) -> list[Model]:
        """The models on the path."""
        formulas = self._account.formulas[: self.path.length]
        return [model_of(self.procedure.start.with_formula(formula)) for formula in formulas]

    @property
    def criterion_name(self) -> str:
        """What `criterion_values` are called."""
        return self.path.plan.rule.score_name(self.space.family)

    @property
    def criterion_values(self) -> list[float]:
        """The criterion of each model on the path; under `PartialF`, the deviance."""
        return self._account.scores[: self.path.length]

    @property
    def changes(self) -> Table:
        """SPSS's model summary: by step, R², adjusted R², the change in R², and its F test."""
        from stepsel.public import spss

        self.space.family.require_squares("changes, which is built on R²,", "See anova.")
        return spss.change_table(self.anova, self.path, self.space)

    def excluded(self, step: int | None = None) -> Table:
        """SPSS's excluded variables, with partial correlation and tolerance.

        Parameters
        ----------
        step : int, optional
            The number of moves after which to look; by default, at the end.

        Returns
        -------
        Table
        """
        from stepsel.public import spss

        self.space.family.require_squares("excluded, which is built on R²,", "See anova.")
        if step is not None and step not in range(self.path.length):
            raise StepselError(f"step must be from 0 to {self.path.length - 1}; got {step!r}.")
        return spss.excluded_table(self.path, self.space, self.path.end if step is None else step)

    def gap(self, *, time_limit: float | None = None) -> "Gap":
        """Compare this answer with the exact optimum over the same scope and rows.

        Parameters
        ----------
        time_limit : float, optional
            The most seconds that the exact search may take.

        Returns
        -------
        Gap
        """
        from stepsel.public.subset_results import ExactSearch, Gap
        from stepsel.search.exact.driver import ExactPlan

        plan = self.path.plan
        path = self.path
        criterion = as_criterion(plan.choose or plan.rule, "it has no optimum. Compare with best_model().")
        limit = None if time_limit is None else number("time_limit", time_limit)
        known = (tuple(sorted(path.selected)),)
        exact = ExactPlan(plan.scope, criterion, margin=0.0, max_size=plan.max_size, time_limit=limit, known=known)
        value = path.rounds[path.end].values[-1] if path.choose_values is None else path.choose_values[path.end]
        search = ExactSearch(self.procedure.start, self.space.quiet(), exact)
        return Gap(search, path.selected, float(value))

    def plot(self, ax: Any = None) -> Any:
        """Draw the criterion along the path, with each move labelled.

        Parameters
        ----------
        ax : Axes, optional
            Where to draw; by default a new figure.

        Returns
        -------
        Axes
        """
        from stepsel.report.plots.paths import plot_criterion

        moves = self._account.moves[: self.path.length]
        return plot_criterion(self.criterion_values, moves, self.criterion_name, self.path.end, ax)

    def plot_coefficients(self, ax: Any = None) -> Any:
        """Draw the coefficients along the path, each times its column's standard deviation.

        Parameters
        ----------
        ax : Axes, optional
            Where to draw; by default a new figure.

        Returns
        -------
        Axes
        """
        from stepsel.report.plots.paths import plot_coefficients

        path = pd.DataFrame([_standardised(model.spec) for model in self.models]).fillna(0)
        return plot_coefficients(path, self._account.moves[: self.path.length], ax)

    @cached_property
    def _trace(self) -> Trace:
        return Trace(self._account.visits, self.criterion_name, is_on_log_scale=self.path.plan.rule.is_on_log_scale)

    def _parts(self) -> Iterator[str | Table | Report]:
        yield f"Stepwise selection by {self.path.plan.rule.name} on {self.space.nobs} rows\n"
        yield self.anova
        yield f"\n{self.stop_reason}"
        yield self.model

    def _repr_html_(self) -> str:
        return super()._repr_html_() + render.html_folded("Trace", self._trace.html())


def _standardised(spec: Specification) -> dict[str, float]:
    """Each slope times its column's standard deviation, by name."""
    problem = spec.space.problem
    fit = spec.fit
    slopes = fit.slopes * problem.scale[:-1] / np.sqrt(problem.total_weight)
    names = np.reshape(spec.names[: slopes.size + len(slopes) * fit.has_intercept], (len(slopes), -1))
    return dict(zip(names[:, int(fit.has_intercept) :].ravel().tolist(), slopes.ravel()))
