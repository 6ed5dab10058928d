"""What searches return: the selected model, and the search that can be run again."""

from collections.abc import Iterator
from typing import Any

from stepsel.arguments import number
from stepsel.errors import StepselError
from stepsel.fitting.specification import Specification
from stepsel.public.models import Model, model_of
from stepsel.public.subset_results import ExactSearch, Gap
from stepsel.report import render, spss
from stepsel.report.plots.paths import plot_coefficients, plot_criterion
from stepsel.report.summary import SELECTION_NOTE
from stepsel.report.table import Report, Table
from stepsel.report.trace import Narrative
from stepsel.scoring.scorer import Space
from stepsel.scoring.significance import PartialF
from stepsel.search.exact.search import ExactPlan
from stepsel.search.records import Path


class Selected(Report):
    """A result that answers everything its `model` does."""

    model: Model

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or "model" not in vars(self):
            raise AttributeError(name)
        return getattr(self.model, name)

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *dir(self.model)})


class StepResult(Selected):
    """The outcome of `step`. It answers everything that its final model does.

    `model` and `start` are the final and the starting model, on the search's rows. `keep` lists what the `keep`
    function returned for each model on the path.
    """

    def __init__(self, start: Specification, space: Space, path: Path, test: str | None = None) -> None:
        self.space, self.path = space, path
        self._narrative = Narrative(path, space, test)
        self.start = model_of(start)
        note = SELECTION_NOTE.format("selective_inference, " if start.method.is_linear else "")
        self.model = model_of(start.with_formula(self._narrative.selected_formula), note)
        self.keep: list[Any] | None = None

    @property
    def anova(self) -> Table:
        """R's path table: one row for each model visited."""
        return self._narrative.path_table

    @property
    def trace(self) -> str:
        """The text that `trace=True` prints."""
        return self._narrative.text

    @property
    def tables(self) -> list[Table]:
        """The candidate tables in the trace."""
        return [table for table in self._narrative.tables if table is not None]

    @property
    def stop_reason(self) -> str:
        """Why the search ended."""
        return self._narrative.stop_reason

    @property
    def models(self) -> list[Model]:
        """The models on the path."""
        formulas = self._narrative.formulas[: self.path.length]
        return [model_of(self.start.spec.with_formula(formula)) for formula in formulas]

    @property
    def criterion_name(self) -> str:
        """What `criterion_values` are called."""
        return self._narrative.value_name

    @property
    def criterion_values(self) -> list[float]:
        """The criterion of each model on the path; under `PartialF`, the deviance."""
        return self._narrative.values[: self.path.length].tolist()

    @property
    def changes(self) -> Table:
        """SPSS's model summary: by step, R², adjusted R², the change in R², and its F test."""
        self._require_linear("changes")
        return spss.change_table(self.anova, self.space)

    def excluded(self, step: int | None = None) -> Table:
        """SPSS's excluded variables, with partial correlation and tolerance: at the end, or after `step` moves."""
        self._require_linear("excluded")
        if step is not None and step not in range(self.path.length):
            raise StepselError(f"step must be from 0 to {self.path.length - 1}; got {step!r}.")
        return spss.excluded_table(self.path, self.space, self.path.end if step is None else step)

    def gap(self, *, time_limit: float | None = None) -> Gap:
        """Compare this answer with the exact optimum of the same criterion, over the same scope and rows."""
        plan, path = self.path.plan, self.path
        criterion = plan.choose or plan.criterion
        if isinstance(criterion, PartialF):
            raise StepselError("PartialF gives a model no score, so it has no optimum. Compare with best_model().")
        limit = None if time_limit is None else number("time_limit", time_limit)
        known = (tuple(sorted(path.selected)),)
        exact = ExactPlan(plan.scope, criterion, margin=0.0, max_size=plan.max_size, time_limit=limit, known=known)
        value = path.rounds[path.end].values[-1] if path.choose_values is None else path.choose_values[path.end]
        return Gap.measure(ExactSearch(self.start.spec, self.space, exact), path.selected, float(value), criterion)

    def plot(self, ax: Any = None) -> Any:
        """Draw the criterion along the path, with each move labelled."""
        return plot_criterion(
            self.criterion_values, self.anova["Step"].tolist(), self.criterion_name, self.path.end, ax
        )

    def plot_coefficients(self, ax: Any = None) -> Any:
        """Draw the coefficients along the path, each times its column's standard deviation."""
        return plot_coefficients([model.spec for model in self.models], self.anova["Step"].tolist(), ax)

    def _require_linear(self, name: str) -> None:
        if not self.space.method.is_linear:
            raise StepselError(f"{name} is built on R², which has no meaning for {self.space.method.name}. See anova.")

    def _parts(self) -> Iterator[str | Table | Report]:
        yield f"Stepwise selection by {self.path.plan.criterion.name} on {self.space.nobs} rows\n"
        yield self.anova
        yield f"\n{self.stop_reason}"
        yield self.model

    def _repr_html_(self) -> str:
        return super()._repr_html_() + render.html_folded("Trace", self._narrative.html())
