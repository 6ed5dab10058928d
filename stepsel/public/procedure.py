"""All that made a model, so that it can be run again on other rows or another response."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from stepsel.errors import StepselError
from stepsel.fitting.space import Space
from stepsel.fitting.specification import Specification
from stepsel.search.selector import Selection, Selector


@dataclass(frozen=True, eq=False, repr=False)
class Procedure:
    """`start` is the starting model on the search's rows, and `selected` the terms that the data gave.

    `predicts_by` is the selection on the data, if its fit is not the ordinary one of those terms.
    """

    start: Specification
    space: Space
    selector: Selector
    selected: list[int]
    predicts_by: Selection | None = None

    @cached_property
    def selection(self) -> Selection:
        return self.predicts_by or Selection.of(self.space.quiet(), self.selected)

    @property
    def labels(self) -> list[str]:
        """Those of the scope's terms."""
        return self.space.scope.labels

    def spec_of(self, selection: Selection) -> Specification:
        """A model that has the selection's coefficients in place of its own, so that its family can predict."""
        formula = self.space.scope.formula.with_terms(term for term, _ in selection.blocks)
        return self.start.with_formula(formula).with_fit(selection.fit, blocks=selection.blocks)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "selection"}


def lost_selection() -> StepselError:
    return StepselError(
        "This model was selected, and does not hold the search that chose it, so resampling it would ignore the "
        "selection. "
        "Pass the result of step itself, or that of a best_model that its time limit did not cut short."
    )
