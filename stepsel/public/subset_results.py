"""What the exact searches return."""

import sys
from collections.abc import Iterator
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from stepsel.errors import StepselError, listing
from stepsel.fitting.space import Space
from stepsel.fitting.specification import Specification
from stepsel.public.models import Model, model_of, selection_note
from stepsel.public.procedure import Procedure
from stepsel.report.numbers import format_number
from stepsel.report.plots.subsets import plot_by_size, plot_inclusion
from stepsel.report.table import Report, Table
from stepsel.scoring.criteria import NAMED, akaike_weights
from stepsel.search.averaging.mixture import Request
from stepsel.search.averaging.weighing import Weigher
from stepsel.search.exact.driver import ExactPlan, search_exactly
from stepsel.search.exact.exact_selector import Exact


class ExactSearch:
    """A finished search. Unless it is `proven`, an unseen model may have a criterion as good as `bound`."""

    def __init__(self, start: Specification, space: Space, plan: ExactPlan) -> None:
        self.start = start
        self.space = space
        self.plan = plan
        self.found = search_exactly(plan, space)
        self.proven = self.found.proven
        self.value, self.bound = plan.criterion.shown(np.array([self.found.values.min(), self.found.bound])).tolist()

    def model(self, row: int, search: "ExactSearch | None" = None) -> Model:
        count = len(self.found.models)
        if not isinstance(row, Integral) or not -count <= row < count:
            raise StepselError(f"The table has the rows 0 to {count - 1}; got {row!r}.")
        formula = self.plan.scope.formula_of(self.found.models[row])
        note = selection_note(self.start) + ("" if self.proven else f"\n{self}")
        procedure = None
        if search is not None and self.proven:
            procedure = Procedure(self.start, self.space, Exact(self.plan), list(self.found.models[row]))
        return model_of(self.start.with_formula(formula), note, search, procedure)

    def best(self) -> Model:
        return self.model(int(self.found.values.argmin()), self)

    def terms(self) -> list[tuple[str, ...]]:
        scope = self.plan.scope
        if scope.has_interactions:
            return [scope.formula_of(model).labels for model in self.found.models]
        labels = scope.labels
        return [tuple(map(labels.__getitem__, model)) for model in self.found.models]

    def __repr__(self) -> str:
        best = f"{self.plan.criterion.name} {format_number(self.value, 6)}"
        if self.proven:
            return f"The exact optimum, at {best}."
        stopped = f"UNPROVEN: the search stopped at time_limit={self.plan.time_limit:g}."
        if self.plan.margin is None:
            sizes = listing(list(map(str, np.flatnonzero(np.isfinite(self.found.bounds)))))
            return f"{stopped} An unseen model could reach the table's bound at the sizes {sizes}."
        return f"{stopped} The best so far has {best}, and an unseen model could reach {format_number(self.bound, 6)}."


class _Models(Report):
    def __init__(self, search: ExactSearch) -> None:
        self.search = search

    @property
    def proven(self) -> bool:
        """False if `time_limit` cut the search short."""
        return self.search.proven

    @property
    def membership(self) -> pd.DataFrame:
        """Which terms the model in each row of `table` has."""
        scope = self.search.plan.scope
        return pd.DataFrame(map(scope.mask, self.search.found.models), columns=scope.labels)

    def model(self, row: int) -> Model:
        """Fit one of the models.

        Parameters
        ----------
        row : int
            Its number in `table` and in the printout.

        Returns
        -------
        Model
        """
        return self.search.model(row)

    def __len__(self) -> int:
        return len(self.search.found.models)

    def __iter__(self) -> Iterator[Model]:
        return map(self.model, range(len(self)))

    __getitem__ = model


class BestSubsets(_Models):
    """The outcome of `best_subsets`. It prints as the table of stars of R's leaps.

    A printed row starts with the number to give to `model`. As in leaps, printed sizes leave out the intercept, which
    the sizes in `table` count.
    """

    @cached_property
    def table(self) -> Table:
        """One row for each model, by size, with its terms, its `rss` (or `deviance`) and each criterion."""
        search = self.search
        space = search.space
        fits = search.found.fits
        criterion = search.plan.criterion
        columns = {
            "size": fits.rank,
            "terms": search.terms(),
            (space.family.wording.deviance or "Deviance").lower(): fits.deviance,
        }
        if space.family.is_quadratic:
            columns["r2"] = np.maximum(1 - fits.deviance / space.total, 0)
        for name, rule in NAMED.items():
            if rule.is_of_deviance_and_rank and (space.family.is_quadratic or not rule.needs_squares):
                is_undefined = name == "cp" and np.isnan(space.upper_dispersion)
                columns[name] = np.full(len(self), np.nan) if is_undefined else rule.shown(rule.values(fits, space))
        if not criterion.is_of_deviance_and_rank:
            columns[criterion.name.lower()] = search.found.values
        if not self.proven:
            columns["bound"] = np.minimum(search.found.bounds[fits.rank], fits.loss_or_deviance)
        footer = "\n".join(filter(None, ["" if self.proven else str(search), search.start.covariance_note]))
        return Table.build(columns, range(len(self)), layout="plain", footer=footer)

    def plot(self, ax: Any = None, *, criterion: str = "bic") -> Any:
        """Draw a criterion against the models' sizes.

        Parameters
        ----------
        ax : Axes, optional
            Where to draw; by default a new figure.
        criterion : str
            The column of `table` to draw.

        Returns
        -------
        Axes
        """
        return plot_by_size(self.table, criterion, ax)

    def plot_inclusion(self, ax: Any = None, *, criterion: str = "bic") -> Any:
        """Draw each model's terms, the best model first.

        Parameters
        ----------
        ax : Axes, optional
            Where to draw; by default a new figure.
        criterion : str
            The column of `table` that ranks the models.

        Returns
        -------
        Axes
        """
        return plot_inclusion(self.table, self.membership, criterion, ax)

    def _parts(self) -> Iterator[str | Table]:
        yield self._stars('"*"', '" "')

    def _repr_html_(self) -> str:
        return f"<div>{self._stars('*', '')._repr_html_()}</div>"

    def _stars(self, star: str, blank: str) -> Table:
        """Each row starts with its number for `model`. Where that is its size as leaps counts, it is leaps' label."""
        sizes = pd.Series(self.search.found.fits.rank - self.search.space.rank_of(0))
        labels = [f"{size:<2} ( {place + 1} )" for size, place in zip(sizes, sizes.groupby(sizes).cumcount())]
        stars = {term: np.where(has, star, blank) for term, has in self.membership.items()}
        heading = f"{self.search.plan.nbest} subsets of each size up to {sizes.max()}\nSelection Algorithm: exhaustive"
        footer = "" if self.proven else str(self.search)
        if (sizes == sizes.index).all():
            return Table.build(stars, labels, heading=heading, footer=footer, layout="plain")
        columns = {"size ( place )": labels} | stars
        return Table.build(columns, sizes.index, heading=heading, footer=footer, layout="plain")


