"""A search that can be run again on other rows or another response."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from stepsel.design.columns import Factor
from stepsel.design.sample import Sample
from stepsel.errors import DataError, FitError, StepselError
from stepsel.fitting.fit import Fit
from stepsel.fitting.glm import Glm
from stepsel.fitting.least_squares import check_varies, solve_all
from stepsel.fitting.specification import Specification
from stepsel.public.results import StepResult
from stepsel.public.subset_results import ExactSearch
from stepsel.scoring.scorer import Space
from stepsel.search.exact.search import ExactPlan, search_exactly
from stepsel.search.records import Plan
from stepsel.search.stepwise import search
from stepsel.sources.rows import RowSource, row_source


class Troubles(NamedTuple):
    """How many reruns lost a factor's level, had a lower rank than the data, met a doubtful fit, or failed."""

    lost_level: int = 0
    singular: int = 0
    doubtful: int = 0
    failed: int = 0

    @classmethod
    def total(cls, parts: Any) -> "Troubles":
        return cls(*np.sum([cls(), *parts], axis=0).tolist())

    def sentences(self, count: int, unit: str) -> list[str]:
        endings = (
            "lost a level of a factor; they are kept, without that coefficient",
            "were singular where the data are not; they are kept, with the aliased coefficients at zero",
            "met a fit that was separated or did not converge; they are kept",
            "could not be searched at all, and are left out",
        )
        return [f"{some} of {count} {unit} {ending}." for some, ending in zip(self, endings) if some]


class Rerun(NamedTuple):
    """`fit` is None if the search failed."""

    model: list[int]
    fit: Fit | None
    space: Space
    troubles: Troubles

    def deviance_on(self, sample: Sample) -> float:
        assert self.fit is not None
        predictor = self.fit.solution.predict(sample.matrix(self.space.blocks_of(self.model)))
        return float(self.space.method.deviance(sample, predictor))

    def r_squared(self) -> float:
        assert self.fit is not None
        return max(0.0, 1 - self.fit.deviance / self.null_deviance())

    def null_deviance(self) -> float:
        return self.space.total if self.space.method.is_linear else self.space.fit([]).deviance


@dataclass(frozen=True)
class Procedure:
    start: Specification
    space: Space
    plan: Plan | ExactPlan
    selected: list[int]

    @classmethod
    def of(cls, result: Any, name: str) -> "Procedure":
        if isinstance(result, StepResult):
            procedure = cls(result.start.spec, result.space, result.path.plan, result.path.selected)
        elif isinstance(exact := getattr(result, "search", None), ExactSearch) and hasattr(result, "spec"):
            if not exact.proven:
                raise StepselError(f"This search was cut short by its time limit, so {name} cannot repeat it.")
            plan = replace(exact.plan, n_jobs=1, progress=False, time_limit=None)
            procedure = cls(exact.start, exact.space, plan, list(exact.found.models[0]))
        else:
            raise StepselError(f"{name} reruns a search, so it needs the result of step or best_model itself.")
        method = procedure.space.method
        if not (method.is_linear or isinstance(method, Glm)):
            raise StepselError(f"{name} is for linear models and GLMs, not {method.name}.")
        procedure.space.source.rows(name)
        return procedure

    @property
    def source(self) -> RowSource:
        return row_source(self.space.source)

    @property
    def sample(self) -> Sample:
        return self.source.sample

    @property
    def labels(self) -> list[str]:
        return list(map(self.plan.scope.label, range(len(self.plan.scope.terms))))

    @property
    def is_sweepable(self) -> bool:
        """Whether the search needs nothing but cross-products, so that reruns can go side by side."""
        plan, space = self.plan, self.space
        if not (isinstance(plan, Plan) and space.method.is_linear and space.has_fixed_coding(plan.scope.start)):
            return False
        is_plain = plan.criterion.is_of_rss_and_rank and plan.choose is None and plan.engine == "auto"
        return is_plain and bool(space.layout.widths.any())

    @cached_property
    def original(self) -> Rerun:
        return Rerun(self.selected, self.space.fit(self.selected), self.space, Troubles())

    @cached_property
    def rank(self) -> int:
        return solve_all(self.space.problem).rank

    def space_on(self, sample: Sample) -> Space:
        return Space(self.source.with_sample(sample), self.plan.scope, self.space.method)

    def rerun(self, sample: Sample) -> Rerun:
        space = self.space_on(sample)
        is_same_design = sample.values is self.sample.values
        lost_level = not is_same_design and self.loses_level(sample)
        try:
            check_varies(sample.target if space.method.is_linear else sample.y, "")
            if isinstance(self.plan, Plan):
                model = search(self.plan, space).selected
            else:
                model = list(search_exactly(self.plan, space).models[0])
            fit = space.fit(model)
        except (FitError, DataError):
            return Rerun([], None, space, Troubles(lost_level, failed=1))
        singular = not is_same_design and solve_all(space.problem).rank < min(self.rank, len(sample))
        doubtful = not space.notes.keys().isdisjoint({"separated", "unconverged", "failed"})
        return Rerun(model, fit, space, Troubles(lost_level, singular, doubtful))

    def factors(self) -> list[tuple[str, Factor]]:
        return [(label, column) for label, column in self.sample.values.items() if isinstance(column, Factor)]

    def loses_level(self, sample: Sample) -> bool:
        return any(
            len(whole.used_levels()) > len(Factor.of(sample.values[label], label).used_levels())
            for label, whole in self.factors()
        )
