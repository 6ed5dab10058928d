"""An exact search as a selector."""

from dataclasses import dataclass, replace

from stepsel.fitting.space import Space
from stepsel.search.exact.driver import ExactPlan, search_exactly
from stepsel.search.selector import Selection, Selector


@dataclass(frozen=True, eq=False, repr=False)
class Exact(Selector):
    plan: ExactPlan

    def select(self, space: Space) -> Selection:
        plan = replace(self.plan, n_jobs=1, progress=False, time_limit=None)
        return Selection.of(space, search_exactly(plan, space).models[0])