class NearBest(_Models):
    """The outcome of `near_best`. The weights in `table` are shares among the models listed."""

    @cached_property
    def table(self) -> Table:
        """One row for each model, the best first, with its distance from the best and its Akaike weight."""
        found = self.search.found
        plan = self.search.plan
        columns = {"size": found.fits.rank, "terms": self.search.terms(), plan.criterion.name.lower(): found.values}
        columns |= {"delta": found.values - found.values[0], "weight": akaike_weights(found.values)}
        heading = f"{len(self)} model{'s' * (len(self) > 1)} within {plan.margin:g} of the best {plan.criterion.name}\n"
        footer = self.search.start.covariance_note
        return Table.build(columns, range(len(self)), heading=heading, footer=footer, layout="plain")

    @property
    def term_weights(self) -> pd.Series:
        """For each term, the summed weight of the models that have it, among all the models of the scope.

        It raises a `ScopeError` if those are too many for `average_models`.
        """
        return self._term_weights.copy()

    @cached_property
    def _term_weights(self) -> pd.Series:
        weighed = self._weigher().every_model(
            "So the terms' weights are unknown. average_models(..., margin=) gives their shares among the models "
            "near the best, which overstate the strong terms and understate the weak ones."
        )
        weights = pd.Series(np.minimum(weighed.mixture.terms, 1), self.search.plan.scope.labels)
        return weights.sort_values(ascending=False, kind="stable")

    def _weigher(self) -> Weigher:
        space = self.search.space.quiet()
        plan = self.search.plan
        largest = min(space.family.largest_rank(space.source), plan.max_size or sys.maxsize)
        return Weigher(
            space, plan.criterion, Request(largest, estimates=False, n_jobs=plan.n_jobs, progress=plan.progress)
        )

    def _parts(self) -> Iterator[str | Table]:
        yield self.table
        weigher = self._weigher()
        if weigher.is_quick or "_term_weights" in vars(self):
            weights = self.term_weights
            heading = "\nSummed weight by term, over the whole scope"
            yield Table.build({"weight": weights.to_numpy()}, weights.index, heading=heading, layout="decimals")
        elif weigher.is_possible:
            yield f"\nFor each term's weight over all {weigher.count:,} models, which takes a while, see term_weights."
        else:
            yield "\nThe scope has too many models to give each term's summed weight."
        if note := self.search.start.covariance_note:
            yield f"\n{note}"
        if not self.proven:
            yield str(self.search)


class Gap(Report):
    """How far a stepwise answer is from the optimum, `best`.

    `gap` is in the criterion's units and never negative. `missing` are the optimum's terms that the stepwise model
    lacks, and `extra` the reverse.
    """

    def __init__(self, search: ExactSearch, selected: list[int], value: float) -> None:
        label = search.plan.scope.label
        optimum = search.found.models[0]
        self.criterion = search.plan.criterion.name
        self.value = float(search.plan.criterion.shown(np.array(value)))
        self.best = search.best()
        self.missing = [label(term) for term in optimum if term not in selected]
        self.extra = [label(term) for term in selected if term not in optimum]
        self.gap = max(value - float(search.found.values[0]), 0.0) if self.missing or self.extra else 0.0

    def _parts(self) -> Iterator[str]:
        search = self.best.search
        if not (self.missing or self.extra):
            yield f"The search found the best model{'' if search.proven else ' so far'}: {self.best.formula}"
        else:
            yield (
                f"The search ended at {self.criterion} {format_number(self.value, 6)}, "
                f"which is {format_number(self.gap, 4)} from the best model:\n{self.best.formula}"
            )
            yield f"Missing: {listing(self.missing, 50) or 'nothing'}\nExtra: {listing(self.extra, 50) or 'nothing'}"
        yield str(search)
