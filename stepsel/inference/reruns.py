"""Runs a procedure again on other rows or another response, and counts what went wrong."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from stepsel.design.columns import Factor
from stepsel.design.sample import Sample
from stepsel.errors import DataError, FitError, StepselWarning
from stepsel.fitting.fit import State
from stepsel.fitting.many_levels import column_rank
from stepsel.fitting.space import Space
from stepsel.public.accepting import spec_of
from stepsel.public.models import model_of
from stepsel.public.procedure import Procedure
from stepsel.scoring.criteria import Aic
from stepsel.search.records import Plan
from stepsel.search.selector import Plain, Selection
from stepsel.sources.in_memory import RowSource, row_source

_DOUBTS = {State.SEPARATED.value, State.UNCONVERGED.value, "failed"}


class Troubles(NamedTuple):
    """How many reruns lost a factor's level, had a lower rank than the data, met a doubtful fit, or failed."""

    lost_level: int = 0
    singular: int = 0
    doubtful: int = 0
    failed: int = 0

    @classmethod
    def total(cls, parts: Iterable["Troubles"]) -> "Troubles":
        return cls(*np.sum([cls(), *parts], axis=0).tolist())

    def sentences(self, count: int, unit: str, failures: str = "are left out") -> list[str]:
        """`failures` says what becomes of the reruns that failed."""
        endings = (
            "lost a level of a factor; they are kept, without that coefficient",
            "were singular where the data are not; they are kept, with the aliased coefficients at zero",
            "met a fit that was separated or did not converge; they are kept",
            f"could not be searched at all, and {failures}",
        )
        return [f"{some} of {count} {unit} {ending}." for some, ending in zip(self, endings) if some]


class Rerun(NamedTuple):
    """A selection on the rows of `space`."""

    selection: Selection
    space: Space

    def r_squared(self) -> float:
        return max(0.0, 1 - self.selection.fit.deviance / self.space.null_deviance)


@dataclass(frozen=True, eq=False, repr=False)
class Reruns:
    """A procedure whose rows are in memory."""

    procedure: Procedure

    @classmethod
    def of(cls, result: Any, name: str) -> "Reruns":
        """Accept any model or result. `name` is the function that asks."""
        procedure = getattr(result, "procedure", None) or model_of(spec_of(result)).procedure
        procedure.space.source.rows(name)
        return cls(procedure)

    @property
    def space(self) -> Space:
        return self.procedure.space

    @property
    def source(self) -> RowSource:
        return row_source(self.space.source)

    @property
    def sample(self) -> Sample:
        return self.source.sample

    @property
    def selects(self) -> bool:
        return not isinstance(self.procedure.selector, Plain)

    @cached_property
    def is_by_row(self) -> bool:
        """Whether the deviance is a sum over rows."""
        family = self.space.family.as_likelihood
        return family is None or family.likelihood_on(self.sample).is_by_row

    @cached_property
    def stackable_plan(self) -> Plan | None:
        """The plan of a search that needs only deviances and ranks, so that reruns can go side by side."""
        space = self.space
        plan = self.procedure.selector.stepwise_plan
        if not self.selects and self.rank < space.nobs:
            plan = Plan(space.scope, Aic(), forward=False, backward=False, steps=0)
        if plan is None or plan.choose is not None or plan.refits or space.absorbs:
            return None
        has_columns = space.has_fixed_coding(plan.scope.start) and space.layout.widths.any()
        return plan if has_columns and plan.rule.can_stack(space) else None

    @property
    def original(self) -> Rerun:
        return Rerun(self.procedure.selection, self.space)

    @cached_property
    def rank(self) -> int:
        return _rank(self.space)

    def on(self, sample: Sample) -> tuple[Rerun | None, Troubles]:
        """The rerun is None if the selection failed."""
        space = self.space.on_rows(sample)
        is_same_design = sample.values is self.sample.values
        lost_level = not is_same_design and self.loses_level(sample)
        try:
            with warnings.catch_warnings(action="ignore", category=StepselWarning):  # the data's own were given
                space.family.check_response(space.source, "")
            selection = self.procedure.selector.select(space)
        except (FitError, DataError):
            return None, Troubles(lost_level, failed=1)
        is_tall = len(self.space.layout.owners) < len(sample)  # other rows are singular whatever is drawn
        singular = is_tall and not is_same_design and _rank(space) < min(self.rank, len(sample))
        effects = selection.fit.effects
        doubtful = not _DOUBTS.isdisjoint(space.notes) or (effects is not None and effects.run_away)
        return Rerun(selection, space), Troubles(lost_level, singular, doubtful)

    def factors(self) -> list[tuple[str, Factor]]:
        return [(label, column) for label, column in self.sample.values.items() if isinstance(column, Factor)]

    def loses_level(self, sample: Sample) -> bool:
        loses_class = bool(sample.classes) and len(np.unique(sample.y)) < len(np.unique(self.sample.y))
        return loses_class or any(
            len(whole.used_levels()) > len(Factor.of(sample.values[label], label).used_levels())
            for label, whole in self.factors()
        )


def _rank(space: Space) -> int:
    return column_rank(space.family, space.source, space.blocks, intercept=space.intercept)
